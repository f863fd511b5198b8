from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from cases import CASES, Case, solve_on_line
from scipy import io

import meanfield_fem as mf
from meanfield_fem.core.equations import NormalEquations, Unknown
from meanfield_fem.core.exploration import Exploration
from meanfield_fem.core.quadrature import gauss
from meanfield_fem.inverse import jumps, sharpen, solve
from meanfield_fem.losses.knots import graded_splines

R, W = gauss(np.linspace(0, 6, 1201), 3)
RHO = Exploration(R, np.exp(-R / 3))
SPLINES = mf.BSplines(6.0, 60)


def blurred(kernel, noise, seed=0, blur=0.1):
    """Return `assemble` for noisy samples of a Gaussian blur of the kernel."""
    x = np.linspace(0, 6, 240)
    operator = np.exp(-(((x[:, None] - R) / blur) ** 2) / 2) * W
    y = operator @ kernel(R)
    sigma = noise * np.sqrt(np.mean(y**2))
    y = y + sigma * np.random.default_rng(seed).normal(size=x.size)

    def assemble(basis):
        r, w = gauss(np.union1d(basis.breaks, x), 4)
        J = (np.exp(-(((x[:, None] - r) / blur) ** 2) / 2) * w) @ basis(r)
        unknowns = (Unknown(basis, RHO),)
        return NormalEquations(J.T @ J, J.T @ y, unknowns, sigma**2 * J.T @ J, calibrated=True)

    return assemble


def sharpened(assemble, basis=SPLINES):
    equations = assemble(basis)
    return sharpen(assemble, equations, solve(equations), solve)


def refuse(basis):
    raise AssertionError("assemble was called")


def top_hat(r):
    return 1.0 * (r > 1.235) * (r < 3.41)


@pytest.mark.parametrize(
    ("kernel", "places"),
    [
        (top_hat, [1.235, 3.41]),
        (lambda r: r * (r < 2.07), [2.07]),
        (lambda r: np.sin(r) + 0.3 * (r < 4.265), [4.265]),
        (lambda r: np.select([r < 1.5, r < 3, r < 4.5], [-r, 1 + np.cos(r), 2.0]), [1.5, 3, 4.5]),
    ],
)
def test_jumps_are_located_and_the_error_falls(kernel, places):
    assemble = blurred(kernel, 0.002)
    equations, estimate = sharpened(assemble)
    assert jumps.positions(equations.basis) == pytest.approx(places, abs=0.01)
    smooth = solve(assemble(SPLINES))
    assert RHO.error(estimate.kernel, kernel) < RHO.error(smooth.kernel, kernel) / 2


@pytest.mark.parametrize("noise", [1e-4, 1e-2, 1e-1])
@pytest.mark.parametrize(
    "kernel",
    [CASES["morse"].kernel, lambda r: np.minimum(r, 1.5), lambda r: (2 - 2 * abs(r - 1)).clip(0)],
)
def test_continuous_kernels_come_back_without_an_assembly(kernel, noise):
    equations = blurred(kernel, noise)(SPLINES)
    estimate = solve(equations)
    result = sharpen(refuse, equations, estimate, solve)
    assert result[0] is equations
    assert result[1] is estimate


def test_the_band_covers_the_gap_between_the_true_and_the_fitted_jump():
    covered = []
    for seed in range(8):
        equations, estimate = sharpened(blurred(top_hat, 0.05, seed))
        gaps = (jumps.positions(equations.basis) + np.array([1.235, 3.41])) / 2
        lower, upper = estimate.band(gaps)
        covered += list((lower <= top_hat(gaps)) & (top_hat(gaps) <= upper))
        assert estimate.kernel.deviation(2.3) < 0.05
    assert np.mean(covered) > 0.85


def test_a_plain_solve_keeps_the_jumps_of_its_basis():
    basis = jumps.with_jumps(SPLINES, np.array([1.235, 3.41]), np.full(2, 0.01))
    estimate = solve(blurred(top_hat, 0.01)(basis))
    assert jumps.heights(basis) @ estimate.coefficients == pytest.approx([-1, 1], abs=0.02)


def test_the_cut_off_of_a_steep_kernel_is_found_from_forces():
    def lennard_jones(r):
        return 24 * (r**-7 - 2 * r**-13) * (r < 2.5)

    rng = np.random.default_rng(0)
    r = 3.2 * rng.uniform(0.03, 1, (3000, 8)) ** (1 / 3)
    signs = rng.uniform(-1, 1, r.shape)
    y = np.sum(signs * lennard_jones(r), axis=1) + 1e-3 * rng.normal(size=len(r))
    seen = np.linspace(r.min(), 3.2, 200)
    rho = Exploration(seen, seen**2)

    def assemble(basis):
        J = np.einsum("np,npi->ni", signs, basis(r))
        return NormalEquations(J.T @ J, J.T @ y, (Unknown(basis, rho),), J.T @ J)

    equations, _ = sharpened(assemble, mf.BSplines.logarithmic(r.min(), 3.2, 60))
    assert jumps.positions(equations.basis) == pytest.approx([2.5], abs=0.002)


def test_round_off_in_the_equations_does_not_move_the_jumps():
    exact = blurred(top_hat, 0.002)

    def rounded(basis):
        equations = exact(basis)
        errors = 1e-14 * np.random.default_rng(1).normal(size=basis.size)
        return replace(equations, b=equations.b * (1 + errors))

    first, second = sharpened(exact)[1], sharpened(rounded)[1]
    assert first.kernel(R) == pytest.approx(second.kernel(R), abs=1e-6)


@cache
def line_data():
    # The jump lies midway between the solver's points, where sampling the kernel is second order.
    case = Case(lambda r: 1.5 * r * (r < 2.005), 0.1, [(-1.5, 0.6), (1, 0.8)])
    x, t = np.linspace(-8, 8, 201), np.linspace(0, 1, 41)
    return case, mf.GridDensity(solve_on_line(case, x, t, 8), [x], t)


@pytest.mark.mpi
@pytest.mark.parametrize("nu", [0.1, None])
def test_a_jump_is_found_from_densities(nu):
    case, data = line_data()
    basis = graded_splines(mf.exploration(data), 0.08)
    equations, estimate = sharpened(lambda basis: mf.assemble(data, basis, nu), basis)
    assert jumps.positions(equations.basis) == pytest.approx([2.005], abs=0.003)
    assert equations.exploration.error(estimate.kernel, case.kernel) < 0.05


def test_lang_and_lus_opinion_kernel_is_sharp(data_dir):
    file = io.loadmat(data_dir / "langlu" / "langlu_opinion.mat")
    data = mf.GridDensity(file["U"].T, [file["x"].ravel()], file["t"].ravel())
    basis = graded_splines(mf.exploration(data), 20 / 300)
    equations, estimate = sharpened(lambda basis: mf.assemble(data, basis, 0.1), basis)
    assert jumps.positions(equations.basis) == pytest.approx([3, 4], abs=0.002)
    assert equations.exploration.error(estimate.kernel, CASES["opinion"].kernel) < 0.05
