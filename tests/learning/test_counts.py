"""The likelihood of unlabelled clouds."""

import cases
import clouds
import numpy as np
import pytest
from mpi4py import MPI

import meanfield_fem as mf

R = np.linspace(0.3, 3, 20)


@pytest.fixture(scope="module")
def swarm():
    return clouds.cloud(2, 1, count=500, snapshots=21)


def assert_the_default_halves_the_error(samples, truth):
    fit, plain = mf.learn(samples), mf.learn(samples, method="probabilistic")
    error, covered = clouds.score(fit, truth, samples.positions)
    assert fit.method == "likelihood" and fit.trusted and covered > 0.8
    assert error < min(0.2, clouds.score(plain, truth, samples.positions)[0] / 2)


def test_the_likelihood_wins_for_a_steep_kernel():
    case, x, t = cases.CASES["cubic"], np.linspace(-5, 5, 101), np.linspace(0, 1, 11)
    X = clouds.draws(cases.solve_on_line(case, x, t), x, 10_000, 0)
    assert_the_default_halves_the_error(mf.Samples(X, t, True, case.nu), case.kernel)


@pytest.mark.parametrize("dim", [2, 3])
def test_the_likelihood_wins_for_fresh_draws_far_apart_in_time(dim):
    t = np.linspace(0, 1.2, 4)
    X = clouds.gaussian_draws(dim, 3000, t, 0)
    assert_the_default_halves_the_error(mf.Samples(X, t, True, 0.1), lambda r: r)


@pytest.mark.parametrize("dim", [1, 2, 3])
def test_the_same_particles_determine_nu(dim):
    X, t = clouds.cloud(dim, 0, count=400, snapshots=21)
    fit = mf.learn(mf.Samples(X, t), method=None if dim > 1 else "likelihood")
    assert fit.method == "likelihood"
    assert abs(fit.nu - clouds.NU) < 3 * fit.standard_errors["nu"] < 0.5 * clouds.NU


@pytest.mark.mpi
@pytest.mark.parametrize("independent", [False, True])
def test_neither_the_order_of_the_points_nor_the_ranks_matter(swarm, independent):
    t = swarm[1][::4]
    X = np.array(clouds.gaussian_draws(2, 300, t, 0, clouds.NU)) if independent else swarm[0][::4]
    first = mf.learn(mf.Samples(X, t, independent), clouds.NU, "likelihood", comm=MPI.COMM_SELF)
    X = [np.random.default_rng(k).permutation(x) for k, x in enumerate(X)]
    second = mf.learn(mf.Samples(X, t, independent), clouds.NU, "likelihood")
    np.testing.assert_allclose(second.band(R), first.band(R), atol=1e-3)


def test_too_small_a_nu_is_not_trusted(swarm):
    fit = mf.learn(mf.Samples(*swarm), clouds.NU / 3)
    assert not fit.trusted and "misplaces the points" in fit.verdict


def test_too_large_a_nu_is_not_trusted(swarm):
    fit = mf.learn(mf.Samples(*swarm), 2 * clouds.NU)
    assert not fit.trusted and "diffuse less" in fit.verdict


def test_particles_without_noise_are_trusted():
    X, t = clouds.cloud(1, 0, count=200, snapshots=11, substeps=10, nu=0.0)
    fit = mf.learn(mf.Samples(X, t), 0.0)
    assert fit.trusted and clouds.score(fit, clouds.kernel, X)[0] < 0.05


def test_a_grid_that_outliers_make_too_coarse_is_not_trusted():
    X, t = clouds.cloud(1, 0, count=200, snapshots=11)
    X = np.concatenate([X, np.broadcast_to([[-400.0], [400.0]], (t.size, 2, 1))], axis=1)
    fit = mf.learn(mf.Samples(X, t), clouds.NU, "likelihood")
    assert not fit.trusted and "within one cell" in fit.verdict


def test_a_nu_that_is_still_climbing_from_a_poor_start_is_not_trusted():
    case = cases.Case(lambda r: np.exp(-r), 0.02, [(0, 1)])
    x, t = np.linspace(-6, 6, 241), np.linspace(0, 4, 6)
    X = clouds.draws(cases.solve_on_line(case, x, t, 2), x, 5000, 0)
    fit = mf.learn(mf.Samples(X, t, True), method="likelihood")
    assert not fit.trusted or fit.nu == pytest.approx(case.nu, rel=0.5)


def test_points_that_nearly_all_coincide_are_not_trusted():
    X = [np.r_[np.zeros(599), 1.0 + k] for k in range(4)]
    assert not mf.learn(mf.Samples(X, range(4), True), 0.01).trusted


def test_a_long_series_is_thinned_and_loses_little():
    X, t = clouds.cloud(1, 0, count=150, snapshots=300, substeps=1)
    dense, sparse = (mf.learn(mf.Samples(X[::k], t[::k]), clouds.NU, "likelihood") for k in (1, 10))
    doubt = sparse.estimate.kernel.uncertainty
    assert dense.estimate.kernel.uncertainty < 1.05 * doubt
    assert dense.exploration.error(dense.kernel, sparse.kernel) < doubt / 2


def test_errors_of_measurement_do_not_pass_for_diffusion(swarm):
    X, t = swarm
    blurred = mf.Samples(X + 0.05 * np.random.default_rng(0).normal(size=X.shape), t)
    assert "jitter" in mf.learn(blurred, method="likelihood").verdict


def test_the_same_particles_do_not_pass_for_fresh_draws(swarm):
    X, t = swarm
    fit = mf.learn(mf.Samples(X[::2, :150], t[::2], True), clouds.NU, "likelihood")
    assert not fit.trusted and "fresh draw" in fit.verdict


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.random.default_rng(0).random((3, 20, 4)), "up to 3 dimensions"),
        ([np.random.default_rng(n).random((n, 2)) for n in (20, 21, 22)], "differ in size"),
    ],
)
def test_clouds_that_it_cannot_take_are_refused(X, message):
    with pytest.raises(mf.InputError, match=message):
        mf.learn(mf.Samples(X, [0, 1, 2]), 0.1, "likelihood")
