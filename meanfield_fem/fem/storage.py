"""A MeshDensity as arrays to store, of which each rank writes and reads its own part.

    x[node, dim], cells[cell, node]     the geometry, with a cell's nodes in Basix's order
    u[time, dof], dofs[cell, dof]       the snapshots, likewise
    times[time]

The attributes name the cell and both Lagrange elements, and give `periodic`, `nu` and `reach`. The
kernel, being code, is not stored. Cells and nodes are in the order of the mesh's input, so that
the same ranks get the same numbering back. A cell keeps the order of its nodes under any
partition, so `dofs` matches the stored values to a new numbering.
"""

from collections.abc import Callable
from typing import Any

import basix.ufl
import dolfinx
import h5py
import numpy as np
from numpy.typing import NDArray

from ..core import checks
from ..core.errors import InputError
from ..core.snapshots import Snapshots, batches
from ..core.types import Array
from ..parallel import Comm, share, together
from ..parts import BLOCK, Part, Sorting, fetcher
from .density import MeshDensity
from .partition import distribute, numbered, origins

LOADED = 2**20  # values a rank, up to which stored snapshots are read at once
_OPTIONAL = ("nu", "reach")


def arrays(density: MeshDensity) -> dict[str, Any]:
    """Return the arrays to store. Collective."""
    mesh, dofmap = density.mesh, density.space.dofmap
    comm, geometry = mesh.comm, mesh.geometry
    owned = geometry.index_map().size_local
    by_cell = Sorting(origins(mesh), comm)
    by_node = Sorting(geometry.input_global_indices[:owned], comm)
    nodes = np.arange(len(geometry.x), dtype=np.int32)
    places = fetcher(geometry.index_map().local_to_global(nodes), owned, comm)(by_node.places())
    return {
        "x": by_node(geometry.x[:owned, : geometry.dim]),
        "cells": by_cell(places[geometry.dofmaps[0][: density.domain.cells]]),
        "dofs": by_cell(numbered(density.dofmap, dofmap.index_map)),
        "times": density.times,
        "u": owned_columns(density.u, dofmap.index_map),
    }


def attributes(density: MeshDensity) -> dict[str, Any]:
    """Return the attributes to store."""
    facts = {"cell": density.mesh.basix_cell().name, "periodic": density.periodic}
    facts |= {name: v for name in _OPTIONAL if (v := getattr(density, name)) is not None}
    geometry, space = density.mesh.geometry.cmaps[0], density.space.element.basix_element
    return facts | {
        "geometry_degree": geometry.degree,
        "geometry_variant": basix.LagrangeVariant(geometry.variant).name,
        "space_degree": space.degree,
        "space_variant": space.lagrange_variant.name,
        "space_discontinuous": space.discontinuous,
    }


def read_density(group: h5py.Group, comm: Comm, left: Any = None) -> MeshDensity:
    """Return the density in a `group` that every rank has open. Collective.

    Large snapshots stay in the file if it stays open, and `left` is what to slice them from.
    """
    with together(comm):
        facts, times = dict(group.attrs), group["times"][()]
        stored = group["u"] if left is None else left
        cell_count, size = len(group["cells"]), stored.shape[1]
        x = checks.finite("x", group["x"][_slice(len(group["x"]), comm)])
        shape = _element(facts, "geometry", x.shape[1:])
        element = _element(facts, "space")
        cells = _indices(group["cells"], cell_count, shape.basix_element.dim, len(group["x"]), comm)
        dofs = _indices(group["dofs"], cell_count, element.dim, size, comm)
        if stored.shape[0] != len(times):
            raise InputError(f"u has {stored.shape[0]} snapshots for {len(times)} times.")
        periodic = facts["periodic"].tolist()
        known = {name: float(facts[name]) for name in _OPTIONAL if name in facts}

    mesh = distribute(comm, cells, x, shape)
    space = dolfinx.fem.functionspace(mesh, element)
    index_map = space.dofmap.index_map
    columns = np.empty(index_map.size_local + index_map.num_ghosts, np.int64)
    columns[space.dofmap.list] = fetcher(mesh.topology.original_cell_index, len(dofs), comm)(dofs)
    u = chosen_columns(stored, columns)
    with together(comm):
        if left is None or len(times) * size <= LOADED * comm.size:
            u = u[:]
    return MeshDensity(space, u, times, known.get("nu"), periodic, reach=known.get("reach"))


def owned_columns(u: Array | Snapshots, index_map: Any) -> Part:
    """Return this rank's part of u[time, dof], given u[time, local dof]."""
    size, mine = index_map.size_global, slice(*index_map.local_range)
    pieces = (
        ((rows, mine), u[rows][:, : index_map.size_local])
        for rows in batches(range(len(u)), u.shape[1])
    )
    return Part((len(u), size), float, (1, min(size, BLOCK)), pieces)


def chosen_columns(stored: Any, columns: NDArray[np.int64]) -> Snapshots:
    """Return stored[:, columns], which reads only the blocks that hold those."""
    order = np.argsort(columns)
    groups = np.split(order, np.flatnonzero(np.diff(columns[order] // BLOCK)) + 1)
    spans = [(group, columns[group]) for group in groups if group.size]

    def read(rows: slice) -> Array:
        values = np.empty((rows.stop - rows.start, columns.size))
        for group, some in spans:
            values[:, group] = stored[rows, some[0] : some[-1] + 1].take(some - some[0], axis=1)
        return values

    return Snapshots((stored.shape[0], columns.size), read)


def cell_reader(mesh: dolfinx.mesh.Mesh) -> Callable[[Any], Any]:
    """Return a map from a stored array [cell, ...] to the rows of this rank's own cells.

    Both this call and the map are collective.
    """
    comm, count = mesh.comm, mesh.topology.index_map(mesh.topology.dim).size_global
    fetch = fetcher(Sorting(origins(mesh), comm).places(), len(share(count, comm)), comm)

    def read(stored: Any) -> Any:
        with together(comm):
            rows = stored[_slice(count, comm)]
        return fetch(rows)

    return read


def _element(facts: dict[str, Any], name: str, shape: tuple[int, ...] | None = None) -> Any:
    return basix.ufl.element(
        "Lagrange",
        facts["cell"],
        int(facts[f"{name}_degree"]),
        basix.LagrangeVariant[facts[f"{name}_variant"]],
        discontinuous=bool(facts.get(f"{name}_discontinuous")),
        shape=shape,
    )


def _indices(table: h5py.Dataset, rows: int, width: int, limit: int, comm: Comm) -> Any:
    """Read this rank's share of a table of indices, checked because DOLFINx trusts them."""
    part = table[_slice(rows, comm)]
    if not rows or table.shape != (rows, width) or ((part < 0) | (part >= limit)).any():
        raise InputError(f"{table.name} does not fit the mesh. The file is damaged: save it again.")
    return part


def _slice(count: int, comm: Comm) -> slice:
    mine = share(count, comm)
    return slice(mine.start, mine.stop)
