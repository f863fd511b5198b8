import dolfinx
import numpy as np
import pytest
from dolfinx.mesh import CellType
from mpi4py import MPI

from meanfield_fem.fem.boxes import box_mesh
from meanfield_fem.fem.partition import origins

BOX = np.array([[-1.0, 0.3, 2.0], [0.7, 1.0, 5.0]])


def corners(mesh):
    """Return the corners [cell, corner, 3] of all ranks' cells, in the order of the input."""
    places = origins(mesh)
    x = mesh.geometry.x[mesh.geometry.dofmaps[0][: places.size]]
    places, x = (np.concatenate(mesh.comm.allgather(mine)) for mine in (places, x))
    return x[np.argsort(places)]


@pytest.mark.mpi
@pytest.mark.parametrize("simplices", [False, True])
@pytest.mark.parametrize("cells", [[1], [40], [1, 1], [9, 5], [4, 3, 5]])
def test_boxes_are_numbered_as_those_of_dolfinx_so_checkpoints_serve_both(cells, simplices):
    box, alone = BOX[:, : len(cells)], MPI.COMM_SELF
    if len(cells) == 1:
        theirs = dolfinx.mesh.create_interval(alone, cells[0], box[:, 0])
    elif len(cells) == 2:
        kind = CellType.triangle if simplices else CellType.quadrilateral
        theirs = dolfinx.mesh.create_rectangle(alone, box, cells, kind)
    else:
        kind = CellType.tetrahedron if simplices else CellType.hexahedron
        theirs = dolfinx.mesh.create_box(alone, list(box), cells, kind)
    ours = box_mesh(box, cells, MPI.COMM_WORLD, simplices)
    assert ours.topology.cell_type == theirs.topology.cell_type
    assert corners(ours) == pytest.approx(corners(theirs), abs=1e-14)
