"""Simulated particles against closed forms, and against sums written out in NumPy."""

import itertools

import numpy as np
import pytest
from mpi4py import MPI
from scipy.integrate import quad, solve_ivp

import meanfield_fem as mf
from meanfield_fem.particles.tabulation import look_up, tabulate

pytestmark = pytest.mark.mpi


def spring(r):
    return r


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def pull(phi, x, shift=0.0):
    """Return K(xⱼ + shift − xᵢ) as [i, j, dim]."""
    z = x[None] + shift - x[:, None]
    r = np.linalg.norm(z, axis=-1, keepdims=True)
    r[r == 0] = 1
    return phi(r) * z / r


def kepler(times, **options):
    """A planet at the far end of an ellipse with e = 0.75, with times in periods."""
    period = 2 * np.pi / 1.75**1.5
    return mf.simulate(
        mf.kernels.gravity(),
        [[0, 0], [1, 0]],
        period * np.asarray(times),
        order=2,
        velocities=[[0, 0], [0, 0.5]],
        masses=[1, 1e-30],
        normalization="sum",
        **options,
    )


@pytest.mark.parametrize("name", sorted(mf.kernels.NAMED))
def test_a_table_matches_its_kernel_over_many_decades(name):
    kernel = mf.kernels.NAMED[name]()
    r = np.r_[np.geomspace(1e-6, 1e6, 997), 3 - 1e-9, 3 + 1e-9, 4 - 1e-9, 4 + 1e-9]
    table = tabulate([("phi", kernel, 1)], 1.7, np.inf)
    values = r * [look_up(table.cells, 0, table.first, s) for s in r**2]
    np.testing.assert_allclose(values, kernel(r), rtol=1e-8, atol=1e-11)
    assert table.jumps == (name in ("opinion", "exponential_morse", "cucker_smale"))


@pytest.mark.parametrize("dim", [1, 2, 5])
def test_springs_contract_exponentially_with_no_frames_between(dim):
    x = normal(3, 6, dim)
    centre = x.mean(axis=1, keepdims=True)
    end = mf.simulate(spring, x, [1, 4]).positions[:, -1]
    np.testing.assert_allclose(end, centre + (x - centre) * np.exp(-3), atol=1e-8)


def test_a_kepler_orbit_closes():
    np.testing.assert_allclose(kepler([0, 2]).positions[0, -1, 1], [1, 0], atol=1e-6)


def test_a_fixed_step_has_order_4_and_no_drift_in_energy():
    ends = [mf.simulate(spring, [[-1], [1]], [0, 1], order=2, step=h) for h in (0.1, 0.05)]
    errors = [abs(end.velocities[0, 1, 0, 0] - np.sin(1)) for end in ends]
    assert np.log2(errors[0] / errors[1]) == pytest.approx(4, abs=0.3)
    paths = kepler(np.linspace(0, 30, 301), step=0.04)
    x, v = paths.positions[0, :, 1], paths.velocities[0, :, 1]
    error = abs((v**2).sum(axis=1) / 2 - 1 / np.linalg.norm(x, axis=1) + 0.875)
    assert error[-50:].max() < 2 * error[:50].max() < 0.01


def test_a_fixed_step_has_order_5_in_a_first_order_system():
    ends = [mf.simulate(spring, [[-1], [1]], [0, 1], step=h).positions for h in (0.1, 0.05)]
    errors = [abs(x[0, 1, 1, 0] - np.exp(-1)) for x in ends]
    assert np.log2(errors[0] / errors[1]) == pytest.approx(5, abs=0.2)


def test_inertial_particles_keep_their_energy_and_momentum():
    kernel, m = mf.kernels.lennard_jones(), np.arange(1.0, 10)
    start = 1.2 * np.indices((3, 3)).reshape(2, -1).T
    paths = mf.simulate(
        kernel,
        start,
        [0, 2],
        order=2,
        velocities=0.4 * normal(9, 2),
        masses=m,
        coupling="inertial",
        normalization="sum",
    )
    x, v, (i, j) = paths.positions[0], paths.velocities[0], np.triu_indices(9, 1)
    bonds = kernel.potential(np.linalg.norm(x[:, i] - x[:, j], axis=-1)).sum(axis=1)
    assert np.ptp(bonds + (v**2).sum(axis=2) @ m / 2) < 1e-6
    np.testing.assert_allclose(m @ v[1], m @ v[0], atol=1e-12)


