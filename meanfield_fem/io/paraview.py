"""Densities as time series in the VTKHDF format, which ParaView opens."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np

from ..convolution.reading import read
from ..core.errors import InputError
from ..core.grid import GridDensity
from ..parallel import Comm, share, world
from ..parts import BLOCK, Part, starts
from .files import PathLike
from .hdf5 import write_hdf5

if TYPE_CHECKING:
    from ..fem.density import MeshDensity

_SUFFIX = ".vtkhdf"
_BOXES = {1: 3, 2: 8, 3: 11}  # VTK's line, pixel and voxel


@dataclass(frozen=True)
class _Piece:
    """A rank's points[point, 3], its cells[cell, point] in global numbers, and each u[point]."""

    points: Any
    cells: Any
    cell_type: int
    snapshots: Iterable[Any]


def write_paraview(
    path: PathLike, density: "GridDensity | MeshDensity", comm: Comm | None = None
) -> None:
    """Write all snapshots, as the field `u`, to one `.vtkhdf` file, atomically. Collective.

    Curved cells and high degrees are kept exactly. A mesh brings its own `comm`.
    """
    if Path(path).suffix != _SUFFIX:
        raise InputError(f"{path}: ParaView knows the format by its name. End it in {_SUFFIX}.")
    if isinstance(density, GridDensity):
        _write(path, density.times, _on_grid(density, world(comm)), world(comm))
    else:
        _write(path, density.times, _on_mesh(density), density.mesh.comm)


def _on_grid(density: GridDensity, comm: Comm) -> _Piece:
    """Return this rank's rows of points, and the cells that start at them."""
    (x, *others), shape = density.axes, tuple(map(len, density.axes))
    rows = share(x.size, comm)
    slab = slice(rows.start, rows.stop)
    points = np.zeros((len(rows), *shape[1:], 3))
    points[..., : density.dim] = np.stack(np.meshgrid(x[slab], *others, indexing="ij"), axis=-1)

    def numbers(*indices: Any) -> Any:
        return np.ravel_multi_index(np.ix_(*indices), shape)

    first = numbers(np.arange(x.size - 1)[slab], *(range(n - 1) for n in shape[1:]))
    corners = numbers(*[range(2)] * density.dim).ravel(order="F")
    return _Piece(
        points.reshape(-1, 3),
        first.reshape(-1, 1) + corners,
        _BOXES[density.dim],
        (read(density, k, k + 1, slab).ravel() for k in range(density.times.size)),
    )


def _on_mesh(density: "MeshDensity") -> _Piece:
    """Return this rank's piece. Collective."""
    import basix.ufl
    import dolfinx.plot
    from scipy import sparse

    from ..fem.partition import numbered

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
    basis[np.abs(basis) < 1e-14] = 0
    # A point takes its value from any one of its cells.
    owned, holders = index_map.size_local, np.empty(len(points), np.int64)
    holders[space.dofmap.list.ravel()] = np.arange(space.dofmap.list.size)
    cell, node = np.divmod(holders[:owned], nodal.dim)
    terms = sparse.csr_array(basis)[node].tocoo()
    entries = terms.data, (terms.row, density.space.dofmap.list[cell[terms.row], terms.col])
    values = sparse.csr_array(entries, shape=(owned, density.u.shape[1]))
    return _Piece(
        points[:owned],
        numbered(cells.reshape(-1, nodal.dim + 1)[: density.domain.cells, 1:], index_map),
        int(cell_types.max(initial=0)),
        (values @ u for u in density.u),
    )


def _write(path: PathLike, times: Any, piece: _Piece, comm: Comm) -> None:
    """Write one mesh for all the times, and the snapshots end to end. Collective."""
    (mine, width), steps = piece.cells.shape, len(times)
    cell_starts, point_starts = starts(mine, comm), starts(len(piece.points), comm)
    cells, points, first = cell_starts[-1], point_starts[-1], point_starts[comm.rank]
    ends = cell_starts[comm.rank] + np.arange(comm.rank > 0, mine + 1)
    snapshots = (
        (slice(start, start + u.size), u)
        for start, u in zip(first + points * np.arange(steps), piece.snapshots, strict=True)
    )
    parts = {
        "Points": Part.of(piece.points, comm),
        "Connectivity": Part.of(piece.cells.ravel(), comm),
        "Offsets": Part.of(width * ends, comm),
        "Types": Part.of(np.full(mine, piece.cell_type, np.uint8), comm),
        "PointData/u": Part((steps * points,), float, (BLOCK,), snapshots),
    }
    arrays = {
        "NumberOfPoints": [points],
        "NumberOfCells": [cells],
        "NumberOfConnectivityIds": [cells * width],
        "Steps/Values": times,
        "Steps/NumberOfParts": np.ones(steps, int),
        "Steps/PartOffsets": np.zeros(steps, int),
        "Steps/PointOffsets": np.zeros(steps, int),
        "Steps/CellOffsets": np.zeros((steps, 1), int),
        "Steps/ConnectivityIdOffsets": np.zeros((steps, 1), int),
        "Steps/PointDataOffsets/u": points * np.arange(steps),
    }

    def lay_out(file: h5py.File) -> None:
        root = file.create_group("VTKHDF")
        root.attrs.update(Version=(2, 0), Type=np.bytes_("UnstructuredGrid"))
        root.update(arrays)
        for name, part in parts.items():
            root.create_dataset(name, part.shape, part.dtype)
        root["Steps"].attrs["NSteps"] = steps
        root["PointData"].attrs["Scalars"] = np.bytes_("u")

    write_hdf5(path, lay_out, {f"VTKHDF/{name}": part for name, part in parts.items()}, comm)
