"""What clouds cannot resolve widens the band, or else the fit is not trusted."""

import cases
import clouds
import numpy as np
import pytest

import meanfield_fem as mf


def merging(kernel, dim, side, nu, snapshots):
    start, t = np.random.default_rng(1).uniform(-side, side, (1, 200, dim)), np.linspace(0, 6, 121)
    X = mf.simulate(kernel, start, t, nu=nu, seed=1, step=0.005).positions[0]
    every = 120 // (snapshots - 1)
    return mf.Samples(X[::every], t[::every], nu=nu)


def overconfidence(fit, truth):
    return fit.exploration.error(fit.kernel, truth) / fit.estimate.kernel.uncertainty


def test_a_short_kernel_with_jumps_does_not_pass_for_a_smooth_one():
    def opinion(r):
        return 4 * r * np.select([r < 0.7, r < 1], [1, 0.1])

    fit = mf.learn(merging(opinion, 4, 1.2, 1e-4, 13))
    assert overconfidence(fit, opinion) < 2.5


def test_the_band_allows_for_an_edge_that_is_finer_than_the_tests():
    def confidence(r):
        return 6 * r * (r < 1.2)

    fit = mf.learn(merging(confidence, 2, 2.2, 1e-3, 31), method="probabilistic")
    assert overconfidence(fit, confidence) < 2.5


def test_a_collapse_between_two_snapshots_is_not_trusted():
    fit = mf.learn(merging(lambda r: 10 * r * np.exp(-(r**2)), 4, 1.2, 1e-4, 7))
    assert not fit.trusted and "closer together" in fit.verdict


def test_the_balances_of_fresh_draws_do_not_vouch_for_nu():
    case = cases.Case(lambda r: 2 * r * np.exp(-(r**2) / 2), 0.05, [(0, 1)])
    x, t = np.linspace(-8, 8, 301), np.linspace(0, 3, 8)
    X = clouds.draws(cases.solve_on_line(case, x, t, 2), x, 500, 1)
    fit = mf.learn(mf.Samples(X, t, True), method="probabilistic")
    assert not fit.trusted and "cannot tell a change of ν" in fit.verdict


@pytest.mark.mpi
def test_the_band_allows_for_a_core_that_draws_cannot_resolve():
    def kernel(r):
        return r - r / np.maximum(r, 0.05) ** 2

    case = cases.Case(kernel, 0.01, [(2, 0.5), (-3, 1)])
    x, t = np.linspace(-8, 8, 401), np.linspace(0, 1, 6)
    X = clouds.draws(cases.solve_on_line(case, x, t, 2), x, 10_000, 0)
    fit = mf.learn(mf.Samples(X, t, True), case.nu)
    assert "steep core" in fit.estimate.kernel.prior and overconfidence(fit, kernel) < 2


@pytest.mark.mpi
def test_draws_do_not_vouch_for_a_kernel_that_vanishes_at_zero():
    case = cases.Case(lambda r: np.exp(-r / 2) - 2 * np.exp(-2 * r), 0.1, [(0, 1)])
    x, t = np.linspace(-10, 10, 201), np.linspace(0, 2, 6)
    X = clouds.draws(cases.solve_on_line(case, x, t, 2), x, 10_000, 0)
    fit = mf.learn(mf.Samples(X, t, True), case.nu)
    assert overconfidence(fit, case.kernel) < 2
