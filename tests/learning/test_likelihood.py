"""Fits through the forward solver, to data from finite volumes."""

from functools import cache

import dolfinx
import numpy as np
import pytest
from cases import Case, distances, relative_error
from mpi4py import MPI
from scipy.interpolate import RegularGridInterpolator
from volumes import centres, noisy, solve_in_box

import meanfield_fem as mf
from meanfield_fem.losses.simulating.experiment import Experiment

NU, TIMES = 0.2, np.linspace(0, 1.5, 9)
FINE = centres(4, 320)
X = FINE[2::5]
BUMPS = Case(None, NU, [(-1, 0.4), (0.9, 0.55)]).initial
OTHER = Case(None, NU, [(-0.3, 0.3), (1.6, 0.4)]).initial


def phi(r, a=2.0, width=1.0):
    return a * r * np.exp(-(r**2) / (2 * width**2))


FORM = mf.Parametric(phi, {"a": 0.5, "width": 1.7})
SPLINES = mf.BSplines(8.0, 20)


def spread(x):
    return 0.1 + BUMPS(x) + 0.08 * np.sin(np.pi * x[0] / 4)


def well(x):
    return 0.2 * x[0] ** 2


@cache
def fine(initial=BUMPS, times=tuple(TIMES), **terms):
    return solve_in_box(phi, NU, initial, [FINE], times, **terms)


def line(initial=BUMPS, **terms):
    return fine(initial, **terms)[:, 2::5]


def grid(u, **options):
    return mf.GridDensity(u, [X], TIMES, **options)


def error(fit, u=None, axes=(X,)):
    return relative_error(fit.kernel, phi, *distances(line() if u is None else u, axes))


def assert_found(fit, **truths):
    for name, truth in truths.items():
        deviation = fit.standard_errors[name]
        assert abs(fit.parameters[name] - truth) < 3.5 * deviation < 0.5 * abs(truth), name


def prediction_error(fit, truth, **options):
    density = fit.predict(OTHER, TIMES, **options)
    u = density.mesh.comm.allreduce(density.evaluation(X[:, None]) @ density.u.T).T
    return np.linalg.norm(u - truth) / np.linalg.norm(truth)


@pytest.mark.parametrize("repeated", [False, True])
def test_a_periodic_grid_keeps_its_period_even_if_its_end_is_measured_twice(repeated):
    u, x = line(spread, periodic=True), X
    if repeated:
        u, x = np.c_[u, u[:, 0]], np.r_[X, X[0] + 8]
    u = noisy(u)
    if repeated:
        u[3, 20] = np.nan
    fit = mf.learn(
        mf.GridDensity(u, [x], TIMES, periodic=True, masked=repeated),
        NU,
        basis=mf.BSplines(4.0, 12),
    )
    assert error(fit) < 0.05
    assert np.ptp(fit.setting.box) == pytest.approx(8)
    assert fit.trusted


@pytest.mark.parametrize("nodal", [False, True])
def test_mass_against_walls_is_fitted_from_nodes_and_from_cell_centres(nodal):
    growth = mf.Logistic(0.8, 0.6)

    def leaning(x):
        return 0.05 + np.exp(-((x[0] + 3.6) ** 2)) / 2 + np.exp(-((x[0] - 2.5) ** 2)) / 3

    x = np.linspace(-4, 4, 41) if nodal else centres(4, 40)
    u = np.array([np.interp(x, FINE, row) for row in fine(leaning, growth=growth)])
    fit = mf.learn(mf.GridDensity(noisy(u), [x], TIMES), NU, growth=growth, basis=SPLINES)
    assert error(fit) < 0.06
    assert fit.setting.box.ravel() == pytest.approx([-4, 4])
    assert fit.trusted


def test_times_and_axes_may_be_uneven():
    times, picks = (3, 3.05, 3.3, 3.4, 3.9, 4.5), np.r_[0:80:9, 80:240:3, 240:320:7]
    fit = mf.learn(mf.GridDensity(noisy(fine(times=times)[:, picks]), [FINE[picks]], times), NU)
    assert error(fit) < 0.05
    assert fit.trusted


@pytest.mark.mpi
def test_experiments_on_different_grids_share_a_kernel_and_a_viscosity():
    second = mf.GridDensity(noisy(fine(OTHER)[::2, ::4], 0.03, 1), [FINE[::4]], TIMES[::2])
    fit = mf.learn([grid(noisy(line())), second])
    assert error(fit) < 0.04
    assert_found(fit, nu=NU)
    assert fit.trusted


