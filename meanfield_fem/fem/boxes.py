"""Meshes of boxes, of which each rank makes its own part. They are numbered as DOLFINx's are."""

from collections.abc import Sequence
from math import prod

import basix.ufl
import dolfinx
import numpy as np

from ..core.types import Array
from ..parallel import Comm, share
from .partition import distribute

# The cells of a cube, by dimension and whether they are simplices. A corner's bits are its place.
_CELLS = {
    (1, False): ("interval", [[0, 1]]),
    (1, True): ("interval", [[0, 1]]),
    (2, False): ("quadrilateral", [[0, 1, 2, 3]]),
    (2, True): ("triangle", [[0, 1, 3], [0, 2, 3]]),
    (3, False): ("hexahedron", [list(range(8))]),
    (3, True): (
        "tetrahedron",
        [[0, 1, 3, 7], [0, 1, 7, 5], [0, 5, 7, 4], [0, 3, 2, 7], [0, 6, 4, 7], [0, 2, 6, 7]],
    ),
}


def box_mesh(
    box: Array, cells: Sequence[int], comm: Comm, simplices: bool = False
) -> dolfinx.mesh.Mesh:
    """Return a mesh with that many cubes an axis, between the corners box[2, dim]. Collective."""
    name, corners = _CELLS[dim := len(cells), simplices]
    axes = slice(None, None, -1 if name == "quadrilateral" else 1)  # from the fastest
    box, cells = box[:, axes], cells[axes]
    nodes = [count + 1 for count in cells]

    def mine(shape: Sequence[int]) -> np.ndarray:
        part = share(prod(shape), comm)
        return np.transpose(np.unravel_index(np.arange(part.start, part.stop), shape, "F"))

    strides = np.cumprod([1, *nodes[:-1]])
    offsets = (np.array(corners)[:, :, None] >> np.arange(dim) & 1) @ strides
    rows = ((mine(cells) @ strides)[:, None, None] + offsets).reshape(-1, offsets.shape[1])
    x = (box[0] + mine(nodes) * ((box[1] - box[0]) / cells))[:, axes].copy()
    return distribute(comm, rows, x, basix.ufl.element("Lagrange", name, 1, shape=(dim,)))
