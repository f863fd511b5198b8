"""Fronts and peaks that the mesh does not resolve, and blow-up."""

import numpy as np
import pytest
from cases import CASES
from scipy import integrate

import meanfield_fem as mf


def assert_positive_and_conserved(density, points):
    u = density.evaluate(points, outside=0)
    assert (u.min(axis=1) >= -1e-6 * u.max(axis=1)).all()
    assert np.ptp(density.mass()) < 1e-12 * density.mass()[0]
    return u


def variation(u):
    """Total variation over twice the peak, which is 1 for a single hump."""
    return np.abs(np.diff(u)).sum(axis=-1) / (2 * u.max(axis=-1))


@pytest.mark.mpi
@pytest.mark.parametrize("degree", [1, 2, 4])
def test_a_block_contracts_without_ripples(box, degree):
    # With φ = r/6 and a mass of 6, the block's width shrinks as exp(−t).
    solver = mf.ForwardSolver(box("interval", 100, 5), lambda r: r / 6, 0, degree)
    density = solver.solve(lambda x: 1.0 * (np.abs(x[0] - 0.13) < 3), np.linspace(0, 1, 6))
    x = np.linspace(-5, 5, 4001)
    u, exact = assert_positive_and_conserved(density, x), np.e * (np.abs(x - 0.13) < 3 / np.e)
    assert variation(u).max() < 1.01
    assert np.abs(u[-1] - exact).sum() < 0.2 / degree * exact.sum()


def test_the_plain_scheme_does_ripple_on_that_block(box):
    solver = mf.ForwardSolver(
        box("interval", 100, 5), lambda r: r / 6, 0, rtol=1e-3, positive=False
    )
    u = solver.solve(lambda x: 1.0 * (np.abs(x[0] - 0.13) < 3), [0, 1]).u[-1]
    assert u.min() < -0.01 * u.max()


def test_a_collapse_that_takes_for_ever_is_no_blow_up(box, gaussian):
    density = mf.ForwardSolver(box("interval", 50, 5), lambda r: r, 0).solve(gaussian(1, 1), [0, 8])
    x = np.linspace(-5, 5, 2001)
    u = assert_positive_and_conserved(density, x)[-1]
    assert variation(u) < 1.01 and u[np.abs(x) < 0.4].sum() > 0.99 * u.sum()


def test_the_repulsion_case_is_positive_and_converges(box):
    case, x = CASES["repulsion"], np.linspace(-10, 10, 4001)
    coarse, fine = (
        mf.ForwardSolver(box("interval", n, 10), case.kernel, case.nu, p).solve(
            case.initial, np.linspace(0, 1, 11)
        )
        for n, p in ((150, 2), (300, 4))
    )
    u = assert_positive_and_conserved(coarse, x)
    assert np.abs(u - fine.evaluate(x)).sum() < 5e-3 * u.sum()
    assert (np.diff(coarse.free_energy()) < 0).all()


def test_a_density_that_touches_zero_keeps_its_accuracy(box):
    solver = mf.ForwardSolver(box("interval", 31, np.pi), lambda r: 0, 1.0, 2)
    x = np.linspace(-np.pi, np.pi, 999)
    u = assert_positive_and_conserved(solver.solve(lambda x: 1 - np.cos(x[0]), [0, 0.1]), x)
    assert np.abs(u - 1 + np.exp([[0], [-0.1]]) * np.cos(x)).max() < 1e-4


