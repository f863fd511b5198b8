"""Parametric kernels, on a made-up smoothing operator and on another solver's densities."""

from dataclasses import replace

import numpy as np
import pytest
from cases import CASES, solve_on_line

import meanfield_fem as mf
from meanfield_fem.core.equations import Unknown
from meanfield_fem.core.exploration import Exploration
from meanfield_fem.inverse import solve

R = np.linspace(0, 4, 1601)
RHO = Exploration(R, np.exp(-(R**2) / 4))
BASIS = mf.BSplines(4, 24)
BLUR = np.exp(-((np.linspace(0, 4, 200)[:, None] - R) ** 2) / 0.1) * RHO(R) / 400
SIGNS = (-1.0) ** np.arange(200)


def bump(r, a=2.0, length=1.3):
    return a * r * np.exp(-((r / length) ** 2))


BUMP = mf.Parametric(bump, {"a": 1, "length": 2})


def observed(noise, seed=0, truth=bump, offset=None, second=None):
    """Equations for `truth`, and perhaps 0.3 of a column `offset`, or a `second` function."""
    J, y = BLUR @ BASIS(R), BLUR @ truth(R) + noise * np.random.default_rng(seed).normal(size=200)
    unknowns, scalars = (Unknown(BASIS, RHO),), ()
    if second is not None:
        J, y = np.hstack([J, (1 + SIGNS[:, None]) * J]), y + (1 + SIGNS) * (BLUR @ second(R))
        unknowns += (Unknown(BASIS, RHO, "second"),)
    if offset is not None:
        J, y, scalars = np.column_stack([J, offset]), y + 0.3 * offset, ("offset",)
    A = J.T @ J / 200
    return mf.NormalEquations(A, y @ J / 200, unknowns, noise**2 * A / 200, 200, True, scalars)


def test_errors_match_the_scatter_and_the_band_covers():
    scores, covered = [], []
    for seed in range(80):
        e = solve(observed(2e-3, seed, offset=np.ones(200)), BUMP)
        values, errors = e.scalars | e.parameters, e.standard_errors | e.parameter_errors
        truth = {"a": 2, "length": 1.3, "offset": 0.3}
        scores.append([(values[k] - v) / errors[k] for k, v in truth.items()])
        lower, upper = e.band(R)
        covered.append(np.average((lower <= bump(R)) & (bump(R) <= upper), weights=RHO(R)))
    assert np.sqrt(np.mean(np.square(scores), axis=0)) == pytest.approx(1, abs=0.22)
    assert 0.9 < np.mean(covered) < 0.99


def test_coefficients_keep_the_order_of_the_equations():
    e = observed(1e-4, offset=SIGNS)
    assert e.A @ solve(e, BUMP).coefficients == pytest.approx(e.b, abs=1e-4)


def test_uncalibrated_errors_come_from_the_residual():
    e = observed(1e-3)
    known = solve(e, BUMP).parameter_errors["a"]
    found = solve(replace(e, calibrated=False, covariance=1e9 * e.covariance), BUMP)
    assert known < found.parameter_errors["a"] < 5 * known


def test_a_wrong_form_widens_the_errors():
    wrong = mf.Parametric(lambda r, a: a * r, [1])
    errors = [solve(observed(s), wrong).parameter_errors["theta0"] for s in (1e-3, 1e-6)]
    assert errors[1] == pytest.approx(errors[0], rel=0.1)


@pytest.mark.parametrize(
    "amplitude", [lambda a, b: a * b, lambda a, b: np.exp(a + b**3), lambda a, b: a + b]
)
def test_redundant_parameters_are_undetermined_but_the_kernel_is_not(amplitude):
    form = mf.Parametric(lambda r, a, b, c: bump(r, amplitude(a, b), c), [1, 0.5, 1])
    estimate, plain = solve(observed(1e-3), form), solve(observed(1e-3), BUMP)
    expected = [np.inf, np.inf, plain.parameter_errors["length"]]
    assert [*estimate.parameter_errors.values()] == pytest.approx(expected, rel=1e-3)
    assert estimate.kernel.uncertainty == pytest.approx(plain.kernel.uncertainty, rel=0.01)


