import numpy as np
import pytest
from mpi4py import MPI

from meanfield_fem.parallel import share
from meanfield_fem.parts import Route, Sorting, fetcher, rebalanced

pytestmark = pytest.mark.mpi
WORLD = MPI.COMM_WORLD


def test_uneven_keys_are_shared_evenly_and_answered_in_order():
    keys = np.r_[10**15 + np.arange(9000), 1, 2**62][::-1][: 9002 * (WORLD.rank == 0)]
    route = Route.by(keys, WORLD)
    arrived = route.send(keys)
    assert arrived.size == pytest.approx(9002 / WORLD.size, rel=0.15)
    assert np.array_equal(route.answer(-arrived), -keys)


@pytest.mark.parametrize("count", [1, 50])
def test_rows_are_fetched_back_from_where_they_were_sorted_to(count):
    keys = np.random.default_rng(0).permutation(count)[share(count, WORLD)] ** 3
    sorting = Sorting(keys, WORLD)
    held = sorting.rows(keys)
    assert np.array_equal(rebalanced(held, WORLD), np.array(share(count, WORLD)) ** 3)
    assert np.array_equal(fetcher(sorting.places(), len(held), WORLD)(held), keys)
