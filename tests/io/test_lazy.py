import numpy as np
import pytest

from meanfield_fem.io.lazy import LazyArray


@pytest.mark.parametrize("box", [np.s_[1:3, 2:5], np.s_[:, ::3, 1::2], np.s_[4:, 3:3]])
def test_a_box_of_a_rearranged_array_is_all_that_is_read(box):
    u, read = np.random.default_rng(0).random((7, 5, 6)), []

    class Watched:
        shape, ndim = u.shape, u.ndim

        def __getitem__(self, index):
            read.append(u[index].size)
            return u[index]

    lazy = LazyArray.of(Watched()).transpose([2, 0, 1]).flip(0).flip(1)
    expected = u.transpose(2, 0, 1)[::-1, ::-1][box]
    assert np.array_equal(lazy[box], expected)
    assert read == [expected.size]
