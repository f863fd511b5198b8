"""From paths that a plain NumPy solver, or nature, made, back to the law of interaction."""

import ase.io
import numpy as np
import pandas as pd
import pytest
from mpi4py import MPI
from scipy.integrate import solve_ivp

import meanfield_fem as mf


def swarm(r):
    return r * (np.exp(-(r**2) / 8) - 3 * np.exp(-(r**2)))


def pull(kernel, x, of=None):
    """(1/N) Σⱼ K(xⱼ − xᵢ), or with `of` (1/N) Σⱼ a(r) (ofⱼ − ofᵢ), for x[..., particle, dim]."""
    offsets = x[..., None, :, :] - x[..., None, :]
    r = np.linalg.norm(offsets, axis=-1, keepdims=True) + 1e-100
    along = offsets / r if of is None else of[..., None, :, :] - of[..., None, :]
    return (kernel(r) * along).mean(axis=-2)


def diffusing(rate, shape, frames, nu=0.005, seed=0):
    """Heun's scheme, with frames 0.01 apart."""
    random = np.random.default_rng(seed)
    x = [random.uniform(-2, 2, shape)]
    for _ in range(frames - 1):
        kicked, first = x[-1] + np.sqrt(0.02 * nu) * random.normal(size=shape), rate(x[-1])
        x.append(kicked + 0.005 * (first + rate(kicked + 0.01 * first)))
    return np.stack(x, axis=1), 0.01 * np.arange(frames)


def flowing(rate, start, times):
    def flat(_, y):
        return np.ravel(rate(y.reshape(start.shape)))

    solution = solve_ivp(flat, times[[0, -1]], start.ravel(), t_eval=times, rtol=1e-9, atol=1e-11)
    return solution.y.T.reshape(-1, *start.shape)


def error(curve, truth):
    return curve.exploration.error(curve, truth)


@pytest.fixture(scope="module")
def stochastic():
    return diffusing(lambda x: pull(swarm, x), (40, 12, 2), 300)


@pytest.mark.parametrize("blur", [0.0, 0.01])
def test_neither_kernel_nor_viscosity_is_biased_by_errors_of_measurement(stochastic, blur):
    x, t = stochastic
    fit = mf.learn(mf.Trajectories(x + blur * np.random.default_rng(1).normal(size=x.shape), t))
    r, weights = fit.exploration.rule()
    lower, upper = fit.band(r)
    assert fit.trusted
    assert error(fit.curve(), swarm) < 0.05
    assert weights @ ((lower <= swarm(r)) & (swarm(r) <= upper)) > 0.8
    assert fit.nu == pytest.approx(0.005, rel=0.03)
    assert fit.setting.localisation == pytest.approx(blur, abs=5e-4)


def test_a_short_kernel_with_steps_does_not_pass_for_a_smooth_one():
    def opinion(r):
        return 4 * r * np.select([r < 0.5, r < 0.8], [1, 0.2])

    start, t = np.random.default_rng(2).uniform(-2, 2, (4, 60, 2)), 0.02 * np.arange(150)
    fit = mf.learn(mf.simulate(opinion, start, t, nu=0.002, seed=2, step=0.01))
    assert fit.trusted and error(fit.curve(), opinion) < 2 * fit.curve().uncertainty


def test_the_equations_are_those_of_a_direct_sum(stochastic):
    x, t = stochastic[0][:3, :40], stochastic[1][:40]
    basis = mf.BSplines(7, 9)
    F = np.stack([pull(lambda r, k=k: basis(r)[..., k], x[:, :-1]) for k in range(9)], -1)
    equations, rows = mf.assemble(mf.Trajectories(x, t), basis), F.reshape(-1, 9)
    assert pytest.approx(2 * rows.T @ rows / len(rows), abs=1e-10) == equations.A
    assert equations.b == pytest.approx(
        200 * np.diff(x, axis=1).ravel() @ rows / len(rows), abs=1e-9
    )
    assert equations.covariance == pytest.approx(
        0.01 * equations.A / (36 * 0.39), rel=0.15, abs=1e-6
    )


@pytest.mark.mpi
def test_ranks_share_a_memory_map_and_agree(tmp_path):
    x, t = diffusing(lambda x: pull(swarm, x), (1, 40, 2), 700)
    np.save(tmp_path / "x.npy", x)
    paths = mf.Trajectories(np.load(tmp_path / "x.npy", mmap_mode="r"), t)
    shared, alone = (mf.learn(paths, comm=comm) for comm in (None, MPI.COMM_SELF))
    assert shared.kernel(t) == pytest.approx(alone.kernel(t), abs=1e-6)


