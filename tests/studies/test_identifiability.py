"""Identifiability, the choice of the next experiment, and prediction."""

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from cases import CASES, Case, distances, relative_error, solve_on_line

import meanfield_fem as mf

MORSE = CASES["morse"]
X, TIMES = np.linspace(-10, 10, 161), np.linspace(0, 1, 41)


@pytest.fixture(scope="module")
def density():
    return mf.GridDensity(solve_on_line(MORSE, X, TIMES), [X], TIMES, nu=MORSE.nu)


@pytest.fixture(scope="module")
def study(density):
    return mf.studies.identifiability(density)


def with_spring(fit, stiffness):
    """Return the fit with φ = stiffness × r in place of its own kernel."""
    line = {"basis": mf.BSplines(40.0, 2, 1), "coefficients": np.array([0, 40.0 * stiffness])}
    curve = replace(fit.estimate.kernel, **line)
    return replace(fit, estimate=replace(fit.estimate, curves=(curve,)))


def test_a_kernel_30_percent_off_in_an_unidentifiable_direction_gives_the_same_density(
    density, study
):
    r, weights = distances(density.u, [X])
    changes = []
    for direction in study.unidentifiable(), lambda r: study.subspace()(r)[..., 0]:
        step = 0.3 * np.sqrt(weights @ MORSE.kernel(r) ** 2 / (weights @ direction(r) ** 2))
        twin = replace(MORSE, kernel=lambda r, f=direction, s=step: MORSE.kernel(r) + s * f(r))
        assert relative_error(twin.kernel, MORSE.kernel, r, weights) == pytest.approx(0.3)
        change = np.linalg.norm(solve_on_line(twin, X, TIMES) - density.u, axis=1)
        changes.append(np.max(change / np.linalg.norm(density.u, axis=1)))
    assert changes[0] < 1e-3
    assert changes[1] > 0.02


def test_an_error_splits_into_its_parts_inside_and_outside(study):
    seen, blind = study.subspace(), study.unidentifiable()
    split = study.split(
        lambda r: seen(r)[:, 0] + 0.3 * seen(r)[:, 2] + 0.4 * blind(r), lambda r: seen(r)[:, 0]
    )
    assert split == pytest.approx((0.3, 0.4), abs=1e-4)
    inside, outside = study.split(study.estimate.kernel, MORSE.kernel)
    assert inside < outside < 0.1


@pytest.mark.mpi
def test_a_gaussian_has_the_coercivity_one_half_on_springs():
    # With φ = r, K∗u = x, and E x² is half of E |X − X′|².
    u = solve_on_line(Case(lambda r: r, 0.2, [(0, 1)]), X, TIMES, refine=1)
    springs = mf.Functions([lambda r: r], 20.0)
    found = mf.studies.identifiability(mf.GridDensity(u, [X], TIMES), springs, 0.2)
    assert found.coercivity == pytest.approx(0.5, rel=1e-2)
    with pytest.raises(mf.InputError, match="richer basis"):
        found.unidentifiable()


def observe(width, seed):
    start = width * np.random.default_rng(seed).normal(size=(40, 8, 1))
    return mf.simulate(MORSE.kernel, start, TIMES, nu=0.02, seed=seed, step=0.025)


def test_the_suggested_experiment_lowers_the_error_more_than_a_repeat():
    basis, errors = mf.BSplines(12.0, 30), []
    for seed in range(0, 24, 3):
        first = observe(0.3, seed)
        fit = mf.learn(first, basis=basis)
        shape = np.random.default_rng(seed + 1).normal(size=(40, 8, 1))
        widths = {width: width * shape for width in (0.05, 0.3, 1.0, 3.0)}
        best = mf.studies.rank_experiments(fit, widths, TIMES, step=0.025).best
        fits = [mf.learn([first, observe(width, seed + 2)], basis=basis) for width in (best, 0.3)]
        errors.append([fit.exploration.error(each.kernel, MORSE.kernel) for each in fits])
    suggested, repeated = np.mean(errors, axis=0)
    assert suggested < repeated


def test_the_suggested_density_lowers_the_error_more_than_a_repeat():
    x, times, rng = np.linspace(-8, 8, 101), TIMES[::4], np.random.default_rng(0)
    shapes = [(0, 1)], [(0, 1.5)], [(-1.2, 0.4), (1.2, 0.4)]
    cases = [replace(MORSE, gaussians=shape) for shape in shapes]
    clean, errors = [solve_on_line(case, x, times) for case in cases], []

    def measure(k):
        return mf.GridDensity(rng.normal(clean[k], 1.3e-3), [x], times, nu=MORSE.nu)

    for _ in range(3):
        fit = mf.learn(first := measure(0), method="likelihood")
        best = mf.studies.rank_experiments(fit, [c.initial for c in cases], times, data=first).best
        fits = [mf.learn([first, measure(k)], method="likelihood") for k in (best, 0)]
        errors.append([fit.exploration.error(each.kernel, MORSE.kernel) for each in fits])
    suggested, repeated = np.mean(errors, axis=0)
    assert suggested < repeated


def test_densities_under_two_springs_differ_as_their_gaussians_do(density):
    fit = with_spring(mf.learn(density, method="probabilistic", basis=mf.BSplines(12.0, 12)), 2.0)
    t, nu = np.array([0, 0.3, 1.0]), MORSE.nu
    found = mf.studies.prediction(fit, lambda r: r, [Case(None, nu, [(0, 1)]).initial], t)
    true, learned = (nu / k + (1 - nu / k) * np.exp(-2 * k * t[1:]) for k in (1, 2))
    energies = [v / 2 - nu / 2 * np.log(v) for v in (true, learned)]
    assert found["W₂ error"].mean == pytest.approx(true**0.5 - learned**0.5, rel=1e-2)
    assert found["free energy error"].mean == pytest.approx(abs(np.subtract(*energies)), rel=1e-2)


def test_particles_under_two_springs_differ_as_their_contractions_do():
    fit = with_spring(mf.learn(observe(1.0, 0), basis=mf.BSplines(12.0, 12)), 2.0)
    start, t = np.random.default_rng(0).normal(size=(12, 1)), np.array([0, 0.5, 1.0])
    found = mf.studies.prediction(fit, lambda r: r, [start], t, nu=0.0)
    true, learned = start.std() * np.exp(-t[1:]), start.std() * np.exp(-2 * t[1:])
    assert found["W₂ error"].mean == pytest.approx(true - learned, rel=1e-3)
    assert found["energy error"].mean == pytest.approx((true**2 - learned**2) / 2, rel=1e-3)
    shared_noise = mf.studies.prediction(fit, lambda r: 2 * r, [start], t)
    assert shared_noise.findings["largest error of the paths"] < 1e-3


def test_noise_shrinks_the_identifiable_subspace_of_an_operator():
    pairs = runpy.run_path(str(Path(__file__).parents[2] / "demos" / "operators.py"))["pairs"]
    quiet, loud = (mf.studies.identifiability(pairs("Integral", 100, s)) for s in (1e-4, 0.1))
    assert quiet.rank > loud.rank > 0
