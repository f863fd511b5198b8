from contextlib import nullcontext

import basix.ufl
import dolfinx
import h5py
import numpy as np
import pytest
from mpi4py import MPI
from warped import SHAPES, TIMES, warped_density

from meanfield_fem import InputError, MeshDensity
from meanfield_fem.fem import storage
from meanfield_fem.parallel import on_root

pytestmark = pytest.mark.mpi
WORLD, SELF = MPI.COMM_WORLD, MPI.COMM_SELF


def write(path, density):
    with h5py.File(path, "w") if density.mesh.comm.rank == 0 else nullcontext() as file:
        storage.write_density(file, density)
    WORLD.barrier()


def read(path, comm):
    with h5py.File(path, "r") as file:
        return storage.read_density(file, comm)


def by_cell(density):
    """Rows of a cell's coordinates and values, in an order that no partition changes."""
    mesh = density.mesh
    owned = range(mesh.topology.index_map(mesh.topology.dim).size_local)
    x, nodes, dofs = mesh.geometry.x, mesh.geometry.dofmaps[0], density.space.dofmap.list
    rows = [(*x[nodes[c]].ravel(), *density.u[:, dofs[c]].ravel()) for c in owned]
    return sorted(mesh.comm.allreduce(rows))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("order", "degree", "cells"), [(1, 1, 1), (2, 4, 2), (3, 3, 5)])
@pytest.mark.parametrize("writers", [WORLD, SELF], ids=["all", "one"])
def test_a_density_comes_back_exactly_on_any_ranks(
    shared_tmp, shape, order, degree, cells, writers
):
    density = warped_density(writers, shape, order, degree, cells)
    path = shared_tmp / f"{WORLD.rank - writers.rank}.h5"
    write(path, density)
    for readers in (WORLD, SELF):
        back = read(path, readers)
        assert back.space.ufl_element() == density.space.ufl_element()
        assert by_cell(back) == by_cell(density)
        assert np.array_equal(back.times, TIMES)
        assert (back.nu, back.reach, any(back.periodic)) == (None, None, False)


def test_the_same_function_comes_back_from_batches_of_one_snapshot(shared_tmp, monkeypatch):
    monkeypatch.setattr(storage, "_VALUES_AT_ONCE", 1)
    mesh = dolfinx.mesh.create_unit_square(
        WORLD, 6, 6, ghost_mode=dolfinx.mesh.GhostMode.shared_facet
    )
    element = basix.ufl.element("Lagrange", "triangle", 3, basix.LagrangeVariant.equispaced)
    space = dolfinx.fem.functionspace(mesh, element)

    def exact(space):
        x, y, _ = space.tabulate_dof_coordinates().T
        return np.outer(1 + TIMES, 2 + np.cos(2 * np.pi * x) * np.sin(2 * np.pi * y))

    write(
        shared_tmp / "u.h5", MeshDensity(space, exact(space), TIMES, 0.0, (True, False), reach=0.3)
    )
    back = read(shared_tmp / "u.h5", WORLD)
    assert back.u == pytest.approx(exact(back.space), abs=1e-12)
    assert (back.nu, back.periodic, back.reach) == (0.0, (True, False), 0.3)


def test_a_density_on_a_submesh_comes_back(shared_tmp):
    square = dolfinx.mesh.create_unit_square(WORLD, 4, 4)
    left = dolfinx.mesh.locate_entities(square, 2, lambda x: x[0] < 0.6)
    space = dolfinx.fem.functionspace(dolfinx.mesh.create_submesh(square, 2, left)[0], ("P", 2))
    write(shared_tmp / "u.h5", MeshDensity(space, [space.tabulate_dof_coordinates()[:, 1]], [0]))
    back = read(shared_tmp / "u.h5", WORLD)
    assert back.u[0] == pytest.approx(back.space.tabulate_dof_coordinates()[:, 1])


def test_a_bad_index_in_one_ranks_slice_is_refused_on_all(shared_tmp):
    write(shared_tmp / "u.h5", warped_density(WORLD, "triangle", 1, 1, 3))

    def damage():
        with h5py.File(shared_tmp / "u.h5", "r+") as file:
            file["cells"][-1, 0] = 10**6

    on_root(WORLD, damage)
    with pytest.raises(InputError, match="damaged"):
        read(shared_tmp / "u.h5", WORLD)