@pytest.mark.parametrize("declared", [True, False])
def test_histograms_are_fitted_as_counts_and_as_plain_densities(declared):
    counts = np.random.default_rng(0).poisson(20000 * fine().reshape(9, 64, 5).sum(axis=2) / 40)
    data = mf.GridDensity.from_counts(counts, [np.linspace(-4, 4, 65)], TIMES, 20000)
    fit = mf.learn(data if declared else grid(data.u), NU)
    assert error(fit) < 0.08
    assert fit.trusted


def test_noise_may_grow_with_the_density():
    u = line() * (1 + 0.03 * np.random.default_rng(0).normal(size=line().shape))
    fit = mf.learn(grid(u), NU)
    assert error(fit) < 0.05
    assert fit.noise_level == pytest.approx(0.03, rel=0.25)
    assert fit.trusted


def test_samples_and_whole_frames_may_be_missing():
    hidden = np.random.default_rng(0).random(line().shape) < 0.2
    hidden[[0, 4, 5]], hidden[:, 36:40] = True, True
    fit = mf.learn(grid(np.ma.array(np.where(hidden, 1e6, noisy(line())), mask=hidden)), NU)
    assert error(fit) < 0.06
    assert fit.trusted


@pytest.mark.mpi
def test_a_file_keeps_the_mask_and_the_quantum(shared_tmp):
    counts = np.ma.masked_equal(np.arange(12).reshape(2, 6), 7)
    data = mf.GridDensity.from_counts(counts, [np.arange(7)], [0, 1], 50)
    mf.write(shared_tmp / "counts.h5", data)
    again = mf.read(shared_tmp / "counts.h5")
    assert (again.masked, again.quantum) == (True, 0.02)
    np.testing.assert_array_equal(again.snapshots(0, 2), data.u)


def test_replicates_are_judged_by_their_scatter():
    fit = mf.learn(mf.Replicates([grid(noisy(line(), 0.03, seed)) for seed in range(4)]), NU)
    assert error(fit) < 0.05
    assert fit.noise_level == pytest.approx(0.03, rel=0.15)
    assert fit.trusted
    assert "replicates scatter" in fit.verdict


@pytest.mark.mpi
def test_fitted_growth_predicts_another_experiment_after_saving(shared_tmp):
    growth = mf.Logistic(0.8, 0.6)
    fit = mf.learn(grid(noisy(line(growth=growth))), growth=True)
    assert error(fit) < 0.1
    assert_found(fit, nu=NU, rate=growth.rate, crowding=growth.crowding)
    fit.save(shared_tmp / "fit.h5")
    again = mf.load(shared_tmp / "fit.h5")
    assert (again.growth, again.parameters) == (fit.growth, fit.parameters)
    miss = prediction_error(fit, line(OTHER, growth=growth))
    assert miss < 0.02
    assert prediction_error(again, line(OTHER, growth=growth)) == pytest.approx(miss)


def test_a_known_potential_has_to_be_given_again_after_saving(tmp_path):
    fit = mf.learn(grid(noisy(line(potential=well))), NU, potential=well)
    assert error(fit) < 0.05
    fit.save(tmp_path / "fit.h5")
    again = mf.load(tmp_path / "fit.h5")
    with pytest.raises(mf.InputError, match="Pass potential="):
        again.predict(OTHER, TIMES)
    assert prediction_error(again, line(OTHER, potential=well), potential=well) < 0.02


@pytest.mark.parametrize("potential", [{"x^2": lambda x: x[0] ** 2}, True])
def test_a_potential_is_fitted_with_the_kernel(potential):
    data = [grid(noisy(line(u, potential=well), seed=k)) for k, u in enumerate([BUMPS, OTHER])]
    fit = mf.learn(data, NU, potential=potential, basis=SPLINES)
    assert error(fit) < 0.08
    assert fit.trusted
    assert_found(fit, **{"x^2": 0.2})
    assert prediction_error(fit, line(OTHER, potential=well)) < 0.02


@pytest.mark.mpi
def test_a_parametric_kernel_is_within_its_standard_errors():
    fit = mf.learn(grid(noisy(line())), kernel=FORM)
    assert error(fit) < 0.02
    assert_found(fit, a=2, width=1, nu=NU)
    assert fit.trusted


