"""A MeshDensity from another program's nodes, cells and values, or from DOLFINx Functions."""

from dataclasses import dataclass
from io import BytesIO
from typing import Any

import basix
import dolfinx
import h5py
import numpy as np
from dolfinx.cpp.io import perm_vtk

from ...core import checks
from ...core.errors import InputError
from ...core.types import Array
from ...fem.density import MeshDensity
from ...fem.storage import read_density
from ...parallel import Comm
from ..hints import Hints
from ..times import snapshot_times


@dataclass(frozen=True)
class Series:
    """u[time, node] at x[node, dim], and cells[cell, node] of one `shape` in VTK's order."""

    shape: str
    x: Array
    cells: Any
    u: Array
    times: Array | None


def from_functions(functions: list[Any], hints: Hints) -> MeshDensity:
    """Return the density of one Function for each time. Collective over their mesh."""
    if not all(isinstance(f, dolfinx.fem.Function) for f in functions):
        raise InputError("Of DOLFINx's objects, only a list of Functions can be read.")
    space = functions[0].function_space
    if not all(f.function_space == space for f in functions):
        raise InputError("The Functions must share one space. Interpolate them into it.")
    if len({id(f) for f in functions}) < len(functions):
        raise InputError("The list holds one Function several times. Append u.copy() instead.")
    if hints.times is None and hints.interval is None:
        raise InputError("Functions carry no times. Give times= or interval=.")
    _refuse(hints, "pixel")
    times = snapshot_times(None, len(functions), hints, "")
    return MeshDensity(space, [f.x.array for f in functions], times, hints.nu, hints.periodic)


def stored(series: Series, hints: Hints) -> h5py.File:
    """Return the series in memory, in the layout of `fem.storage`."""
    _refuse(hints)
    found = f"{len(series.u)} snapshots on {len(series.cells):,} cells ({series.shape})."
    times = snapshot_times(series.times, len(series.u), hints, found)
    kind = dolfinx.mesh.to_type(series.shape)
    cells = series.cells[:, perm_vtk(kind, series.cells.shape[1])]
    if cells.min() < 0 or cells.max() >= len(series.x) or series.u.shape[1] != len(series.x):
        raise InputError("its cells, nodes and values do not fit together. Save it again.")
    x, cells, u = _merged(checks.finite("x", series.x), cells, checks.finite("u", series.u))
    dim, extent = dolfinx.mesh.cell_dim(kind), np.ptp(x, axis=0)
    if (spanned := extent > 1e-9 * extent.max()).sum() != dim:
        raise InputError(f"its {dim}D cells are not flat along the axes. Rotate or flatten them.")
    file = h5py.File(BytesIO(), "w")
    file.update(x=x[:, spanned] * (hints.pixel or 1), cells=cells, u=u, times=times)
    file["dofs"] = file["cells"]
    degree = _degree(series.shape, cells.shape[1])
    file.attrs.update(cell=series.shape, periodic=hints.periodic)
    for element in "geometry", "space":
        file.attrs.update({f"{element}_degree": degree, f"{element}_variant": "equispaced"})
    if hints.nu is not None:
        file.attrs["nu"] = hints.nu
    return file


def distributed(file: h5py.File, comm: Comm) -> MeshDensity:
    """Share out what `stored` returned on every rank. Collective."""
    with file:
        return read_density(file, comm)


def _refuse(hints: Hints, *others: str) -> None:
    if needless := {"order", "box", "masses", "counts", "masked", *others} & {*hints.given()}:
        raise InputError(f"A density on a mesh takes no {' or '.join(sorted(needless))}.")


def _merged(x: Array, cells: Any, u: Array) -> tuple[Array, Any, Array]:
    """Join the nodes and cells that the pieces of a parallel run repeat, and drop unused nodes."""
    used = np.unique(cells)
    _, first, merged = np.unique(x[used], axis=0, return_index=True, return_inverse=True)
    kept = u[:, used[first]]
    if first.size < used.size and np.abs(kept[:, merged] - u[:, used]).max() > 1e-6 * np.ptp(u):
        raise InputError("its values jump between cells. Project them onto continuous elements.")
    cells = merged[np.searchsorted(used, cells)]
    single = np.unique(np.sort(cells), axis=0, return_index=True)[1]
    return x[used[first]], cells[np.sort(single)], kept


def _degree(shape: str, nodes: int) -> int:
    for degree in range(1, 9):
        if (
            basix.polynomials.dim(basix.PolynomialType.legendre, basix.CellType[shape], degree)
            == nodes
        ):
            return degree
    raise InputError(f"has cells ({shape}) of {nodes} nodes. Save complete Lagrange elements.")
