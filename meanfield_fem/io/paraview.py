"""Densities as time series in the VTKHDF format, which ParaView opens."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np

from ..core.errors import InputError
from ..core.grid import GridDensity
from ..parallel import SELF, Comm, on_root, together, world
from .files import PathLike, replacing, storing

if TYPE_CHECKING:
    from ..fem.density import MeshDensity

_SUFFIX = ".vtkhdf"
_BOXES = {1: 3, 2: 8, 3: 11}  # VTK's line, pixel and voxel


@dataclass(frozen=True)
class _Piece:
    """points[point, 3], cells[cell, point] of one VTK type, and snapshot(k) -> u[point]."""

    points: Any
    cells: Any
    cell_type: int
    snapshot: Callable[[int], Any]


def write_paraview(
    path: PathLike, density: "GridDensity | MeshDensity", comm: Comm | None = None
) -> None:
    """Write all snapshots, as the field `u`, to one `.vtkhdf` file, atomically. Collective.

    Curved cells and high degrees are kept exactly. A mesh brings its own `comm`.
    """
    if Path(path).suffix != _SUFFIX:
        raise InputError(f"{path}: ParaView knows the format by its name. End it in {_SUFFIX}.")
    if isinstance(density, GridDensity):
        on_root(world(comm), lambda: _write(path, density.times, _on_grid(density), SELF))
    else:
        _write(path, density.times, _on_mesh(density), density.mesh.comm)


def _on_grid(density: GridDensity) -> _Piece:
    shape = tuple(map(len, density.axes))
    points = np.zeros((*shape, 3))
    points[..., : density.dim] = np.stack(np.meshgrid(*density.axes, indexing="ij"), axis=-1)
    index = np.arange(np.prod(shape)).reshape(shape)
    first = index[(slice(-1),) * density.dim].reshape(-1, 1)
    corners = index[(slice(2),) * density.dim].ravel(order="F")
    return _Piece(
        points.reshape(-1, 3),
        first + corners,
        _BOXES[density.dim],
        lambda k: density.snapshots(k, k + 1).ravel(),
    )


def _on_mesh(density: "MeshDensity") -> _Piece:
    """Return the piece, whose arrays are on rank 0. It and its `snapshot` are collective."""
    import basix.ufl
    import dolfinx.plot

    from ..fem.partition import gather, gather_cells

    # VTK's cells have one degree for shape and values, and evenly spaced nodes.
    mesh, element = density.mesh, density.space.element.basix_element
    nodal = basix.ufl.element(
        "Lagrange",
        mesh.basix_cell(),
        max(element.degree, mesh.geometry.cmaps[0].degree),
        basix.LagrangeVariant.equispaced,
        discontinuous=element.discontinuous,
        dtype=mesh.geometry.x.dtype,
    )
    space = dolfinx.fem.functionspace(mesh, nodal)
    index_map = space.dofmap.index_map
    cells, cell_types, points = dolfinx.plot.vtk_mesh(space)  # type: ignore[arg-type]
    basis = np.asarray(element.tabulate(0, nodal.basix_element.points))[0, :, :, 0]

    def snapshot(k: int) -> Any:
        values = np.empty(len(points))
        values[space.dofmap.list] = density.u[k][density.space.dofmap.list] @ basis.T
        return gather(values[: index_map.size_local], mesh.comm)

    return _Piece(
        gather(points[: index_map.size_local], mesh.comm),
        gather_cells(mesh, cells.reshape(-1, nodal.dim + 1)[:, 1:], index_map),
        max(mesh.comm.allgather(int(cell_types.max(initial=0)))),
        snapshot,
    )


def _write(path: PathLike, times: Any, piece: _Piece, comm: Comm) -> None:
    u: Any = None
    with storing(path), ExitStack() as stack:
        with together(comm):
            if comm.rank == 0:
                draft = stack.enter_context(replacing(path))
                u = _lay_out(
                    stack.enter_context(h5py.File(draft, "x", locking=False)), times, piece
                )
        for k in range(len(times)):
            values = piece.snapshot(k)
            with together(comm):
                if comm.rank == 0:
                    u[k * values.size : (k + 1) * values.size] = values
        on_root(comm, stack.close)


def _lay_out(file: h5py.File, times: Any, piece: _Piece) -> h5py.Dataset:
    """Write one mesh for all the times, and return the dataset for the snapshots, end to end."""
    root = file.create_group("VTKHDF")
    root.attrs.update(Version=(2, 0), Type=np.bytes_("UnstructuredGrid"))
    (cells, width), points, steps = piece.cells.shape, len(piece.points), len(times)
    arrays = {
        "NumberOfPoints": [points],
        "NumberOfCells": [cells],
        "NumberOfConnectivityIds": [cells * width],
        "Points": piece.points,
        "Connectivity": piece.cells.ravel(),
        "Offsets": width * np.arange(cells + 1),
        "Types": np.full(cells, piece.cell_type, np.uint8),
        "Steps/Values": times,
        "Steps/NumberOfParts": np.ones(steps, int),
        "Steps/PartOffsets": np.zeros(steps, int),
        "Steps/PointOffsets": np.zeros(steps, int),
        "Steps/CellOffsets": np.zeros((steps, 1), int),
        "Steps/ConnectivityIdOffsets": np.zeros((steps, 1), int),
        "Steps/PointDataOffsets/u": points * np.arange(steps),
    }
    for name, array in arrays.items():
        root[name] = array
    root["Steps"].attrs["NSteps"] = steps
    u = root.create_dataset("PointData/u", (steps * points,), float)
    root["PointData"].attrs["Scalars"] = np.bytes_("u")
    return u
