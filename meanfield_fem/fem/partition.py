"""Sharing out a mesh over the ranks, and the numbers that tie their parts together."""

from typing import Any

import dolfinx
import numpy as np
import ufl
from numpy.typing import NDArray

from ..core.types import Array
from ..parallel import Comm, total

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


def origins(mesh: dolfinx.mesh.Mesh) -> Any:
    """Return the places that this rank's cells had in the mesh's input."""
    owned = mesh.topology.index_map(mesh.topology.dim)
    try:
        return mesh.topology.original_cell_index[: owned.size_local]
    except RuntimeError:  # a submesh has no input
        return np.arange(*owned.local_range)


def numbered(nodes: NDArray[np.int32], index_map: Any) -> NDArray[np.int64]:
    """Return the global numbers of local nodes or dofs."""
    return index_map.local_to_global(nodes.ravel()).reshape(nodes.shape)
