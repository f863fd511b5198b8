"""Sharing out a mesh, and values on it, over the ranks, and gathering them again."""

from collections.abc import Callable
from typing import Any

import dolfinx
import numpy as np
import ufl
from numpy.typing import NDArray

from ..core.types import Array
from ..parallel import Comm, share, total

# ParMETIS crashes on graphs with hardly any edges.
_FEWEST_CELLS_PER_RANK = 16


def distribute(comm: Comm, cells: NDArray[np.int64], x: Array, element: Any) -> dolfinx.mesh.Mesh:
    """Return the mesh of cells[cell, node] and x[node, dim], of any size. Collective.

    Each rank passes its consecutive rows of both, possibly none. `element` is the vector-valued
    Basix element of the geometry.
    """
    count = int(total(len(cells), comm))
    first = comm.exscan(len(cells)) or 0

    def in_order(*_: Any) -> Any:
        owners = (first + np.arange(len(cells))) * comm.size // count
        return dolfinx.graph.adjacencylist(owners.astype(np.int32)[:, None])._cpp_object

    tiny = comm.size > 1 and count < _FEWEST_CELLS_PER_RANK * comm.size
    return dolfinx.mesh.create_mesh(comm, cells, ufl.Mesh(element), x, in_order if tiny else None)


def gather(values: NDArray[Any], comm: Comm, axis: int = 0) -> Any:
    """Return the ranks' values joined along `axis` on rank 0, and None elsewhere. Collective."""
    if comm.size == 1:
        return values
    parts = comm.gather(values)
    return None if parts is None else np.concatenate(parts, axis)


def gather_cells(mesh: dolfinx.mesh.Mesh, nodes: NDArray[np.int32], index_map: Any) -> Any:
    """Return nodes[cell, node] of all cells, numbered globally, on rank 0. Collective."""
    owned = nodes[: mesh.topology.index_map(mesh.topology.dim).size_local]
    return gather(index_map.local_to_global(owned.ravel()).reshape(owned.shape), mesh.comm)


def fetcher(wanted: NDArray[np.int64], count: int, comm: Comm) -> Callable[[Any], Any]:
    """Return a map from each rank's `share` of an array of `count` rows to its `wanted` rows.

    Both this call and the map are collective.
    """
    mine = share(count, comm)
    order = np.argsort(wanted)
    cuts = np.searchsorted(wanted[order], comm.allgather(mine.start)[1:])
    asked = [rows - mine.start for rows in comm.alltoall(np.split(wanted[order], cuts))]
    back = np.argsort(order)
    return lambda part: np.concatenate(comm.alltoall([part[rows] for rows in asked]))[back]
