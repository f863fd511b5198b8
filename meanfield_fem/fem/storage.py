"""A MeshDensity in an HDF5 group, written and read on any numbers of ranks.

    x[node, dim], cells[cell, node]     the geometry, with a cell's nodes in Basix's order
    u[time, dof], dofs[cell, dof]       the snapshots, likewise
    times[time]

The attributes name the cell and both Lagrange elements, and give `periodic`, `nu` and `reach`. The
kernel, being code, is not stored. A cell keeps the order of its nodes under any partition, so
`dofs` matches the stored values to a new numbering.
"""

from typing import Any

import basix.ufl
import dolfinx
import h5py
import numpy as np

from ..core import checks
from ..core.errors import InputError
from ..parallel import Comm, share, together
from .density import MeshDensity
from .partition import distribute, fetcher, gather, gather_cells

_VALUES_AT_ONCE = 2**22
_OPTIONAL = ("nu", "reach")


def write_density(group: h5py.Group | None, density: MeshDensity) -> None:
    """Store `density` in rank 0's `group`; the others pass None. Collective."""
    mesh, dofmap = density.mesh, density.space.dofmap
    comm, geometry = mesh.comm, mesh.geometry
    node_count = geometry.index_map().size_local
    cells = gather_cells(mesh, geometry.dofmaps[0], geometry.index_map())
    dofs = gather_cells(mesh, dofmap.list, dofmap.index_map)
    x = gather(geometry.x[:node_count, : geometry.dim], comm)
    cell_origin = gather(origins(mesh), comm)
    node_origin = gather(geometry.input_global_indices[:node_count], comm)
    size = dofmap.index_map.size_global
    with together(comm):
        if group is not None:
            # In the order that the mesh was made in, the same ranks get the same numbering back.
            cell_order, node_order = np.argsort(cell_origin), np.argsort(node_origin)
            arrays = {
                "x": x[node_order],
                "cells": np.argsort(node_order)[cells[cell_order]],
                "dofs": dofs[cell_order],
                "times": density.times,
            }
            for name, array in arrays.items():
                group.create_dataset(name, data=array, fletcher32=True)
            shape = (len(density.times), size)
            group.create_dataset("u", shape, float, chunks=(1, min(size, 2**15)), fletcher32=True)
            group.attrs.update(_attributes(density))
    for rows in batches(len(density.times), size):
        values = gather(density.u[rows, : dofmap.index_map.size_local], comm, axis=1)
        with together(comm):
            if group is not None:
                group["u"][rows] = values


def read_density(group: h5py.Group, comm: Comm) -> MeshDensity:
    """Return the density in a `group` that every rank has open. Collective."""
    with together(comm):
        attributes, stored, times = dict(group.attrs), group["u"], group["times"][()]
        cell_count, size = len(group["cells"]), stored.shape[1]
        x = checks.finite("x", group["x"][_slice(len(group["x"]), comm)])
        shape = _element(attributes, "geometry", x.shape[1:])
        element = _element(attributes, "space")
        cells = _indices(group["cells"], cell_count, shape.basix_element.dim, len(group["x"]), comm)
        dofs = _indices(group["dofs"], cell_count, element.dim, size, comm)
        if len(stored) != len(times):
            raise InputError(f"u has {len(stored)} snapshots for {len(times)} times.")
        periodic = attributes["periodic"].tolist()
        known = {name: float(attributes[name]) for name in _OPTIONAL if name in attributes}

    mesh = distribute(comm, cells, x, shape)
    space = dolfinx.fem.functionspace(mesh, element)
    index_map = space.dofmap.index_map
    columns = np.empty(index_map.size_local + index_map.num_ghosts, np.int64)
    columns[space.dofmap.list] = fetcher(mesh.topology.original_cell_index, cell_count, comm)(dofs)
    fetch = fetcher(columns, size, comm)
    u = np.empty((len(times), len(columns)))
    for rows in batches(len(times), size):
        with together(comm):
            part = stored[rows, _slice(size, comm)]
        u[rows] = fetch(part.T).T
    return MeshDensity(space, u, times, known.get("nu"), periodic, reach=known.get("reach"))


def origins(mesh: dolfinx.mesh.Mesh) -> Any:
    """Return the places that this rank's cells had in the mesh's input."""
    owned = mesh.topology.index_map(mesh.topology.dim)
    try:
        return mesh.topology.original_cell_index[: owned.size_local]
    except RuntimeError:  # a submesh has no input
        return np.arange(*owned.local_range)


def _attributes(density: MeshDensity) -> dict[str, Any]:
    attributes = {"cell": density.mesh.basix_cell().name, "periodic": density.periodic}
    attributes |= {name: v for name in _OPTIONAL if (v := getattr(density, name)) is not None}
    geometry, space = density.mesh.geometry.cmaps[0], density.space.element.basix_element
    return attributes | {
        "geometry_degree": geometry.degree,
        "geometry_variant": basix.LagrangeVariant(geometry.variant).name,
        "space_degree": space.degree,
        "space_variant": space.lagrange_variant.name,
        "space_discontinuous": space.discontinuous,
    }


def _element(attributes: dict[str, Any], name: str, shape: tuple[int, ...] | None = None) -> Any:
    return basix.ufl.element(
        "Lagrange",
        attributes["cell"],
        int(attributes[f"{name}_degree"]),
        basix.LagrangeVariant[attributes[f"{name}_variant"]],
        discontinuous=bool(attributes.get(f"{name}_discontinuous")),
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


def batches(snapshots: int, size: int) -> list[slice]:
    step = max(1, _VALUES_AT_ONCE // size)
    return [slice(start, start + step) for start in range(0, snapshots, step)]
