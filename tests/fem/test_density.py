"""Densities on meshes: values, integrals, the operator on blocks, and what a loss is offered."""

import numpy as np
import pytest
from dolfinx import fem
from scipy import special

import meanfield_fem as mf
from meanfield_fem.convolution.lattice import Convolution
from meanfield_fem.convolution.scattered import faded
from meanfield_fem.fem.domain import Domain
from meanfield_fem.fem.galerkin import Galerkin
from meanfield_fem.fem.sampling import MeshSampling
from meanfield_fem.parallel import total

pytestmark = pytest.mark.mpi


def interpolated(mesh, degree, f, **options):
    function = fem.Function(fem.functionspace(mesh, ("Lagrange", degree)))
    function.interpolate(f)
    return mf.MeshDensity(function.function_space, function.x.array[None], [0.0], **options)


@pytest.mark.parametrize(
    "kind", ["interval", "triangle", "quadrilateral", "tetrahedron", "hexahedron"]
)
def test_a_cubic_is_evaluated_exactly_up_to_the_boundary(box, kind):
    density = interpolated(box(kind, 3, 1), 3, lambda x: 1 + x.sum(axis=0) ** 3)
    x = np.random.default_rng(0).uniform(-1.3, 1.3, (200, density.dim)).clip(-1, 1)
    assert density.evaluate(x)[0] == pytest.approx(1 + x.sum(axis=1) ** 3, abs=1e-10)
    assert density.mass() == pytest.approx([2**density.dim])
    assert np.isnan(density.evaluate(np.full((1, density.dim), 1.2))).all()
    assert density.evaluate(np.full((1, density.dim), 9), outside=0) == 0
    assert (density.function(0).x.array == density.u[0]).all()


@pytest.mark.parametrize("name", ["quadratic_tri", "quadratic_quad"])
def test_curved_cells_reach_the_circle(data_dir, name):
    density = interpolated(
        mf.read_mesh(data_dir / f"gmsh_meshes/{name}.msh"), 2, lambda x: 1 + x[0]
    )
    x = np.column_stack([np.cos(np.arange(100)), np.sin(np.arange(100))]) / 2
    assert density.evaluate(x)[0] == pytest.approx(1 + x[:, 0], abs=1e-4)
    assert density.mass() == pytest.approx([np.pi / 4], rel=1e-4)


@pytest.mark.parametrize(
    ("kernel", "pairs"),
    [(lambda r: r, 0.25), (lambda r: 1 / r, (np.log(4 * 0.25) - np.euler_gamma) / 4)],
)
def test_the_free_energy_of_a_gaussian_has_its_closed_form(box, gaussian, kernel, pairs):
    density = interpolated(box("quadrilateral", 16, 3), 4, gaussian(2, 0.25), nu=0.3)
    entropy = -np.log(2 * np.pi * np.e * 0.25)
    assert density.free_energy(kernel) == pytest.approx([0.3 * entropy + pairs], abs=1e-5)
    with pytest.raises(mf.InputError, match="kernel"):
        density.free_energy()


def test_wrong_shapes_are_named(box):
    density = interpolated(box("triangle", 2, 1), 1, lambda x: x[0])
    with pytest.raises(mf.InputError, match="ghosts"):
        mf.MeshDensity(density.space, density.u, [0, 1])
    with pytest.raises(mf.InputError, match=r"shape \(n, 2\)"):
        density.evaluate(np.zeros((2, 5)))


@pytest.mark.parametrize(
    ("kernel", "bound"),
    [(lambda r: r, 1e-6), (lambda r: r * np.exp(-(r**2)), 1e-6), (lambda r: r**2, 1e-5)],
)
def test_the_convolution_matches_the_direct_sum_with_mass_in_the_corners(box, kernel, bound):
    galerkin = Galerkin(Domain(box("triangle", 12, 1)), 2, kernel)
    x, comm = galerkin.quadrature.points, galerkin.domain.comm
    u = np.exp(2 * (x**2).sum(axis=1) + x[:, 0])
    forces = galerkin.interaction.forces(u[None])[0].T[::7]
    offsets = x[::7, None] - np.vstack(comm.allgather(x))
    r = np.linalg.norm(offsets, axis=2).clip(1e-300)
    masses = np.concatenate(comm.allgather(u * galerkin.quadrature.weights))
    direct = np.einsum("nm,nmi->ni", kernel(r) / r * masses, offsets)
    assert np.abs(forces - direct).max() < bound * np.abs(direct).max()


@pytest.mark.parametrize(
    ("kind", "n", "bound"),
    [("interval", 30, 1e-7), ("triangle", 24, 1e-4), ("hexahedron", 12, 3e-3)],
)
def test_the_newtonian_force_is_that_of_the_enclosed_mass(box, gaussian, kind, n, bound):
    mesh = box(kind, n, 3)
    dim = mesh.topology.dim
    galerkin = Galerkin(Domain(mesh), 2, lambda r: r ** (1.0 - dim))
    x = galerkin.quadrature.points.T
    r = np.linalg.norm(x, axis=0)
    exact = special.gammainc(dim / 2, 2 * r**2) * x / r**dim
    forces = galerkin.interaction.forces(gaussian(dim, 0.25)(x)[None])[0]
    assert np.linalg.norm(forces - exact) < bound * np.linalg.norm(exact)


def test_the_drift_acts_on_blocks_and_conserves_mass(box):
    galerkin = Galerkin(Domain(box("quadrilateral", 5, 1), (True, False)), 3, np.cos)
    block = np.random.default_rng(0).uniform(size=(galerkin.unknowns.size, 5))
    drift = galerkin.drift(galerkin.values(block))
    assert drift[:, 3:4] == pytest.approx(galerkin.drift(galerkin.values(block[:, 3:4])))
    assert np.abs(total(drift.sum(axis=0), galerkin.domain.comm)).max() < 1e-13


def test_a_sampling_gives_values_gradients_and_forces(box):
    density = interpolated(box("triangle", 16, 1), 2, lambda x: 1 + x[0] + x[1] ** 2)
    sampling = MeshSampling(density)
    u, (x, y) = sampling.snapshots(0, 1), sampling.points.T
    assert sampling.values(u)[0] == pytest.approx(1 + x + y**2)
    assert sampling.gradients(u)[0] == pytest.approx(np.array([np.ones_like(x), 2 * y]))
    kernel, end = faded(lambda r: r, sampling.diameter, sampling.lattice)
    convolution = Convolution(sampling.lattice, kernel, np.linspace(0, end, 50))
    forces = sampling.gather(convolution.forces(sampling.spread(u))[0, 0])
    exact = np.array([16 * x - 4, 16 * y]) / 3
    assert np.abs(forces - exact).max() < 1e-3 * np.abs(exact).max()