@pytest.mark.mpi
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    "name", ["annulus", "box", "cylinder_stokes", "quadratic_quad", "quadratic_tri", "square"]
)
def test_general_meshes_stay_positive_without_diffusion(data_dir, name, sign):
    mesh = mf.read_mesh(data_dir / f"gmsh_meshes/{name}.msh")
    nodes = np.vstack(mesh.comm.allgather(mesh.geometry.x))[:, : mesh.topology.dim]
    size, centre = np.ptp(nodes, axis=0).max(), nodes.mean(axis=0)

    def initial(x):
        return 30 * (np.linalg.norm(x[: len(centre)].T - centre, axis=1) < 0.3 * size) / size**2

    density = mf.ForwardSolver(mesh, lambda r: sign * r, 0).solve(initial, [0, 0.05, 0.15])
    points = np.random.default_rng(0).uniform(nodes.min(0), nodes.max(0), (3000, len(centre)))
    assert_positive_and_conserved(density, np.vstack([nodes, points]))
    assert np.isfinite(density.evaluate(nodes)).all()


def keller_segel(r):
    return 1 / (2 * np.pi * r)


def test_subcritical_keller_segel_obeys_the_virial_identity(box, gaussian):
    mass, x = 7 * np.pi, np.linspace(-4, 4, 161)
    solver = mf.ForwardSolver(box("quadrilateral", 16, 4), keller_segel, 1.0, 3, 1e-5)
    density = solver.solve(gaussian(2, 0.25, mass), [0, 0.1])
    points = np.stack(np.meshgrid(x, x), axis=-1)
    u = density.evaluate(points.reshape(-1, 2)).reshape(2, 161, 161)
    moments = integrate.simpson(integrate.simpson(u * (points**2).sum(axis=-1), x), x)
    assert np.diff(moments) / 0.1 == pytest.approx(4 * mass - mass**2 / (2 * np.pi), rel=2e-3)


@pytest.mark.mpi
def test_supercritical_keller_segel_is_reported_with_its_snapshots(box, gaussian):
    solver = mf.ForwardSolver(box("triangle", 20, 2.5), keller_segel, 1.0, rtol=1e-4)
    with pytest.raises(mf.SolverError, match=r"t = 0\.\d+: the density blows up") as failure:
        solver.solve(gaussian(2, 0.25, 12 * np.pi), np.linspace(0, 1, 101))
    partial = failure.value.partial
    assert 0.05 < partial.times[-1] < 0.25  # by 0.25 the second moment would be negative
    assert partial.mass() == pytest.approx(12 * np.pi, rel=1e-4)


def test_a_pointy_potential_blows_up_only_without_diffusion(box, gaussian):
    # −∫u obeys Burgers' equation, whose shock forms at t = 1/(2 max u) = 0.63.
    mesh, times = box("interval", 200, 3), np.linspace(0, 2, 201)
    with pytest.raises(mf.SolverError, match="blows up") as failure:
        mf.ForwardSolver(mesh, lambda r: 1, 0).solve(gaussian(1, 0.25), times)
    assert failure.value.partial.times[-1] == pytest.approx(0.63, abs=0.12)
    assert mf.ForwardSolver(mesh, lambda r: 1, 0.01).solve(gaussian(1, 0.25), times).u.max() > 5


def test_a_supercritical_spike_is_reported_even_if_it_starts_below_the_mesh(box, gaussian):
    solver = mf.ForwardSolver(box("triangle", 16, 1), keller_segel, 1.0, 1, 1e-4)
    with pytest.raises(mf.SolverError, match="blows up"):
        solver.solve(gaussian(2, 0.002, 16 * np.pi), [0, 1])


@pytest.mark.mpi
@pytest.mark.parametrize("degree", [1, 2, 4, 6])
def test_mass_piles_against_a_wall_without_disturbing_the_interior(box, degree):
    # With φ = −r and unit mass, a level density falls as exp(−t) until it meets the wall.
    solver = mf.ForwardSolver(box("interval", 40, 1), lambda r: -r, 0, degree)
    x = np.linspace(0, 1, 2001)
    u = assert_positive_and_conserved(solver.solve(lambda x: 0.5, [0, 1]), x)[-1]
    assert u[x < 0.5] == pytest.approx(0.5 / np.e, rel=2e-3)
    assert np.abs(np.diff(u)).sum() < 1.03 * np.ptp(u)
