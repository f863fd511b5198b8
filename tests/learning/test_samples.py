import cases
import clouds
import numpy as np
import pytest
from mpi4py import MPI

import meanfield_fem as mf

R = np.linspace(0.3, 4, 30)
MORSE = cases.CASES["morse"]


@pytest.fixture(scope="module")
def cloud():
    return clouds.cloud(10, 0, count=400, substeps=1)


@pytest.fixture(scope="module")
def fit(cloud):
    return mf.learn(mf.Samples(*cloud), nu=clouds.NU)


@pytest.fixture(scope="module")
def line():
    x, t = np.linspace(-10, 10, 201), np.linspace(0, 1, 11)
    return cases.solve_on_line(MORSE, x, t), x, t


def test_the_kernel_is_found_in_ten_dimensions(cloud, fit):
    error, covered = clouds.score(fit, clouds.kernel, cloud[0])
    assert fit.trusted and error < 0.15 and covered > 0.8


@pytest.mark.mpi
def test_neither_the_order_of_the_points_nor_the_ranks_matter(line):
    u, x, t = line
    X = clouds.draws(u[::3], x, 2500, 0)
    first = mf.learn(mf.Samples(X, t[::3], True), MORSE.nu, "probabilistic", comm=MPI.COMM_SELF)
    X = np.random.default_rng(0).permuted(X, axis=1)
    second = mf.learn(mf.Samples(X, t[::3], True), MORSE.nu, "probabilistic")
    np.testing.assert_allclose(second.band(R), first.band(R), rtol=1e-9)


def test_snapshots_out_of_order_are_not_trusted(cloud):
    X, t = cloud
    assert not mf.learn(mf.Samples(np.random.default_rng(0).permutation(X), t), clouds.NU).trusted


def test_a_law_that_changes_halfway_is_not_trusted(cloud):
    X, t = cloud
    fit = mf.learn(mf.Samples(X, np.where(t < 1, t, 3 * t - 2)), clouds.NU)
    assert "does not reproduce" in fit.verdict


def test_missed_particles_widen_the_bands_enough(cloud):
    rng = np.random.default_rng(0)
    X = [x[rng.random(len(x)) < 0.9] for x in cloud[0]]
    assert clouds.score(mf.learn(mf.Samples(X, cloud[1]), clouds.NU), clouds.kernel, X)[1] > 0.8


def test_more_independent_draws_give_less_error(line):
    u, x, t = line
    scores = []
    for count in (500, 50_000):
        X = clouds.draws(u, x, count, 0)
        fit = mf.learn(mf.Samples(X, t, True), MORSE.nu, "probabilistic")
        scores.append(clouds.score(fit, MORSE.kernel, X))
    assert scores[1][0] < min(0.2, scores[0][0] / 1.5)
    assert min(covered for _, covered in scores) > 0.8


def test_small_independent_samples_give_the_grids_matrix_without_bias(line):
    u, x, t = line
    basis = mf.BSplines(8.0, 8)
    grid = mf.assemble(mf.GridDensity(u, [x], t), basis, MORSE.nu)
    # With sixteen points, the j = k terms would multiply the trace.
    many = np.linspace(0, 1, 401)
    X = clouds.draws(cases.solve_on_line(MORSE, x, many), x, 16, 0)
    found = mf.assemble(mf.Samples(X, many, True), basis, MORSE.nu)
    assert np.linalg.norm(found.A - grid.A) < 0.08 * np.linalg.norm(grid.A)


def test_a_fit_is_saved_written_and_predicts(cloud, fit, tmp_path):
    X, t = cloud
    assert "kernel.csv" in fit.write(tmp_path / "out", mf.Samples(X, t))
    paths = mf.load(tmp_path / "out" / "fit.h5").predict(X[:1], t[:11], seed=0)
    spread = [x.var(axis=0).sum() for x in (X[0], X[10], paths.positions[0, -1])]
    assert abs(spread[2] - spread[1]) < 0.3 * abs(spread[1] - spread[0])


def test_nu_is_scanned_for_in_three_dimensions():
    X, t = clouds.cloud(3, 1, count=500, substeps=1)
    fit = mf.learn(mf.Samples(X, t), method="probabilistic")
    assert abs(fit.nu - clouds.NU) < 3 * fit.standard_errors["nu"] < 2 * clouds.NU


def test_nu_is_needed_above_three_dimensions(cloud):
    with pytest.raises(mf.InputError, match="Give nu"):
        mf.learn(mf.Samples(*cloud))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([np.ones((5, 2))], "1 snapshots, but 2 times"),
        ([np.ones((5, 2)), np.ones((5, 3))], "has 3 dimensions"),
        ([np.ones((5, 2)), np.ones((2, 2))], "at least 4"),
        ([np.ones((5, 2)), np.full((5, 2), np.inf)], "finite"),
    ],
)
def test_bad_clouds_are_refused(X, message):
    with pytest.raises(mf.InputError, match=message):
        mf.Samples(X, [0, 1])
