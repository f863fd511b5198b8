import numpy as np
import pytest
from mpi4py import MPI

from meanfield_fem.convolution.lattice import Convolution, Lattice
from meanfield_fem.convolution.slabs import Slabs, within

WORLD = MPI.COMM_WORLD


@pytest.mark.mpi
@pytest.mark.parametrize("periodic", [False, True])
@pytest.mark.parametrize("shape", [(13, 10), (7, 6, 5), (1, 2)])
@pytest.mark.parametrize("windows", ["rows", "overlapping", "empty"])
def test_a_shared_lattice_convolves_like_a_whole_one(shape, periodic, windows):
    lattice = Lattice(shape, (0.3,) * len(shape), (periodic,) * len(shape), 3)
    masses = np.random.default_rng(0).random((2, *shape))
    window = {
        "rows": None,
        "overlapping": tuple(range(min(WORLD.rank, n - 1), n) for n in shape),
        "empty": tuple(range(n * (WORLD.rank == 0)) for n in shape),
    }[windows]
    slabs = Slabs(shape, WORLD, window)
    copies = np.zeros(shape)
    for box in WORLD.allgather(slabs.window):
        copies[within(box)] += 1
    part = (masses / copies)[within(slabs.window)]
    arguments = lattice, lambda r: np.column_stack([r, np.cos(r)]), np.array([0, 6.0])
    whole, shared = Convolution(*arguments), Convolution(*arguments, slabs)
    for name in "forces", "potentials", "values", "divergences":
        expected = getattr(whole, name)(masses)[within(slabs.window)]
        assert getattr(shared, name)(part) == pytest.approx(expected, abs=1e-8)
