"""Periodic faces and other meshes, matched without gathering them."""

import dolfinx
import numpy as np
import pytest
from mpi4py import MPI

from meanfield_fem import ForwardSolver, InputError
from meanfield_fem.fem import initial
from meanfield_fem.fem.domain import Domain
from meanfield_fem.fem.unknowns import Unknowns

pytestmark = pytest.mark.mpi
WORLD = MPI.COMM_WORLD


@pytest.mark.parametrize("periodic", [(True, True, True), (False, True, False)])
def test_periodic_images_are_one_unknown_despite_round_off(periodic):
    mesh = dolfinx.mesh.create_unit_cube(WORLD, 3, 4, 2)
    mesh.geometry.x[:] += 2e-10 * np.sin(1e3 * mesh.geometry.x.sum(axis=1, keepdims=True))
    space = dolfinx.fem.functionspace(mesh, ("Lagrange", 2))
    domain = Domain(mesh, periodic)
    unknowns = Unknowns(domain, space)
    sides = np.array([6, 8, 4]) + ~np.array(periodic)
    places = np.rint(domain.positions(space.element.basix_element.points) * [6, 8, 4]) % sides
    rows = np.c_[unknowns.numbers.ravel(), places.reshape(-1, 3)]
    pairs = np.unique(np.vstack(WORLD.allgather(rows)), axis=0)
    assert WORLD.allreduce(unknowns.size) == sides.prod()
    assert np.array_equal(pairs[:, 0], np.arange(sides.prod()))


def test_one_node_without_an_image_is_refused_on_every_rank():
    mesh = dolfinx.mesh.create_unit_square(WORLD, 6, 6)
    x = mesh.geometry.x
    x[np.isclose(x, [1, 0.5, 0]).all(axis=1), 1] += 1e-7
    with pytest.raises(InputError, match="meshed alike"):
        Unknowns(Domain(mesh, True), dolfinx.fem.functionspace(mesh, ("Lagrange", 1)))


def test_a_function_on_another_mesh_is_searched_a_few_points_at_a_time(monkeypatch):
    def bowl(x):
        return 1 + x[0] * x[1]

    other = dolfinx.mesh.create_unit_square(WORLD, 5, 3)
    function = dolfinx.fem.Function(dolfinx.fem.functionspace(other, ("Lagrange", 2)))
    function.interpolate(bowl)
    solver = ForwardSolver(dolfinx.mesh.create_unit_square(WORLD, 4, 4), lambda r: r, 0.1)
    sizes, locate = [], Domain.locate
    monkeypatch.setattr(initial, "_COMPARED", 200)
    monkeypatch.setattr(Domain, "locate", lambda self, x: sizes.append(len(x)) or locate(self, x))
    found, exact = (initial.sample(given, solver.galerkin) for given in (function, bowl))
    assert max(sizes) * WORLD.size <= 200
    for values, expected in zip(found, exact, strict=True):
        np.testing.assert_allclose(values, expected)