def test_lost_particles_and_gaps_in_time_do_no_harm(stochastic):
    x, t = stochastic
    kept = np.r_[:100, 160:300:2]
    x = x[:, kept].copy()
    x[np.random.default_rng(0).random(x.shape[:2]) < 0.1] = np.nan
    fit = mf.learn(mf.Trajectories(x, t[kept]))
    assert error(fit.curve(), swarm) < 2 * fit.curve().uncertainty < 0.12
    assert fit.nu == pytest.approx(0.005, rel=0.03)


def test_an_external_drift_is_noticed_and_then_fitted(shared_tmp):
    x, t = diffusing(
        lambda x: pull(swarm, x) + np.array([2, 0]) - x[..., ::-1] * [1, -1], (20, 10, 2), 200
    )
    paths = mf.Trajectories(x, t)
    assert "drift=True" in mf.learn(paths).verdict
    mf.learn(paths, drift=True).save(shared_tmp / "fit.h5")
    fit = mf.load(shared_tmp / "fit.h5")
    assert fit.trusted
    assert error(fit.curve(), swarm) < 0.1
    assert fit.parameters["drift y: x"] == pytest.approx(1, abs=0.03)
    assert np.isfinite(fit.predict(x[:2, 0], t[:5]).positions).all()


def test_species_that_act_unequally_each_get_their_kernel():
    prey = np.arange(12) < 8
    strengths = np.where(prey[:, None], np.where(prey, 1, -2), np.where(prey, 3, 0.5))[..., None]
    start, t = np.random.default_rng(0).normal(size=(6, 12, 2)), np.linspace(0, 2, 60) ** 1.2
    x = flowing(lambda x: pull(lambda r: strengths * r / (1 + r**2), x), start, t).swapaxes(0, 1)
    fit = mf.learn(mf.Trajectories(x, t, species=np.where(prey, "prey", "wolf")))
    for pair, strength in [(("prey", "wolf"), -2), (("wolf", "prey"), 3), (("prey", "prey"), 1)]:
        assert error(fit.curve(pair), lambda r, s=strength: s * r / (1 + r**2)) < 0.01
    with pytest.raises(mf.InputError, match="Choose one of"):
        fit.kernel(1.0)


@pytest.mark.parametrize(("blur", "bound"), [(0, 0.01), (1e-3, 0.1)])
def test_force_and_alignment_come_from_positions_alone(blur, bound):
    def aligning(r):
        return 1.5 / (1 + r**2) ** 0.7

    random, t = np.random.default_rng(0), np.linspace(0, 4, 201)
    start = random.normal(size=(2, 4, 15, 2))
    x = flowing(lambda y: [y[1], pull(swarm, y[0]) + pull(aligning, y[0], y[1])], start, t)[:, 0]
    fit = mf.learn(
        mf.Trajectories((x + blur * random.normal(size=x.shape)).swapaxes(0, 1), t),
        order=2,
        alignment=True if blur else None,
    )
    assert error(fit.curve(), swarm) < bound
    assert error(fit.curve(term="alignment"), aligning) < bound


@pytest.mark.parametrize("coupling", ["gravitational", "inertial"])
def test_masses_scale_the_force_and_not_the_alignment(coupling):
    start, velocities = np.random.default_rng(0).normal(size=(2, 4, 10, 2))
    model = {"order": 2, "coupling": coupling}
    paths = mf.simulate(
        swarm,
        start,
        np.linspace(0, 2, 101),
        velocities=velocities,
        masses=np.arange(1, 11) / 2,
        alignment=lambda r: np.exp(-r),
        **model,
    )
    assert error(mf.learn(paths, **model).curve(term="alignment"), lambda r: np.exp(-r)) < 0.01


def test_masses_may_be_inertial():
    random, t = np.random.default_rng(0), np.linspace(0, 4, 101)
    masses = random.uniform(0.5, 3, 10)
    y = flowing(
        lambda y: [y[1], pull(swarm, y[0]) / masses[:, None]], random.normal(size=(2, 10, 2)), t
    )
    paths = mf.Trajectories(y[:, 0], t, velocities=y[:, 1], masses=masses)
    fit = mf.learn(paths, order=2, coupling="inertial")
    assert error(fit.curve(), swarm) < 0.01
    assert len(fit.estimate.curves) == 1


def test_paths_that_wrap_around_a_box_are_followed():
    def rate(x):
        offsets = (x[:, None] - x[:, :, None] + 2) % 4 - 2
        return (-8 * offsets * np.exp(-3 * (offsets**2).sum(-1, keepdims=True))).mean(axis=2)

    x, t = diffusing(rate, (20, 20, 2), 150, nu=0.002)
    fit = mf.learn(mf.Trajectories(x % 4, t, box=4))
    assert error(fit.curve(), lambda r: -8 * r * np.exp(-3 * r**2)) < 0.08


