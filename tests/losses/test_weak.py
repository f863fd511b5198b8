"""The weak and strong losses, and the weak residual, against closed forms and other solvers."""

import numpy as np
import pytest
from cases import CASES, distances, relative_error, solve_on_line
from dolfinx import fem
from dolfinx import mesh as meshes
from mpi4py import MPI
from scipy import stats

import meanfield_fem as mf
from meanfield_fem.losses import probabilistic, strong, weak
from meanfield_fem.losses.snapshots import Series

A, NU = 0.7, 0.2
LINEAR = mf.Functions([lambda r: r], reach=20)
MORSE = CASES["morse"]
X, T = np.linspace(-10, 10, 201), np.linspace(0, 1, 21)
both = pytest.mark.parametrize("loss", [weak, strong])


def gaussians(points, times):
    """For φ = A r, Gaussians stay Gaussian."""
    variances = NU / A + (0.8 - NU / A) * np.exp(-2 * A * times)
    return np.array([stats.norm.pdf(points, 0.3, v**0.5).prod(axis=0) for v in variances])


def noisy(u, level, seed=0):
    return u + level * np.sqrt(np.mean(u**2)) * np.random.default_rng(seed).normal(size=u.shape)


def on_line(u):
    return Series(mf.GridDensity(u, [X], T))


def judge(u, factor=1.0):
    return weak.residual(on_line(u), lambda r: factor * MORSE.kernel(r), np.arange(21.0), MORSE.nu)


@pytest.fixture(scope="module")
def morse():
    return solve_on_line(MORSE, X, T)


@both
@pytest.mark.mpi
@pytest.mark.parametrize(("dim", "size", "count"), [(1, 101, 300), (2, 41, 11), (3, 24, 7)])
def test_the_kernel_and_viscosity_of_gaussians_are_found_at_uneven_times(loss, dim, size, count):
    axes, times = [np.linspace(-4.5, 5, size)] * dim, np.linspace(0, 1, count) ** 1.3
    u = gaussians(np.array(np.meshgrid(*axes, indexing="ij")), times)
    equations = loss.assemble(Series(mf.GridDensity(u, axes, times)), LINEAR, None)
    assert equations.scalars == ("nu",)
    found = np.linalg.solve(equations.A, equations.b)
    assert found == pytest.approx([A, NU], rel=0.1 if dim == 3 else 0.01)


@both
@pytest.mark.mpi
def test_a_mesh_serves_as_well_as_a_grid(loss):
    mesh = meshes.create_rectangle(MPI.COMM_WORLD, [[-4, -4], [4.5, 4.5]], [14, 14])
    space, times = fem.functionspace(mesh, ("P", 3)), np.linspace(0, 1, 9)
    u = gaussians(space.tabulate_dof_coordinates().T[:2], times)
    series = Series(mf.MeshDensity(space, u, times))
    equations = loss.assemble(series, LINEAR, NU)
    assert equations.b[0] / equations.A[0, 0] == pytest.approx(A, rel=0.01)
    assert weak.residual(series, lambda r: A * r, np.array([0, 20.0]), NU).misfit < 0.01


@both
def test_a_small_periodic_wave_gives_the_kernel_that_sets_its_rate(loss):
    # Linearised about u = 1, φ = c sin r up to π damps cos x at the rate ν − π c.
    x = np.linspace(0, 2 * np.pi, 64, endpoint=False)
    u = 1 + 1e-4 * np.exp(-(NU - np.pi * A) * T)[:, None] * np.cos(x - 1)
    series = Series(mf.GridDensity(u, [x], T, periodic=True))
    equations = loss.assemble(series, mf.Functions([np.sin], np.pi), NU)
    assert equations.b[0] / equations.A[0, 0] == pytest.approx(A, rel=0.02)


@both
@pytest.mark.parametrize("cells", [False, True])
def test_a_steady_state_against_walls_gives_the_ratio_of_kernel_to_viscosity(loss, cells):
    x = (np.arange(60) + 0.5) / 30 - 1 if cells else np.linspace(-1, 1, 61)
    u = stats.truncnorm.pdf(x, -1 / (s := (NU / A) ** 0.5), 1 / s, scale=s)
    equations = loss.assemble(Series(mf.GridDensity(np.tile(u, (21, 1)), [x], T)), LINEAR, NU)
    assert equations.b[0] / equations.A[0, 0] == pytest.approx(A, rel=0.03)


@both
def test_noisy_snapshots_give_the_kernel_within_its_band(loss, morse):
    r, weights = distances(morse, [X])
    for seed in range(3):
        series = on_line(noisy(morse, 0.01, seed))
        estimate = mf.inverse.solve(loss.assemble(series, mf.BSplines(10, 40), MORSE.nu))
        lower, upper = estimate.band(r)
        assert relative_error(estimate.kernel, MORSE.kernel, r, weights) < 0.1
        assert weights @ ((lower <= MORSE.kernel(r)) & (MORSE.kernel(r) <= upper)) > 0.85


def test_the_weak_covariance_predicts_the_scatter_over_draws_of_the_noise(morse):
    basis = mf.Functions([MORSE.kernel], 12)
    scores = []
    for seed in range(16):
        equations = weak.assemble(on_line(noisy(morse, 0.01, seed)), basis, MORSE.nu)
        scores.append((equations.b[0] - equations.A[0, 0]) / np.sqrt(equations.covariance[0, 0]))
    assert 0.5 < np.sqrt(np.mean(np.square(scores))) < 2


@pytest.mark.mpi
def test_the_true_kernel_leaves_what_the_noise_explains(morse):
    assert judge(morse).misfit < 1e-4
    found = judge(noisy(morse, 0.02))
    assert found.noise_level == pytest.approx(0.02, rel=0.15)
    assert found.misfit == pytest.approx(found.noise, rel=0.5)


def test_wrong_kernels_and_wrong_data_leave_far_more(morse):
    u = noisy(morse, 0.01)
    for found in (
        judge(u, 1.3),
        judge(np.random.default_rng(0).permutation(u)),
        judge(u * np.exp(0.3 * T)[:, None]),
        judge(u * np.exp(-0.3 * T)[:, None]),
        judge(u * (np.arange(21) != 9)[:, None]),
    ):
        assert found.misfit > max(0.15, 5 * found.noise)


@pytest.mark.parametrize("loss", [weak, strong, probabilistic])
def test_pure_noise_gives_equations_and_is_told_by_its_level(loss):
    for seed in range(3):
        series = on_line(np.random.default_rng(seed).normal(size=(21, 201)))
        equations = loss.assemble(series, mf.BSplines(8, 12), None)
        assert np.isfinite(equations.A).all()
        assert np.isfinite(equations.b).all()
        assert weak.residual(series, np.zeros_like, np.array([0, 8.0]), NU).noise_level > 0.8


@both
@pytest.mark.parametrize("count", [2, 3])
def test_the_fewest_snapshots_will_do(loss, count):
    times = np.linspace(0, 0.1, count)
    equations = loss.assemble(
        Series(mf.GridDensity(gaussians(X[None], times), [X], times)), LINEAR, NU
    )
    assert equations.b[0] / equations.A[0, 0] == pytest.approx(A, rel=0.03)


@both
def test_a_negative_density_is_refused(loss, morse):
    with pytest.raises(mf.InputError, match="positive mass"):
        loss.assemble(on_line(-morse), LINEAR, NU)
