import runpy
from pathlib import Path

import numpy as np
import pytest
from mpi4py import MPI
from scipy.stats import norm

import meanfield_fem as mf
from meanfield_fem.studies.rules import drawn, summed


@pytest.mark.parametrize("order", [1, 2])
def test_the_sums_have_their_order_on_a_closed_form(order):
    # For Gaussians, A of φ = r is the mean variance, and b of φ = 3r² is 6ν mean 𝔼|Z| − ½[𝔼|Z|³].
    nu, basis, errors = 0.2, mf.BSplines(16.0, 3, 2), []
    linear, square = np.array([0, 8.0, 16]), np.array([0, 0, 768.0])
    exact = 7 / 12, np.sqrt(2 / np.pi) * (6 * nu * 0.75 * 2**0.5 + 7 / 8 * 8**0.5)
    for cells in (400, 800):
        x, t = np.linspace(-8, 8, cells + 1), np.linspace(0, 1, cells + 1)
        u = norm.pdf(x, scale=1 - t[:, None] / 2)
        A, b = summed(u, 16 / cells, 1 / cells, nu, basis, order)
        errors.append(np.abs(np.array([linear @ A @ linear, square @ b]) - exact))
    assert np.log2(errors[0] / errors[1]) == pytest.approx([order, order], abs=0.15)


def test_draws_have_the_moments_of_their_density():
    x = np.linspace(-8, 8, 401)
    points = drawn(3 * norm.pdf(x, [[-1], [2]], [[0.5], [1]]), x, 20000, np.random.default_rng(0))
    assert points.mean(axis=1) == pytest.approx([-1, 2], abs=0.03)
    assert points.std(axis=1) == pytest.approx([0.5, 1], abs=0.03)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    out = tmp_path_factory.mktemp("figures")
    main = runpy.run_path(str(Path(__file__).parents[2] / "demos" / "theory_mesh.py"))["main"]
    return main(grid=150, out=out, cells=(100, 200, 400), samples=(30, 300), replicates=2), out


def test_the_demo_draws_its_three_figures(demo):
    studies, out = demo
    assert [(out / f"{name}.png").read_bytes()[:4] for name in studies] == 3 * [b"\x89PNG"]


def test_smoother_kernels_converge_faster(demo):
    cubic, opinion, repulsion = (line.slope[0] for line in demo[0]["mesh_rate"].lines)
    assert cubic >= 1.5 > opinion > repulsion > 0


def test_rules_of_higher_order_converge_faster(demo):
    random, riemann, trapezoid, high = (line.slope[0] for line in demo[0]["mesh_rules"].lines)
    assert 0.1 < random < riemann < trapezoid < high
    assert riemann == pytest.approx(1, abs=0.25)


def test_least_squares_is_best_between_too_few_splines_and_too_many(demo):
    study = demo[0]["basis_tradeoff"]
    approximation, quadrature, plain, regularised = (line.mean for line in study.lines)
    assert approximation[0] > quadrature[0]
    assert approximation[-1] < regularised[-1] < 1 < quadrature[-1]
    assert (plain >= approximation).all()
    assert study.lines[0].x[0] < study.findings["best n"] < study.lines[0].x[-1]


@pytest.mark.mpi
def test_a_kernel_of_ones_own_has_the_same_rate_on_any_ranks():
    own = {"kernel": "r*exp(-r^2/4)", "nu": 0.3, "initial": "exp(-x^2)", "cells": [60, 120, 240]}
    (line,) = mf.studies.mesh_rate(**own).lines
    assert line.published is None
    assert line.slope[0] > 1.2
    own |= {"kernel": lambda r: r * np.exp(-(r**2) / 4), "initial": lambda x: np.exp(-(x[0] ** 2))}
    (alone,) = mf.studies.mesh_rate(**own, comm=MPI.COMM_SELF).lines
    assert line.y == pytest.approx(alone.y, rel=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rule": "simpson"}, "Choose one of"),
        ({"case": []}, "Choose one of"),
        ({"cells": [100]}, "at least 2"),
        ({"cells": [100, 10000]}, "Keep to"),
        ({"nu": -1}, "nu must be"),
        ({"kernel": 3}, "kernel"),
        ({"extent": 2, "duration": 0.01, "cells": [20, 40]}, "Raise extent"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(mf.InputError, match=message):
        mf.studies.mesh_rate(**options)