def test_uniform_alignment_relaxes_to_the_mean_velocity():
    v = normal(5, 2)
    paths = mf.simulate(
        None, normal(5, 2, seed=1), [0, 1], order=2, velocities=v, alignment=lambda r: 2
    )
    expected = v.mean(axis=0) + (v - v.mean(axis=0)) * np.exp(-2)
    np.testing.assert_allclose(paths.velocities[0, 1], expected, atol=1e-8)


def test_ornstein_uhlenbeck_particles_have_the_exact_mean_and_variance():
    x = mf.simulate(None, np.ones((400, 100, 1)), [0, 1], 0.3, drift=lambda x: -2 * x).positions
    assert x[:, 1].mean() == pytest.approx(np.exp(-2), abs=0.006)
    assert x[:, 1].var() == pytest.approx(0.15 * (1 - np.exp(-4)), rel=0.02)


def test_a_fixed_step_with_noise_is_euler_maruyama():
    start = np.ones((400, 100, 1))
    x = mf.simulate(None, start, [0, 1], 0.3, drift=lambda x: -x, step=0.5).positions[:, 1]
    assert x.mean() == pytest.approx(0.25, abs=0.01)
    assert x.var() == pytest.approx(0.3 * 1.25, rel=0.02)


def test_noise_on_the_velocities_spreads_positions_as_t_cubed():
    paths = mf.simulate(None, np.zeros((100, 100, 2)), [0, 2], 0.5, order=2)
    assert paths.velocities[:, 1].var() == pytest.approx(2, rel=0.03)
    assert paths.positions[:, 1].var() == pytest.approx(8 / 3, rel=0.03)


def test_a_noisy_pair_with_a_hard_core_reaches_its_gibbs_law():
    kernel = mf.kernels.power_law(2, 1, 1, -7)
    x = mf.simulate(kernel, np.tile([[0.0], [1.0]], (2000, 1, 1)), [0, 2, 3], 0.2).positions

    def moment(p):
        return quad(lambda r: r**p * np.exp(-kernel.potential(r) / 0.4), 0.3, 5)[0]

    assert np.diff(x, axis=2).min() > 0  # none has jumped through the core
    assert np.diff(x[:, 1:], axis=2).mean() == pytest.approx(moment(1) / moment(0), rel=0.01)


def test_a_fast_particle_does_not_skip_a_short_ranged_kernel():
    wall = mf.kernels.bounded_confidence(-5000, 0.5)
    paths = mf.simulate(wall, [[0], [50]], [0, 100], order=2, velocities=[[1], [0]])
    np.testing.assert_allclose(paths.velocities[0, 1, :, 0], [0, 1], atol=1e-5)


def test_species_act_on_each_other_as_listed():
    x, species = normal(4, 2), np.array(["a", "b", "a", "b"])
    strengths = {("a", "a"): 1, ("a", "b"): -0.5, ("b", "a"): 2, ("b", "b"): 0}
    phi = {pair: lambda r, s=s: s * np.tanh(r) for pair, s in strengths.items()}
    weights = np.array([[strengths[a, b] for b in species] for a in species])[..., None]

    def rate(t, y):
        return (weights * pull(np.tanh, y.reshape(4, 2))).mean(axis=1).ravel()

    expected = solve_ivp(rate, (0, 1), x.ravel(), rtol=1e-11, atol=1e-11).y[:, -1]
    end = mf.simulate(phi, x, [0, 1], species=species).positions[0, 1]
    np.testing.assert_allclose(end.ravel(), expected, atol=1e-7)


