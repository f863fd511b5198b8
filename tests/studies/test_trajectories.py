"""The rates in the number of trajectories, the gap and the number of particles."""

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from mpi4py import MPI

import meanfield_fem as mf
from meanfield_fem import parallel
from meanfield_fem.studies.even_splines import least_squares
from meanfield_fem.studies.sde_cases import CASES, SDECase, lennard_jones_kernel, opinion_kernel

# A user's own case. Its Gaussian law is stationary, up to the drift of the mean.
LINEAR = SDECase(
    lambda r: r, lambda rng, shape: rng.standard_normal(shape), 2**0.5, step=0.02, duration=1
)


def test_the_kernels_are_the_published_ones():
    r = np.array([0.3, 0.5**0.5, 0.85, 1.0, 1.2])
    assert opinion_kernel(r) / r == pytest.approx([0.4, 0.7, 1, 0.5, 0])
    r = 0.95 + np.array([-1e-4, 0, 1e-4, 1])
    assert lennard_jones_kernel(r) == pytest.approx(8 / 3 * (r**-3 - r**-9), rel=1e-5)


@pytest.mark.parametrize("smoothness", [1, 2, 3])
def test_the_rule_recovers_a_polynomial_of_its_degree_without_noise(smoothness):
    case = replace(LINEAR, kernel=lambda r: r * (1 + r / 4) ** (smoothness - 1), sigma=1e-12, dim=2)
    kernel, r = least_squares(case.paths(8, 0), smoothness, 4, 1e-12), np.linspace(0.2, 3, 20)
    assert kernel(r) == pytest.approx(case.kernel(r), rel=1e-5)


@pytest.mark.parametrize("name", CASES)
def test_the_error_falls_at_the_published_rate(name):
    sigma, (slope, _) = max(CASES[name].published.items())
    case = replace(CASES[name], step=10 * CASES[name].step)
    study = mf.studies.trajectory_rate(case, sigma, [32, 128, 512, 2048], default_runs=[])
    assert study["rule"].slope[0] == pytest.approx(-slope, abs=0.07)


def test_the_default_adds_knots_at_steep_ramps_and_halves_the_published_error():
    case = replace(CASES["opinion"], step=0.1)
    study = mf.studies.trajectory_rate(case, runs=[32, 1024], replicates=1, default_runs=1024)
    assert study.findings["default error at M = 1024"] < 0.032 / 2


def test_the_bias_is_of_first_order_in_the_gap_as_in_closed_form():
    # Over k Euler steps of size h, distances from the mean shrink by (1 − h)ᵏ.
    case, gaps = replace(LINEAR, constant=1, step=0.01, sigma=0.1), np.array([5, 10, 25])
    bias = mf.studies.gap_bias(case, gaps=gaps, runs=256, replicates=1)["bias"]
    r, weights = case.exploration(1).rule()
    exact = np.sqrt(weights @ r**2) * (1 - (1 - 0.99**gaps) / (0.01 * gaps))
    assert bias.mean == pytest.approx(exact, rel=0.1)
    assert bias.slope[0] == pytest.approx(1.05, abs=0.15)


def test_coercivity_is_that_of_independent_gaussians_and_falls_like_one_over_n():
    study = mf.studies.coercivity(LINEAR, particles=[8, 16, 32], sizes=[4, 24], replicates=1)
    assert study["24 splines"].mean == pytest.approx(study["(N − 1)/N²"].mean, rel=0.15)
    assert study["24 splines"].slope[0] == pytest.approx(-1, abs=0.15)


@pytest.mark.mpi
def test_a_study_is_the_same_on_any_number_of_ranks():
    alone, together = (
        mf.studies.trajectory_rate(LINEAR, runs=[8, 16], replicates=3, comm=comm)["rule"].y
        for comm in (parallel.SELF, MPI.COMM_WORLD)
    )
    assert together == pytest.approx(alone, rel=1e-9)
    assert np.unique(alone).size == alone.size


@pytest.mark.parametrize(
    ("study", "options", "message"),
    [
        ("trajectory_rate", {"case": "swarm"}, "Choose one of"),
        ("trajectory_rate", {"runs": [64, 32]}, "must increase"),
        ("trajectory_rate", {"sigma": 0}, "above 0"),
        ("gap_bias", {"gaps": [2, 400]}, "at most half"),
        ("coercivity", {"against": "time"}, "Choose one of"),
    ],
)
def test_bad_options_are_named(study, options, message):
    with pytest.raises(mf.InputError, match=message):
        getattr(mf.studies, study)(**options)


def test_the_mean_field_constant_vanishes_as_the_basis_grows():
    study = mf.studies.coercivity(LINEAR, "basis", sizes=[3, 6, 12, 24], samples=2048, replicates=1)
    constants = study["mean-field limit"].mean
    assert (np.diff(constants) < 0).all()
    assert study["mean-field limit"].slope[0] < -1.5


def test_the_demo_draws_three_figures(tmp_path):
    demo = runpy.run_path(str(Path(__file__).parents[2] / "demos" / "theory_trajectories.py"))
    assert demo["main"]([("opinion", 0.5)], most=64, replicates=1, out=tmp_path) < 0.4
    assert len(list(tmp_path.glob("*.png"))) == 3
