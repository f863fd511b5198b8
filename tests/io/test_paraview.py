import subprocess
import sys

import numpy as np
import pytest
from mpi4py import MPI
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonCore import reference
from vtkmodules.vtkIOHDF import vtkHDFReader
from warped import SHAPES, TIMES, values, warp, warped_density

from meanfield_fem import GridDensity, InputError
from meanfield_fem.io.paraview import write_paraview


def seen_by_vtk(path, step, dim):
    """Return the points and the values that VTK interpolates at one place inside each cell."""
    reader = vtkHDFReader()
    reader.SetFileName(str(path))
    reader.SetStep(step)
    reader.Update()
    assert (reader.GetNumberOfSteps(), reader.GetTimeValue()) == (len(TIMES), TIMES[step])
    grid = reader.GetOutput()
    u = vtk_to_numpy(grid.GetPointData().GetArray("u"))
    points, found = np.zeros((grid.GetNumberOfCells(), 3)), []
    for c, point in enumerate(points):
        cell = grid.GetCell(c)
        ids = [cell.GetPointId(i) for i in range(cell.GetNumberOfPoints())]
        weights = np.zeros(len(ids))
        cell.EvaluateLocation(reference(0), [0.13, 0.21, 0.37], point, weights)
        found.append(weights @ u[ids])
    return points[:, :dim], np.array(found)


@pytest.mark.mpi
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("order", "degree", "cells"), [(1, 1, 1), (2, 1, 2), (1, 3, 4), (2, 5, 2)])
def test_vtk_sees_the_same_function_inside_curved_cells(shared_tmp, shape, order, degree, cells):
    density = warped_density(MPI.COMM_WORLD, shape, order, degree, cells)
    write_paraview(shared_tmp / "u.vtkhdf", density)
    dim = density.mesh.topology.dim
    points, found = seen_by_vtk(shared_tmp / "u.vtkhdf", 2, dim)
    assert len(points) == density.mesh.topology.index_map(dim).size_global
    x = points.copy()
    for _ in range(60):
        x += points - warp(x, order)
    assert found == pytest.approx(values(x, degree)[2], rel=1e-10)


@pytest.mark.mpi
@pytest.mark.parametrize("dim", [1, 2, 3])
def test_vtk_sees_every_snapshot_of_an_uneven_grid(shared_tmp, dim):
    axes = [np.linspace(0, 1, 4 + i) ** 2 for i in range(dim)]
    x = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    u = values(x.reshape(-1, dim), 1).reshape(-1, *x.shape[:-1])
    write_paraview(shared_tmp / "u.vtkhdf", GridDensity(u, axes, TIMES))
    for step in range(len(TIMES)):
        points, found = seen_by_vtk(shared_tmp / "u.vtkhdf", step, dim)
        assert len(points) == np.prod([len(axis) - 1 for axis in axes])
        assert found == pytest.approx(values(points, 1)[step])


@pytest.mark.mpi
def test_a_bad_path_is_refused_on_every_rank(shared_tmp):
    density = warped_density(MPI.COMM_WORLD, "triangle", 1, 1, 2)
    with pytest.raises(InputError, match=r"End it in \.vtkhdf"):
        write_paraview(shared_tmp / "u.vtk", density)
    (shared_tmp / "folder.vtkhdf").mkdir(exist_ok=True)
    for path in (shared_tmp / "folder.vtkhdf", f"{__file__}/u.vtkhdf"):
        with pytest.raises(InputError, match="cannot be written"):
            write_paraview(path, density)


def test_a_failed_write_keeps_the_old_file(tmp_path):
    u = np.memmap(tmp_path / "u", float, "w+", shape=(3, 4))
    u[2, 1] = np.nan
    (tmp_path / "u.vtkhdf").write_text("old")
    with pytest.raises(InputError, match="finite"):
        write_paraview(tmp_path / "u.vtkhdf", GridDensity(u, [np.arange(4)], TIMES))
    assert (tmp_path / "u.vtkhdf").read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["u", "u.vtkhdf"]


def test_a_grid_is_written_without_dolfinx(tmp_path):
    script = (
        "import sys; from meanfield_fem.io.paraview import GridDensity, write_paraview;"
        "write_paraview('u.vtkhdf', GridDensity([[1, 2, 3, 4]], [range(4)], [0]));"
        "assert 'dolfinx' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
