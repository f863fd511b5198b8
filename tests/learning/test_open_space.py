"""Noisy grids whose mass stays clear of the walls, against the closed form for φ = r."""

import numpy as np
import pytest
from cases import CASES
from mpi4py import MPI
from volumes import centres, noisy, solve_in_box

import meanfield_fem as mf
from meanfield_fem.losses.simulating.initial import InitialState
from meanfield_fem.losses.simulating.misfit import Residuals
from meanfield_fem.losses.simulating.observations import Observations
from meanfield_fem.losses.simulating.open_space import OpenExperiment

NU, TIMES, R = 0.2, np.linspace(0, 0.6, 7), np.linspace(0.5, 3, 11)


def two_gaussians(dim, points, mass=1.0):
    """Return the axes and u[time, *grid] for φ = r/mass."""
    x = np.linspace(-3.5, 3.5, points)
    grid = np.stack(np.meshgrid(*[x] * dim, indexing="ij"), -1)
    u = []
    for t in TIMES:
        centre, variance = np.exp(-t) * np.array([0.8, 0.4, 0])[:dim], NU + 0.2 * np.exp(-2 * t)
        bumps = sum(np.exp(-((grid + s * centre) ** 2).sum(-1) / (2 * variance)) for s in (-1, 1))
        u.append(mass * bumps / 2 / (2 * np.pi * variance) ** (dim / 2))
    return [x] * dim, np.array(u)


@pytest.mark.mpi
def test_the_kernel_and_nu_are_found_on_any_number_of_ranks():
    axes, u = two_gaussians(2, 32, mass=50)
    data = mf.GridDensity(noisy(u), axes, TIMES)
    assert OpenExperiment.suits(Observations(data, None))
    fit = mf.learn(data, method="likelihood")
    assert fit.trusted and abs(fit.nu - NU) < 0.05 * NU
    np.testing.assert_allclose(50 * fit.kernel(R), R, rtol=0.08)
    if MPI.COMM_WORLD.size > 1:
        alone = mf.learn(data, method="likelihood", comm=MPI.COMM_SELF)
        np.testing.assert_allclose(fit.kernel(R), alone.kernel(R), rtol=1e-3)


@pytest.mark.parametrize(("length", "time", "mass"), [(1e-6, 1e-3, 1e-21), (3e21, 3e15, 2e43)])
def test_the_units_do_not_matter(length, time, mass):
    (x, y), u = two_gaussians(2, 32, mass / length**2)
    fit = mf.learn(mf.GridDensity(noisy(u), [length * x, length * y], time * TIMES))
    assert fit.trusted and fit.nu * time / length**2 == pytest.approx(NU, rel=0.05)
    np.testing.assert_allclose(fit.kernel(length * R) * mass * time / length, R, rtol=0.08)


def test_a_smooth_residual_on_an_uneven_grid_is_all_systematic():
    x, y = np.sinh(np.linspace(-2, 2, 34)), np.linspace(-3.5, 3.5, 32)
    u = np.exp(-(x[:, None] ** 2) - y**2) + TIMES[:, None, None]
    seen = Observations(mf.GridDensity(u, [x, y], TIMES), None)
    residuals = Residuals.of(seen, seen.values + np.exp(-4 * seen.points[:, 0] ** 2))
    assert residuals.level >= 0 and residuals.systematic <= residuals.size


def test_mass_at_a_wall_keeps_the_finite_elements():
    (x, y), u = two_gaussians(2, 32)
    cut = mf.GridDensity(noisy(u)[:, 10:], [x[10:], y], TIMES)
    assert not OpenExperiment.suits(Observations(cut, None))


def test_a_coarse_grid_on_a_plane_gives_its_initial_state_to_within_the_noise():
    def peaks(x):
        return (
            sum(np.exp(-2 * ((x[0] - a) ** 2 + (x[1] - b) ** 2)) for a, b in [(-1, 0), (0.8, 0.5)])
            / np.pi
        )

    x, times = centres(4, 120), np.linspace(0, 1, 9)
    u = solve_in_box(CASES["ring2d"].kernel, 0.1, peaks, [x, x], times)[:, 1::3, 1::3]
    seen = Observations(mf.GridDensity(noisy(u), [x[1::3]] * 2, times), None)
    initial = InitialState.of(seen)
    error = initial.density(seen.points, initial.start) - u[0].ravel()
    assert np.std(error) < np.std(noisy(u) - u)


def test_a_coarse_grid_in_three_dimensions_gives_its_noise_and_its_initial_state():
    axes, u = two_gaussians(3, 24)
    deviation = 0.01 * np.sqrt(np.mean(u**2))
    seen = Observations(mf.GridDensity(noisy(u), axes, TIMES), None)
    assert seen.noise.level(seen.values) == pytest.approx(deviation, rel=0.1)
    initial = InitialState.of(seen)
    assert np.std(initial.density(seen.points, initial.start) - u[0].ravel()) < deviation / 3