@pytest.mark.parametrize("options", [{}, {"relative_to": 0}])
def test_the_planets_obey_an_inverse_square_law(data_dir, options):
    masses = {"mercury": 3.301e23, "venus": 4.867e24, "earth": 5.972e24, "moon": 7.346e22}
    masses |= {"mars": 6.417e23, "jupiter": 1.8985e27, "saturn": 5.684e26, "uranus": 8.66e25}
    masses |= {"neptune": 1.0295e26, "pluto": 1.53e22}
    state = np.full((3659, 11, 6), np.nan)
    state[:, 0] = 0
    for k, name in enumerate(masses, start=1):
        file = data_dir / f"jpl_horizons/{name}.txt"
        rows = pd.read_csv(file, skiprows=1, header=None, usecols=range(2, 8), nrows=3659)
        state[: len(rows), k] = rows
    sun, t = 1.988415828e30, 86400.0 * np.arange(3659)
    x, v = np.split(state, 2, axis=2)
    paths = mf.Trajectories(x, t, velocities=v, masses=[sun, *masses.values()])
    fit = mf.learn(paths, order=2, normalization="sum", **options)
    assert fit.trusted
    r = np.nanmean(np.linalg.norm(x[:, 1:], axis=2), axis=0)
    assert np.polyfit(np.log(r), np.log(fit.kernel(r)), 1)[0] == pytest.approx(-2, abs=0.01)
    assert np.mean(sun * fit.kernel(r) * r**2) == pytest.approx(1.3271244e11, rel=0.005)


def lammps(path, frames=":"):
    atoms = ase.io.read(path, frames, format="lammps-dump-text")
    x, forces = [a.positions for a in atoms], [a.get_forces() for a in atoms]
    species = atoms[0].numbers if np.ptp(atoms[0].numbers) else None
    box = atoms[0].cell.lengths()
    return mf.Trajectories(x, np.arange(len(x)), forces=forces, box=box, species=species)


def test_a_melt_gives_the_lennard_jones_force_and_its_lattice_does_not(data_dir):
    fit = mf.learn(lammps(data_dir / "lj_melt/dump.lammpstrj.gz"))
    assert fit.trusted
    assert error(fit.curve(), lambda r: (24 * r**-7 - 48 * r**-13) * (r < 2.5)) < 0.005
    assert fit.kernel(1.1215) < 0 < fit.kernel(1.1235)
    assert not mf.learn(lammps(data_dir / "lj_melt/dump.lammpstrj.gz", ":1")).trusted


def test_a_mixture_gives_three_wells_whose_cutoffs_pass_half_the_box(data_dir):
    fit = mf.learn(lammps(data_dir / "lj_nexe/dump.lammpstrj"))
    wells = {
        (1, 1): (0.0037055, 2.73, 6),
        (2, 1): (0.0063234, 3.472, 8),
        (2, 2): (0.02206, 3.92, 10),
    }
    for pair, (depth, sigma, cutoff) in wells.items():
        zero, shift = sigma * 2 ** (1 / 6), 4 * ((sigma / cutoff) ** 12 - (sigma / cutoff) ** 6)
        assert fit.kernel(zero - 0.01, pair) < 0 < fit.kernel(zero + 0.01, pair)
        assert fit.potential(zero, pair) == pytest.approx(-depth * (1 + shift), rel=0.02)


def test_pedestrians_come_and_go_and_are_moved_by_more_than_each_other(data_dir):
    file = data_dir / "pedestrians/traj_UNI_CORR_500_01.txt"
    table = pd.read_csv(file, sep=r"\s+", comment="#", header=None)
    x = np.stack([table.pivot(index=1, columns=0, values=axis) for axis in (2, 3)], axis=-1)
    fit = mf.learn(mf.Trajectories(x, np.unique(table[1]) / 25))
    assert np.isfinite(fit.band(np.linspace(0, 20, 50))).all()
    assert not fit.trusted
    assert "something besides the pairs" in fit.verdict


@pytest.mark.mpi
def test_bad_requests_are_named():
    x, t = np.random.default_rng(0).normal(size=(6, 5, 2)), np.arange(6)
    for paths, options, words in [
        (mf.Trajectories(x, t), {"order": 3}, "order must be"),
        (mf.Trajectories(x, t), {"normalisation": "sum"}, "'normalization'"),
        (mf.Trajectories(x, t), {"alignment": True}, "order=2"),
        (mf.Trajectories(x[:1], t[:1]), {}, "at least 2 frames"),
        (mf.Trajectories(x[:, :1], t), {}, "nothing interacts"),
    ]:
        with pytest.raises(mf.InputError, match=words):
            mf.learn(paths, **options)
