import resource
import tracemalloc

import basix.ufl
import dolfinx
import h5py
import numpy as np
import pytest
from mpi4py import MPI
from warped import SHAPES, TIMES, warped_density

import meanfield_fem as mf
from meanfield_fem import InputError, MeshDensity, read, write
from meanfield_fem.cli import main
from meanfield_fem.core import snapshots
from meanfield_fem.fem import storage
from meanfield_fem.io.paraview import write_paraview
from meanfield_fem.parallel import on_root

pytestmark = pytest.mark.mpi
WORLD, SELF = MPI.COMM_WORLD, MPI.COMM_SELF


@pytest.fixture
def on_disk(monkeypatch):
    """Small densities stay on disk too, and are read a snapshot at a time, in many blocks."""
    monkeypatch.setattr(storage, "LOADED", 0)
    monkeypatch.setattr(storage, "BLOCK", 16)
    monkeypatch.setattr(snapshots, "VALUES_AT_ONCE", 1)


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
    WORLD.barrier()
    for readers in (WORLD, SELF):
        back = read(path, readers)
        assert back.space.ufl_element() == density.space.ufl_element()
        assert by_cell(back) == by_cell(density)
        assert np.array_equal(back.times, TIMES)
        assert (back.nu, back.reach, any(back.periodic)) == (None, None, False)


def test_the_same_function_comes_back_from_batches_of_one_snapshot(shared_tmp, on_disk):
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
    assert back.u[:] == pytest.approx(exact(back.space), abs=1e-12)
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


def test_a_flipped_bit_in_one_ranks_snapshots_is_refused_on_all(shared_tmp, on_disk):
    write(path := shared_tmp / "u.h5", warped_density(WORLD, "triangle", 1, 2, 6))

    def damage():
        with h5py.File(path) as file:
            place = file["u"].id.get_chunk_info_by_coord((1, 0)).byte_offset
        content = bytearray(path.read_bytes())
        content[place] ^= 1
        path.write_bytes(content)

    on_root(WORLD, damage)
    density = read(path)
    with pytest.raises(InputError, match=r"u\.h5: .*damaged"):
        density.mass()


@pytest.mark.parametrize(("writer", "name"), [(write, "u.h5"), (write_paraview, "u.vtkhdf")])
def test_a_disk_that_fills_under_the_last_rank_leaves_the_old_file(shared_tmp, writer, name):
    density = warped_density(WORLD, "triangle", 1, 2, 6)
    on_root(WORLD, lambda: (shared_tmp / name).write_text("old"))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    if WORLD.rank == WORLD.size - 1:
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
    try:
        with pytest.raises(InputError, match=f"{name}: cannot be written: File too large"):
            writer(shared_tmp / name, density)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    WORLD.barrier()
    assert {path.name: path.read_text() for path in shared_tmp.iterdir()} == {name: "old"}


def solve(times, cells=40, **options):
    solver = mf.ForwardSolver(dolfinx.mesh.create_interval(WORLD, cells, (-3, 3)), np.tanh, 0.1)
    return solver.solve(lambda x: np.exp(-2 * x[0] ** 2), times, **options)


def test_snapshots_on_disk_serve_as_an_array(shared_tmp, on_disk):
    times = np.linspace(0, 1, 6)
    u, density = solve(times).u, solve(times, scratch=shared_tmp)
    kept, index = density.u, np.s_
    assert not isinstance(kept, np.ndarray) and not any(shared_tmp.iterdir())
    for at in (
        *(-1, index[1:4], index[::-2], index[3:3], [4, 0, 4], times > 0.5, u > 0.5, ..., None),
        *(index[2, 3], index[:, 3], index[1:, [[0, 2]]], index[[3, 1], [0, 5]], index[..., :2]),
    ):
        np.testing.assert_array_equal(kept[at], u[at], strict=True)
    for use in len, list, np.sum, lambda a: a.max(axis=1), lambda a: 1 - a @ a.T, lambda a: a > u:
        np.testing.assert_array_equal(use(kept), use(u))
    with pytest.raises(InputError, match="Load it first"):
        density.u *= 2
    with pytest.raises(InputError, match="cannot be written there"):
        solve(times, scratch=shared_tmp / "absent")


def test_a_density_on_disk_is_learned_and_inspected_as_in_memory(shared_tmp, on_disk, capsys):
    whole = solve(np.linspace(0, 1, 21))
    write(shared_tmp / "u.h5", whole)
    stored = read(shared_tmp / "u.h5")
    assert not isinstance(stored.u, np.ndarray)
    first, second = (mf.assemble(data, mf.BSplines(6, 6), 0.1) for data in (whole, stored))
    np.testing.assert_allclose(second.b, first.b, 1e-6)
    np.testing.assert_allclose(stored.free_energy(np.tanh), whole.free_energy())
    assert main(["inspect", str(shared_tmp / "u.h5")]) == 0
    peak = WORLD.allreduce(whole.u.max(), MPI.MAX)
    assert f"to {peak:.4g}" in WORLD.bcast(capsys.readouterr().out)


def test_a_solve_and_its_files_hold_only_a_few_snapshots(shared_tmp, monkeypatch):
    monkeypatch.setattr(storage, "LOADED", 0)
    monkeypatch.setattr(snapshots, "VALUES_AT_ONCE", 2**13)
    solver = mf.ForwardSolver(dolfinx.mesh.create_unit_interval(WORLD, 1000), np.sin, 0.1, rtol=0.1)

    def peak(count):
        tracemalloc.start()
        times = np.linspace(0, 0.01, count)
        density = solver.solve(lambda x: 1 + x[0], times, scratch=shared_tmp)
        write(shared_tmp / "u.h5", density)
        write_paraview(shared_tmp / "u.vtkhdf", density)
        assert read(shared_tmp / "u.h5").mass() == pytest.approx(1.5)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most, 8 * density.u.size

    (few, _), (many, size) = peak(20), peak(200)
    assert many - few < size / 10