def test_the_basis_and_the_regularizer_may_be_chosen():
    basis, data = mf.BSplines(6.0, 14), grid(noisy(line()))
    fit = mf.learn(data, NU, "likelihood", basis=basis, regularizer=mf.inverse.RKHS())
    assert fit.estimate.kernel.basis is basis
    assert "RKHS" in fit.estimate.kernel.prior
    assert error(fit) < fit.estimate.kernel.uncertainty < 0.6


def blobs(dim):
    return Case(None, NU, [([-0.6] * dim, 0.55), ([0.6, 0.5, 0.3][:dim], 0.65)]).initial


@pytest.mark.mpi
def test_a_disk_gives_the_same_fit_on_any_number_of_ranks():
    axes, times = [centres(4.2, 84)] * 2, TIMES[::2]
    u = solve_in_box(phi, NU, blobs(2), axes, times)
    truth = RegularGridInterpolator(axes, np.moveaxis(u, 0, -1), "cubic")

    def fit_on(comm):
        mesh = dolfinx.mesh.create_rectangle(comm, [[-1, -1], [1, 1]], [12, 12])
        x = mesh.geometry.x
        x[:, :2] *= 3.2 * np.sqrt(1 - x[:, 1::-1] ** 2 / 2)
        space = dolfinx.fem.functionspace(mesh, ("Lagrange", 2))
        points = space.tabulate_dof_coordinates()[:, :2]
        # The noise belongs to the place, however the nodes are numbered.
        table = np.random.default_rng(0).normal(size=(5, 257, 257))
        i, j = np.floor((points.T + 3.2101) * 39).astype(int)
        data = mf.MeshDensity(space, truth(points).T + 5e-4 * table[:, i, j], times)
        return mf.learn(data, NU, "likelihood", kernel=FORM)

    fit = fit_on(MPI.COMM_WORLD)
    assert error(fit, u, axes) < 0.03
    assert fit.trusted
    if MPI.COMM_WORLD.size > 1:
        assert relative_error(fit.kernel, fit_on(MPI.COMM_SELF).kernel, *distances(u, axes)) < 2e-3


def test_a_histogram_in_three_dimensions_gives_the_kernel():
    def initial(x):
        return (2 + np.cos(np.pi * x[0] / 2.4) + np.sin(np.pi * x[1:] / 2.4).prod(0)) / 100

    times = TIMES[:3]
    u = solve_in_box(phi, NU, initial, [centres(1.2, 24)] * 3, times)
    counts = np.random.default_rng(0).poisson(1e4 * u.reshape(3, *[6, 4] * 3).sum(axis=(2, 4, 6)))
    data = mf.GridDensity.from_counts(counts, [np.linspace(-1.2, 1.2, 7)] * 3, times, 1e7)
    fit = mf.learn(data, NU, "likelihood", basis=mf.BSplines(4.2, 8))
    assert error(fit, data.u, data.axes) < 0.1
    assert fit.trusted


@pytest.mark.mpi
def test_a_failed_trial_solve_only_shortens_the_step(monkeypatch):
    simulate, trials = Experiment.simulate, []

    def failing(self, law, z=None, like=None):
        trials.extend([like] * (like is not None))
        if like is not None and len(trials) == 1:
            law = type(law)(law.curves, law.scalars, known_growth=mf.Logistic.of(1, -100))
        return simulate(self, law, z, like)

    monkeypatch.setattr(Experiment, "simulate", failing)
    fit = mf.learn(grid(noisy(line())), NU, "likelihood", basis=SPLINES)
    assert trials[1] is trials[0]
    assert error(fit) < 0.05


@pytest.mark.mpi
@pytest.mark.parametrize(
    ("u", "options", "message"),
    [
        (0.0, {}, "zero everywhere"),
        (np.nan, {}, "hold samples"),
        (1.0, {"potential": 3}, "potential must be"),
        (1.0, {"potential": {"a": 3}}, "potential must be"),
        (1.0, {"potential": lambda x: np.log(x[0] + 3)}, "must be finite"),
        (1.0, {"growth": 0.3}, "growth must be"),
    ],
)
def test_bad_input_is_refused_on_every_rank(u, options, message):
    axes = [centres(4, 16)] * 2
    data = mf.GridDensity(noisy(np.full((3, 16, 16), u)), axes, [0, 1, 2], masked=True)
    with pytest.raises(mf.InputError, match=message):
        mf.learn(data, NU, **options)
