import numpy as np
import pytest

import meanfield_fem as mf

X, T, U = np.arange(5.0), np.arange(3.0), np.ones((3, 5))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((np.where(X == 2, np.nan, U), [X], T), r"u\[0, 2\] is nan"),
        ((U.T, [X], T), r"shape \(5, 3\)"),
        ((U, X, T), r"axes=\[x\]"),
        ((U, [X], [0, 2, 1]), r"times\[2\] = 1 comes after 2"),
        ((U, [X[::-1]], T), "x must increase"),
        ((U, [X], T, -0.1), "nu must be"),
        ((U + 1j, [X], T), "complex"),
        ((U, [X**2], T, None, True), "evenly spaced"),
    ],
)
def test_bad_input_is_named(arguments, words):
    with pytest.raises(mf.InputError, match=words):
        mf.GridDensity(*arguments)
