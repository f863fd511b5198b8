"""Sparse selection finds the formulas that other solvers were given."""

import numpy as np
import pytest
from cases import CASES, solve_on_line

import meanfield_fem as mf

X, T = np.linspace(-10, 10, 201), np.linspace(0, 1, 41)


def select(data, nu, library=None):
    library = library or mf.Library.default(mf.exploration(data))
    return mf.inverse.solve(mf.assemble(data, library, nu, method="weak"), mf.inverse.Sparse())


def test_the_cubic_potential_is_named(data_dir):
    estimate = select(mf.read(data_dir / "reference/cubic.npz"), 1.0)
    assert estimate.formula == "φ(r) = 3.00 r^2"
    assert mf.inverse.Estimate.from_record(estimate.to_record()).formula == estimate.formula


def test_two_of_the_users_functions_and_the_viscosity_are_found_under_noise():
    u = solve_on_line(CASES["morse"], X, T)
    u += 0.01 * u.std() * np.random.default_rng(0).normal(size=u.shape)
    functions = {f"g{s}": lambda r, s=s: r * np.exp(-(r**2) / s) for s in (0.3, 1, 3, 8, 20)}
    estimate = select(mf.GridDensity(u, [X], T), None, mf.Library(functions, 12))
    assert estimate.coefficients == pytest.approx([0, -4, 0, 2, 0, 0.2], rel=0.03)
    assert estimate.formula.split()[3::3] == ["g1", "g8"]


def test_pure_diffusion_selects_nothing():
    variances = 0.5 + 0.4 * T[:, None]
    u = np.exp(-(X**2) / (2 * variances)) / np.sqrt(2 * np.pi * variances)
    u += 0.01 * u.std() * np.random.default_rng(0).normal(size=u.shape)
    estimate = select(mf.GridDensity(u, [X], T), 0.2)
    assert estimate.formula == "φ(r) = 0"
    lower, upper = estimate.band(1.0)
    assert lower < 0 < upper


def test_a_library_needs_names():
    with pytest.raises(mf.InputError, match="maps names to functions"):
        mf.Library([np.square], 5)
