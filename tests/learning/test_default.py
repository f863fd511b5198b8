"""The default fit and its verdict, on densities from other solvers."""

import numpy as np
import pytest
from cases import CASES, distances, relative_error, solve_on_line

import meanfield_fem as mf

X, T = np.linspace(-10, 10, 201), np.linspace(0, 1, 21)


def noisy(u, seed=0):
    return u + 0.01 * np.sqrt(np.mean(u**2)) * np.random.default_rng(seed).normal(size=u.shape)


@pytest.fixture(scope="module")
def morse():
    return solve_on_line(CASES["morse"], X, T)


@pytest.mark.parametrize(("name", "bound"), [("cubic", 0.02), ("morse", 0.08), ("opinion", 0.3)])
def test_few_noisy_snapshots_give_the_kernel_its_band_and_the_viscosity(data_dir, name, bound):
    clean, case = mf.read(data_dir / f"reference/{name}.npz"), CASES[name]
    u = clean.u[::50]
    fit = mf.learn(mf.GridDensity(noisy(u), clean.axes, T))
    r, weights = distances(u, clean.axes)
    lower, upper = fit.band(r)
    assert (fit.method, fit.trusted) == ("likelihood", True)
    assert relative_error(fit.kernel, case.kernel, r, weights) < bound
    assert weights @ ((lower <= case.kernel(r)) & (case.kernel(r) <= upper)) > 0.85
    assert fit.nu == pytest.approx(case.nu, rel=0.03)
    assert fit.noise_level == pytest.approx(0.01, rel=0.1)


@pytest.mark.parametrize(
    ("file", "name", "every", "bound"),
    [
        ("langlu/langlu_cubic.mat", "cubic", 1, 0.009),
        ("langlu/langlu_opinion.mat", "opinion", 1, 0.16),
        ("langlu/langlu_repulsion.mat", "repulsion", 1, 0.31),
        ("reference/cubic.npz", "cubic", 50, 0.01),
    ],
)
def test_clean_data_give_half_the_published_errors(data_dir, file, name, every, bound):
    data = mf.read(data_dir / file)
    fit = mf.learn(mf.GridDensity(data.u[::every], data.axes, data.times[::every], data.nu))
    assert fit.trusted
    assert relative_error(fit.kernel, CASES[name].kernel, *distances(data.u, data.axes)) < bound


@pytest.mark.parametrize("method", [None, "probabilistic"])
@pytest.mark.parametrize(
    ("spoil", "nu", "words"),
    [
        (lambda u: u[[-1] * 21], None, "ν and φ together"),
        (lambda u: noisy(u[np.random.default_rng(1).permutation(21)]), 0.2, "not reproduce"),
        (lambda u: np.random.default_rng(2).normal(size=u.shape), 0.2, "noise"),
        (lambda u: np.random.default_rng(3).random(u.shape), 0.2, "noise"),
        (lambda u: noisy(u * np.exp(0.2 * T)[:, None]), 0.2, "growth=True"),
    ],
    ids=["steady", "shuffled", "signed noise", "positive noise", "growing"],
)
def test_data_that_cannot_support_a_fit_are_not_trusted(morse, method, spoil, nu, words):
    fit = mf.learn(mf.GridDensity(spoil(morse), [X], T), nu, method)
    assert not fit.trusted
    assert words in fit.verdict


def test_the_probabilistic_loss_says_that_it_cannot_take_noise(morse):
    assert not mf.learn(mf.GridDensity(noisy(morse), [X], T), 0.2, "probabilistic").trusted


def test_pure_diffusion_gives_a_band_that_contains_zero():
    variance = 0.3 + 0.4 * T[:, None]
    u = sum(
        np.exp(-((X - c) ** 2) / (2 * variance)) / np.sqrt(8 * np.pi * variance) for c in (-1, 2)
    )
    fit = mf.learn(mf.GridDensity(noisy(u), [X], T), 0.2)
    lower, upper = fit.band(X[100:])
    assert (lower <= 0).all() and (upper >= 0).all()
    assert "no interaction" in fit.verdict


@pytest.mark.parametrize(("length", "time"), [(1e6, 1), (1e-6, 1e6), (1, 1e-6)])
def test_units_rescale_the_answer_and_change_nothing_else(morse, length, time):
    u, r = noisy(morse), np.linspace(0, 5, 30)
    plain = mf.learn(mf.GridDensity(u, [X], T))
    scaled = mf.learn(mf.GridDensity(u / length, [X * length], T * time))
    # The solver's steps are chosen adaptively, so round-off moves the fit by a sliver of its band.
    change = scaled.kernel(r * length) * time / length - plain.kernel(r)
    assert (np.abs(change) <= 0.1 * plain.curve().deviation(r) + 1e-9).all()
    assert scaled.nu * time / length**2 == pytest.approx(plain.nu, rel=1e-3)
    assert scaled.trusted


def test_a_long_noisy_series_is_not_led_astray_by_its_first_snapshot():
    case, x, t = CASES["morse"], X[::2], np.linspace(0, 1, 2001)
    u = solve_on_line(case, x, t)
    fit = mf.learn(mf.GridDensity(noisy(u, 0), [x], t), case.nu)
    assert fit.trusted
    assert relative_error(fit.kernel, case.kernel, *distances(u[::100], [x])) < 0.03


def test_jumps_are_placed_even_where_a_rough_prior_seems_to_do_as_well(data_dir):
    clean, case = mf.read(data_dir / "reference/opinion.npz"), CASES["opinion"]
    u = clean.u[::50]
    fit = mf.learn(mf.GridDensity(noisy(u, 1), clean.axes, T), case.nu)
    assert relative_error(fit.kernel, case.kernel, *distances(u, clean.axes)) < 0.03


def test_a_first_snapshot_that_drowns_in_noise_borrows_from_the_next():
    x, t = np.linspace(-4, 4, 60), np.linspace(0, 0.6, 1001)
    variance, centre = 0.2 + 0.2 * np.exp(-2 * t[:, None]), 0.9 * np.exp(-t[:, None])
    u = sum(np.exp(-((x - c) ** 2) / (2 * variance)) for c in (-centre, centre))
    u /= np.sqrt(8 * np.pi * variance)  # the solution for φ = r and ν = 0.2
    data = mf.GridDensity(u + 60 * (noisy(u, 1) - u), [x], t)
    fit = mf.learn(data, 0.2, method="likelihood")
    assert relative_error(fit.kernel, lambda r: r, *distances(u[::50], [x])) < 0.15
