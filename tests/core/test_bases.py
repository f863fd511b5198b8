import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import BSpline

import meanfield_fem as mf
from meanfield_fem.core.exploration import Exploration
from meanfield_fem.core.quadrature import sample_weights

R = np.linspace(0, 3, 61)


@given(st.integers(0, 5), st.lists(st.floats(0.01, 1), min_size=1, max_size=12))
def test_splines_their_slopes_and_integrals_are_scipys(degree, steps):
    basis = mf.BSplines.on(np.cumsum([0, *steps]), degree)
    r = np.linspace(0, basis.reach, 37) * (1 - 1e-9)
    theirs = BSpline(basis.knots, np.eye(basis.size), degree)
    assert basis(r) == pytest.approx(theirs(r), abs=1e-12)
    splines, matrix = basis.antiderivative()
    integral = theirs.antiderivative()
    assert splines(r) @ matrix == pytest.approx(integral(r) - integral(basis.reach), abs=1e-12)
    if degree:
        splines, matrix = basis.derivative()
        assert splines(r) @ matrix == pytest.approx(theirs(r, 1), abs=1e-9)


def test_a_basis_vanishes_beyond_its_reach():
    assert not mf.BSplines(2, 9)([2.01, np.inf]).any()
    assert not mf.Functions([np.exp], 2)([2.01, np.inf]).any()


def test_logarithmic_knots_have_a_constant_ratio():
    assert mf.BSplines.logarithmic(0.01, 100, 8).breaks == pytest.approx([0, 0.01, 0.1, 1, 10, 100])


def test_quantile_knots_hold_equal_shares():
    r = np.linspace(0, 1, 1001)
    basis = mf.BSplines.quantiles(Exploration(r, r), size=5, degree=1)
    assert basis.breaks**2 == pytest.approx([0, 0.25, 0.5, 0.75, 1], abs=1e-6)


def test_functions_with_jumps_and_poles_turn_into_splines():
    basis = mf.Functions([lambda r: r**-0.5, lambda r: 1.0 * (r < 1.23), np.sin], 3)
    splines, change = basis.as_splines()
    assert splines(R[1:]) @ change == pytest.approx(basis(R[1:]), abs=1e-7)


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: mf.BSplines(-1), "reach"),
        (lambda: mf.BSplines(1, 3), "size"),
        (lambda: mf.BSplines(1, 10**6), "limit"),
        (lambda: mf.BSplines.on([0, 2, 1]), "sorted"),
        (lambda: mf.Functions([lambda r: r if r < 1 else 0], 2), "np.where"),
    ],
)
def test_a_bad_basis_is_named(build, words):
    with pytest.raises(mf.InputError, match=words):
        build()


def test_sample_weights_are_of_sixth_order_on_an_uneven_grid():
    grids = [np.linspace(1, 2, n) ** 2 for n in (40, 80)]
    errors = [sample_weights(t) @ np.exp(t) - np.exp(4) + np.e for t in grids]
    assert np.log2(errors[0] / errors[1]) > 5.5


@given(st.lists(st.floats(1e-3, 10), min_size=1, max_size=15))
def test_sample_weights_are_positive_and_exact_for_lines(steps):
    t = np.cumsum([0, *steps])
    weights = sample_weights(t)
    assert weights.min() > 0
    assert weights @ (1 + t) == pytest.approx(t[-1] + t[-1] ** 2 / 2)