@pytest.mark.parametrize(("count", "reach"), [(8, 0.8), (8, 2.5), (220, 0.4)])
def test_periodic_images_act_within_the_reach(count, reach):
    box, kernel = np.array([[2.0, 0], [0.5, 2]]), mf.kernels.bounded_confidence(-3, reach)
    x = np.random.default_rng(0).random((count, 2)) @ box
    wide = 1 + int(reach)
    shifts = np.array(list(itertools.product(range(-wide, wide + 1), repeat=2))) @ box

    def rate(t, y):
        return sum(pull(kernel, y.reshape(-1, 2), s).sum(axis=1) for s in shifts).ravel()

    expected = solve_ivp(rate, (0, 0.3), x.ravel(), rtol=1e-7, atol=1e-7).y[:, -1]
    paths = mf.simulate(kernel, x, [0, 0.3], box=box, reach=reach, normalization="sum")
    np.testing.assert_allclose(paths.positions[0, 1].ravel(), expected, atol=2e-5)


@pytest.mark.parametrize("nu", [0, 0.1])
def test_a_run_depends_on_neither_the_ranks_nor_the_other_runs(nu):
    x, kernel = normal(5, 6, 2), mf.kernels.morse()
    shared = mf.simulate(kernel, x, [0, 0.5, 1], nu, seed=3).positions
    alone = mf.simulate(kernel, x[:4], [0, 0.5, 1], nu, seed=3, comm=MPI.COMM_SELF).positions
    np.testing.assert_allclose(shared[:4], alone, atol=1e-8)
    whole = mf.simulate(kernel, x, [0, 0.5, 1], nu, seed=3, comm=MPI.COMM_SELF).positions
    np.testing.assert_array_equal(shared, whole)


def test_a_collision_is_dated_and_keeps_the_frames_before_it():
    start = [[[0], [5]], [[0], [1]]]  # r³ = 1 − 3t in the second run
    with pytest.raises(mf.SolverError, match=r"Run 1 cannot pass t = 0\.3333") as caught:
        mf.simulate(mf.kernels.gravity(), start, np.linspace(0, 1, 11))
    assert caught.value.partial.times[-1] == pytest.approx(0.3)
    assert np.ptp(caught.value.partial.positions[1, -1]) == pytest.approx(0.1 ** (1 / 3))


def test_a_diffusion_of_minus_zero_is_none():
    start = np.random.default_rng(0).normal(size=(4, 2))
    plus, minus = (mf.simulate(lambda r: r * (r < 1), start, [0, 0.2], nu) for nu in (0.0, -0.0))
    np.testing.assert_array_equal(minus.positions, plus.positions)


def test_a_run_too_stiff_to_finish_stops_early():
    with pytest.raises(mf.SolverError, match=r"cannot pass t = 5\.\d") as caught:
        mf.simulate(lambda r: 1e5 * (r - 1), [[0], [2]], [5, 5.001, 1e5], 0.1)
    assert caught.value.partial.times.tolist() == [5, 5.001]


@pytest.mark.parametrize("nu", [0, 0.1])
def test_a_force_that_is_not_finite_at_the_start_stops_that_run_there(nu):
    with pytest.raises(mf.SolverError, match="Run 1 cannot pass t = 0:"):
        mf.simulate(
            lambda r: np.where(r < 0.5, np.nan, r), [[[0], [3]], [[0], [0.2]]], [0, 0.1], nu
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": [0.0, 1.0]}, "In one dimension"),
        ({"velocities": np.zeros((2, 1))}, "order=2"),
        ({"order": 2, "velocities": np.zeros(3)}, "velocities has shape"),
        ({"phi": lambda r: 1 if r < 1 else 0}, "np.where"),
        ({"phi": mf.kernels.gravity}, "Call it"),
        ({"phi": {(0, 0): spring}, "species": [0, 1]}, r"pair \(0, 1\)"),
        ({"drift": lambda x: x[..., 0]}, "same shape"),
        ({"step": 1e-12}, "Lengthen"),
        ({"normalization": "none"}, "'mean', 'sum'"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(mf.InputError, match=message):
        mf.simulate(**{"phi": spring, "start": [[0.0], [1.0]], "times": [0, 1]} | options)
