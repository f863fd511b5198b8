from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mpi4py import MPI
from threadpoolctl import threadpool_info, threadpool_limits

from meanfield_fem import InputError, SolverError
from meanfield_fem.parallel import on_root, one_blas_thread, share, together, total

pytestmark = pytest.mark.mpi
WORLD = MPI.COMM_WORLD


@given(st.integers(0, 100), st.integers(1, 12))
def test_shares_are_even_and_cover_the_range_in_order(count, size):
    shares = [share(count, SimpleNamespace(rank=rank, size=size)) for rank in range(size)]
    assert [i for part in shares for i in part] == list(range(count))
    assert np.ptp([len(part) for part in shares]) <= 1


def test_total_sums_numbers_and_strided_arrays_and_leaves_them_alone():
    ranks = WORLD.size * (WORLD.size + 1) // 2
    assert total(WORLD.rank + 1, WORLD) == ranks
    base = np.arange(12.0).reshape(3, 4)
    mine = base * (WORLD.rank + 1)
    assert np.array_equal(total(mine.T[::2], WORLD), ranks * base.T[::2])
    assert np.array_equal(mine, base * (WORLD.rank + 1))


def test_an_error_on_the_last_rank_is_raised_on_all_with_what_it_carries():
    with pytest.raises(SolverError, match="blew up") as caught, together(WORLD):
        if WORLD.rank == WORLD.size - 1:
            raise SolverError("blew up", partial=[1, 2])
    assert caught.value.partial == [1, 2]


def test_the_lowest_ranks_error_wins():
    with pytest.raises(InputError, match="rank 0"), together(WORLD):
        raise InputError(f"rank {WORLD.rank}")


def test_on_root_works_once_and_shares_its_result_or_error():
    calls = []
    assert on_root(WORLD, lambda: calls.append(1) or WORLD.rank + 7) == 7
    assert total(len(calls), WORLD) == 1
    with pytest.raises(ZeroDivisionError):
        on_root(WORLD, lambda: 1 / 0)


def test_blas_is_on_one_thread_inside_the_block_only():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, user_api="blas"):
        before = threads()
        with one_blas_thread():
            assert threads() == {1}
        assert threads() == before
