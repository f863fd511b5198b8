"""Sharing out the cells of a mesh over the ranks."""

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
