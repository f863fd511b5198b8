"""Densities on curved meshes of every cell shape, known in closed form."""

import basix.ufl
import dolfinx
import numpy as np
from mpi4py import MPI

from meanfield_fem import MeshDensity
from meanfield_fem.fem.partition import distribute

SHAPES = ["interval", "triangle", "quadrilateral", "tetrahedron", "hexahedron"]
TIMES = np.array([0.0, 0.25, 1.0])


def warp(x, order):
    """Bend the unit box by a polynomial that cells of this order hold exactly."""
    return x + 0.2 * np.roll(x, 1, axis=1) ** order


def values(x, degree):
    """Return u[time, point] at the images of the unit box's points x."""
    return np.outer(1 + TIMES, (1 + x @ [0.3, 0.5, 0.7][: x.shape[1]]) ** degree)


def warped_density(comm, shape, order, degree, cells):
    kind = dolfinx.mesh.to_type(shape)
    dim = dolfinx.mesh.cell_dim(kind)
    if dim == 1:
        box = dolfinx.mesh.create_unit_interval(MPI.COMM_SELF, cells)
    else:
        create = dolfinx.mesh.create_unit_square if dim == 2 else dolfinx.mesh.create_unit_cube
        box = create(MPI.COMM_SELF, *[cells] * dim, kind)
    variant = basix.LagrangeVariant.equispaced
    nodal = dolfinx.fem.functionspace(box, basix.ufl.element("Lagrange", shape, order, variant))
    # Shuffled nodes turn the edges and faces every way.
    shuffle = np.random.default_rng(0).permutation(nodal.dofmap.index_map.size_local)
    mine = slice(None if comm.rank == 0 else 0)
    nodes = np.argsort(shuffle)[nodal.dofmap.list][mine]
    x = nodal.tabulate_dof_coordinates()[shuffle, :dim][mine]
    element = basix.ufl.element("Lagrange", shape, order, variant, shape=(dim,))
    mesh = distribute(comm, nodes, x, element)
    space = dolfinx.fem.functionspace(mesh, ("Lagrange", degree))
    u = values(space.tabulate_dof_coordinates()[:, :dim], degree)
    ghosted = dolfinx.fem.Function(space).x
    for snapshot in u:  # ranks round the coordinates of a shared node differently
        ghosted.array[:] = snapshot
        ghosted.scatter_forward()
        snapshot[:] = ghosted.array
    mesh.geometry.x[:, :dim] = warp(mesh.geometry.x[:, :dim], order)
    return MeshDensity(space, u, TIMES)
