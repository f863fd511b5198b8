import dolfinx
import numpy as np
import pytest
from mpi4py import MPI

import meanfield_fem as mf
from meanfield_fem.core import limits


@pytest.fixture(autouse=True)
def small_machine(monkeypatch):
    monkeypatch.setattr(limits, "memory", lambda: 2 * 10**9)


@pytest.mark.mpi
def test_a_solve_that_cannot_fit_is_refused_with_an_estimate():
    mesh = dolfinx.mesh.create_unit_cube(
        MPI.COMM_WORLD, 12, 12, 12, dolfinx.mesh.CellType.hexahedron
    )
    with pytest.raises(mf.InputError, match=r"needs about [\d.]+ GB of memory, but 2.0 GB"):
        mf.ForwardSolver(mesh, np.sin, 0.1, degree=8)
    solver = mf.ForwardSolver(mesh, np.sin, 0.1, degree=1)
    with pytest.raises(mf.InputError, match="fewer times"):
        solver.solve(lambda x: 1 + x[0], np.arange(10**6))


@pytest.mark.mpi
def test_an_assembly_that_cannot_fit_is_refused():
    x = np.arange(64.0)
    with pytest.raises(mf.InputError, match="smaller basis"):
        mf.assemble(
            mf.GridDensity(np.ones((2, 64, 64, 64)), [x] * 3, [0, 1]), mf.BSplines(9, 100), 1
        )
    paths = mf.Trajectories(np.random.default_rng(0).random((2, 10**5, 3)), [0, 1])
    with pytest.raises(mf.InputError, match="fewer splines"):
        mf.assemble(paths, mf.BSplines(0.01, 1000))
