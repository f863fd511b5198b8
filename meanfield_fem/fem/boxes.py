"""Meshes of the boxes that grids fill."""

from collections.abc import Sequence

import dolfinx
from dolfinx.mesh import CellType

from ..core.types import Array
from ..parallel import Comm


def box_mesh(box: Array, cells: Sequence[int], comm: Comm) -> dolfinx.mesh.Mesh:
    """Return intervals, quadrilaterals or hexahedra between the corners box[2, dim]. Collective."""
    if len(cells) == 1:
        return dolfinx.mesh.create_interval(comm, cells[0], box[:, 0])
    if len(cells) == 2:
        return dolfinx.mesh.create_rectangle(comm, box, cells, CellType.quadrilateral)
    return dolfinx.mesh.create_box(comm, list(box), cells, CellType.hexahedron)
