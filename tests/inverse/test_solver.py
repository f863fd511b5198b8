"""The inverse module on a made-up smoothing operator: no mesh, and no density."""

import numpy as np
import pytest

import meanfield_fem as mf
from meanfield_fem.core.equations import Unknown
from meanfield_fem.core.exploration import Exploration
from meanfield_fem.inverse import RKHS, GaussianProcess, Prior, Tikhonov, solve

R = np.linspace(0, 4, 401)
RHO = Exploration(R, np.exp(-(R**2) / 4))
BASIS = mf.BSplines(4, 24)
BLUR = np.exp(-((np.linspace(0, 4, 200)[:, None] - R) ** 2) / 0.1) * RHO(R) / 100


def truth(r):
    return np.sin(2 * r) * np.exp(-r / 2)


def observed(noise, seed=0, basis=BASIS, offset=None):
    J = BLUR @ basis(R)
    y = BLUR @ truth(R) + noise * np.random.default_rng(seed).normal(size=200)
    scalars = ()
    if offset is not None:
        signs = (-1.0) ** np.arange(200)
        J, y, scalars = np.column_stack([J, signs]), y + offset * signs, ("offset",)
    A = J.T @ J / 200
    unknowns = (Unknown(basis, RHO),)
    return mf.NormalEquations(A, y @ J / 200, unknowns, noise**2 * A / 200, 200, True, scalars)


def test_a_given_strength_solves_the_penalised_equations():
    e = observed(1e-3)
    slopes = np.gradient(BASIS(fine := np.linspace(0, 4, 40001)), fine, axis=0)
    penalties = {
        Tikhonov("l2", 1e-6): np.eye(24),
        Tikhonov("rho", 1e-6): e.B,
        Tikhonov("derivative", 1e-6): slopes.T @ slopes * 1e-4,
        RKHS(1e-6): e.B @ np.linalg.solve(e.A, e.B),
    }
    for regularizer, penalty in penalties.items():
        direct = np.linalg.solve(e.A + 1e-6 * penalty, e.b)
        assert solve(e, regularizer).coefficients == pytest.approx(direct, abs=2e-3)


@pytest.mark.parametrize("kind", [Tikhonov, RKHS, GaussianProcess])
def test_the_error_falls_with_the_noise(kind):
    errors = [RHO.error(solve(observed(noise), kind()).kernel, truth) for noise in (1e-2, 1e-5)]
    assert errors[1] < min(errors[0] / 3, 0.05)


def test_the_l_curve_finds_a_useful_strength():
    e = observed(1e-3, basis=mf.BSplines(4, 40))
    errors = [RHO.error(solve(e, Tikhonov("l2", rule)).kernel, truth) for rule in ("lcurve", 0)]
    assert errors[0] < min(0.3, errors[1] / 10)


def test_the_band_covers_the_truth_at_its_level():
    covered = []
    for seed in range(20):
        lower, upper = solve(observed(2e-3, seed)).band(R)
        covered.append(np.average((lower <= truth(R)) & (truth(R) <= upper), weights=RHO(R)))
    assert 0.9 < np.mean(covered) < 0.995


def test_a_scalar_is_estimated_beside_the_kernel():
    estimate = solve(observed(1e-3, offset=0.3))
    assert estimate.standard_errors["offset"] == pytest.approx(1e-3 / 200**0.5, rel=0.05)
    assert estimate.scalars["offset"] == pytest.approx(0.3, abs=3e-4)


def test_the_rkhs_estimate_does_not_depend_on_how_the_basis_is_scaled():
    scaled = mf.Functions([lambda r, k=k: 10.0**k * np.cos(k * r) for k in range(8)], 4)
    plain = mf.Functions([lambda r, k=k: np.cos(k * r) for k in range(8)], 4)
    first, second = (solve(observed(1e-3, basis=b), RKHS()).kernel(R) for b in (scaled, plain))
    assert first == pytest.approx(second, abs=1e-6)


def test_the_potential_is_the_integral_of_the_kernel():
    estimate = solve(observed(1e-4), GaussianProcess([Prior(1.0)]))
    slope = np.gradient(estimate.potential(R), R, edge_order=2)
    assert slope == pytest.approx(estimate.kernel(R), abs=2e-3)
    assert estimate.potential(9.0) == 0


def test_the_coercivity_constant_falls_as_the_basis_grows():
    coarse, fine = (solve(observed(1e-3, basis=mf.BSplines(4, n))) for n in (6, 24))
    assert coarse.coercivity > 100 * fine.coercivity >= 0
    assert coarse.spectrum[0] == pytest.approx(fine.spectrum[0], rel=0.01)


def test_a_wrong_choice_lists_the_valid_ones():
    with pytest.raises(mf.InputError, match="'evidence', 'lcurve'"):
        RKHS("gcv")
