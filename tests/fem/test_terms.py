"""An external potential and logistic growth, against closed forms."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import meanfield_fem as mf

pytestmark = pytest.mark.mpi


def free(r):
    return 0 * r


def well(x):
    return np.cos(3 * x[0]) / 2 + x[0] * x[1] / 2


@pytest.mark.parametrize("kind", ["interval", "triangle", "quadrilateral", "tetrahedron"])
def test_the_gradient_of_a_cubic_is_exact(box, kind):
    galerkin = mf.ForwardSolver(box(kind, 3, 1), free, 1, degree=1).galerkin
    x = galerkin.quadrature.points.T
    slopes = np.array([1.0, 2, -3])
    gradient = galerkin.gradient_of(lambda x: (slopes @ x) ** 3)
    slopes = slopes[: len(x)]
    np.testing.assert_allclose(gradient, 3 * np.outer(slopes, (slopes @ x) ** 2), atol=1e-10)


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_the_gibbs_state_is_reached_at_full_order(box, degree):
    x, errors = np.linspace(-1, 1, 2001), []
    gibbs = np.exp(-well([x, 0]) / 0.5)
    gibbs *= 2 / np.trapezoid(gibbs, x)
    for n in (12, 24):
        solver = mf.ForwardSolver(box("interval", n, 1), free, 0.5, degree, potential=well)
        errors.append(np.std(solver.solve(lambda x: 1, [0, 60]).evaluate(x)[-1] - gibbs))
    assert np.log2(errors[0] / errors[1]) > degree + 0.7


def test_an_ornstein_uhlenbeck_process_has_its_law_and_free_energy(box, gaussian):
    # V = (x − 1)²/2 moves the mean, and φ = r joins it in narrowing the law.
    t, x = np.linspace(0, 1, 5), np.linspace(-3, 3, 31)
    solver = mf.ForwardSolver(
        box("interval", 40, 6), lambda r: r, 0.5, 4, potential=lambda x: (x[0] - 1) ** 2 / 2
    )
    density = solver.solve(gaussian(1, 0.5), t)
    mean, variance = 1 - np.exp(-t), 0.25 + 0.25 * np.exp(-4 * t)
    exact = [gaussian(1, v)(x[None] - m) for m, v in zip(mean, variance, strict=True)]
    np.testing.assert_allclose(density.evaluate(x), exact, atol=5e-5)
    energy = -np.log(2 * np.pi * np.e * variance) / 4 + variance + (mean - 1) ** 2 / 2
    np.testing.assert_allclose(density.free_energy(), energy, atol=5e-5)
    np.testing.assert_allclose(density.mass(), 1, atol=1e-10)


@pytest.mark.parametrize("kind", ["interval", "triangle"])
@pytest.mark.parametrize(("rate", "crowding"), [(2, 0.5), (2, 0), (-1, 0.5), (0, 3), (0.5, -0.1)])
def test_a_uniform_density_follows_the_logistic_equation(box, kind, rate, crowding):
    t, growth = np.linspace(0, 3, 7), mf.Logistic.of(rate, crowding)
    density = mf.ForwardSolver(box(kind, 3, 0.5), free, 0.1, growth=growth).solve(lambda x: 0.2, t)
    exact = np.exp(rate * t) / (5 + crowding * (np.expm1(rate * t) / rate if rate else t))
    np.testing.assert_allclose(density.mass(), exact, rtol=3e-5)


def test_a_seed_far_below_the_peak_grows_on_time(box):
    def initial(x):
        return np.where(x[0] < -0.5, 1, 1e-9)

    solver = mf.ForwardSolver(box("interval", 80, 1), free, 0, 1, growth=mf.Logistic(1, 1))
    density = solver.solve(initial, [0, np.log(1e9)])
    assert density.evaluate([0.9])[-1, 0] == pytest.approx(0.5, rel=0.01)


def test_a_fisher_wave_keeps_its_shape_and_speed(box):
    def wave(x, t=0):  # Ablowitz and Zeppetella's, of speed 5/√6
        return 3 / (1 + np.exp((x[0] + 10 - 5 * t / 6**0.5) / 6**0.5)) ** 2

    solver = mf.ForwardSolver(box("interval", 60, 40), free, 1, 3, growth=mf.Logistic(1, 3))
    x = np.linspace(-20, 30, 101)
    np.testing.assert_allclose(solver.solve(wave, [0, 8]).evaluate(x)[1], wave([x], 8), atol=2e-4)


def test_a_step_invades_at_fishers_speed_and_stays_positive(box):
    solver = mf.ForwardSolver(box("interval", 120, 40), free, 1, 2, 1e-5, growth=mf.Logistic(1, 1))
    density = solver.solve(lambda x: 1.0 * (x[0] < -35), [0, 0.01, 20, 30])
    assert density.evaluate(np.linspace(-40, 40, 2000)).min() > -1e-5

    def rate(_, u):  # the speed nears 2 only as 2 − 3/2t, so finite differences give the lag
        return np.diff(np.pad(u, 1, "edge"), 2) / 0.1**2 + u * (1 - u)

    u = solve_ivp(rate, (0, 30), 1.0 * (np.arange(800) < 50), t_eval=[20, 30], atol=1e-12).y
    speed = np.diff(density.mass())[-1] / 10
    assert speed == pytest.approx(np.diff(0.1 * u.sum(axis=0))[0] / 10, rel=2e-3)
    assert 1.9 < speed < 2


def test_growth_from_a_narrow_seed_is_no_blow_up(box, gaussian):
    solver = mf.ForwardSolver(
        box("interval", 40, 1), np.ones_like, 0, rtol=1e-4, growth=mf.Logistic(1)
    )
    mass = solver.solve(gaussian(1, 0.025**2, 1e-9), [0, 5]).mass()
    assert mass[1] / mass[0] == pytest.approx(np.exp(5), rel=0.01)


def test_growth_past_the_critical_mass_blows_up_unless_crowded(box, gaussian):
    def solve(growth):  # φ = 1/r on a line has the critical mass 2ν
        mesh = box("interval", 60, 3)
        solver = mf.ForwardSolver(mesh, lambda r: 1 / r, 1, rtol=1e-4, growth=growth)
        return solver.solve(gaussian(1, 0.2), [0, 3])

    with pytest.raises(mf.SolverError, match="blows up"):
        solve(mf.Logistic(1))
    assert solve(mf.Logistic(1, 0.2)).mass()[-1] < 2


def test_crowding_stops_the_collapse_of_a_sticky_kernel(box, gaussian):
    solver = mf.ForwardSolver(
        box("interval", 40, 2), np.sqrt, 0, rtol=1e-4, growth=mf.Logistic(1, 5)
    )
    assert solver.solve(gaussian(1, 0.1), [0, 4]).mass()[-1] > 0


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({"growth": 0.5}, "mf.Logistic"),
        ({"potential": 2.0}, "function of x"),
        ({"potential": lambda x: x**2}, "n values"),
        ({"potential": lambda x: np.log(x[0])}, "finite all over"),
    ],
)
def test_bad_terms_are_refused(box, terms, message):
    with pytest.raises(mf.InputError, match=message):
        mf.ForwardSolver(box("interval", 8, 1), free, 1, **terms)


@pytest.mark.parametrize("arguments", [(np.nan, 1), (1, 0), (1, -2), (1, np.nan), ([1, 2], 1)])
def test_bad_growth_is_refused(arguments):
    with pytest.raises(mf.InputError, match="must be one"):
        mf.Logistic(*arguments)