def test_an_idle_parameter_is_undetermined():
    form = mf.Parametric(lambda r, a, idle: bump(r, a), {"a": 1, "idle": 0})
    assert solve(observed(1e-3), form).parameter_errors["idle"] == np.inf


def test_a_parameter_that_a_scalar_mimics_is_undetermined():
    form = mf.Parametric(lambda r, a: a * r, {"a": 1})
    estimate = solve(observed(1e-3, truth=lambda r: r, offset=BLUR @ R), form)
    assert min(estimate.parameter_errors["a"], estimate.standard_errors["offset"]) > 100
    assert not estimate.identifiable(R[1:]).any()  # the form itself fixes φ(0)


def test_the_place_of_a_jump_is_found():
    form = mf.Parametric(lambda r, a, cut: a * (r < cut), {"a": 1, "cut": 1.2})
    estimate = solve(observed(2e-3, truth=lambda r: 2.0 * (r < 1.701)), form)
    assert estimate.parameters == pytest.approx({"a": 2, "cut": 1.701}, abs=0.01)
    assert estimate.parameter_errors["cut"] < 0.01


def test_the_function_is_called_only_within_the_bounds():
    def guarded(r, a, length):
        assert 0 <= a <= 1.5
        return bump(r, a, length)

    form = mf.Parametric(guarded, {"a": 0.5, "length": 1}, {"a": (0, 1.5), "length": (0, None)})
    assert solve(observed(1e-3), form).parameters["a"] == pytest.approx(1.5)


@pytest.mark.parametrize("calibrated", [True, False])
def test_a_second_function_stays_free(calibrated):
    estimate = solve(replace(observed(1e-3, second=np.cos), calibrated=calibrated), BUMP)
    assert abs(estimate.parameters["a"] - 2) < 3 * estimate.parameter_errors["a"] < 0.1
    assert RHO.error(estimate.curves[1], np.cos) < 0.03


@pytest.mark.parametrize("nu", [0.2, None])
def test_a_morse_kernel_is_learned_and_saved(nu, tmp_path):
    def morse(r, a, far, b, near):
        return bump(r, a, far) - bump(r, b, near)

    x, t = np.linspace(-10, 10, 201), np.linspace(0, 1, 101)
    data = mf.GridDensity(solve_on_line(CASES["morse"], x, t), axes=[x], times=t)
    form = mf.Parametric(morse, {"a": 1, "far": 2, "b": 2, "near": 0.7})
    mf.learn(data, nu, "probabilistic", regularizer=form).save(tmp_path / "fit.h5")
    fit = mf.load(tmp_path / "fit.h5")
    truth = {"a": 2, "far": 8**0.5, "b": 4, "near": 1}
    assert fit.estimate.parameters == pytest.approx(truth, rel=2e-3)
    assert fit.nu == pytest.approx(0.2, rel=2e-3)
    for name, error in fit.estimate.parameter_errors.items():
        assert abs(fit.estimate.parameters[name] - truth[name]) < 3 * error


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((2, [1]), "must be a function"),
        ((bump, {}), "one number for each"),
        ((bump, {"a": np.nan}), "finite"),
        ((bump, {"width": 1}), "width"),
        ((bump, {"a": 1}, {"b": (0, 1)}), "Choose one of"),
        ((bump, {"a": 3}, {"a": (0, 1)}), "start between"),
        ((bump, [1, 1], (0, 5)), "pair"),
        ((lambda r, offset: r, {"offset": 1}), "Rename"),
        ((lambda r, a: np.log(r - a), [1]), "finite"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(mf.InputError, match=message):
        solve(observed(1e-3, offset=SIGNS), mf.Parametric(*arguments))
