"""The data of a fit through the solver are shared out, and the ranks do not change what follows."""

import tracemalloc
from dataclasses import astuple
from types import SimpleNamespace

import dolfinx
import numpy as np
import pytest
from mpi4py import MPI
from scipy.spatial import KDTree
from volumes import noisy

import meanfield_fem as mf
from meanfield_fem.convolution import slabs
from meanfield_fem.core import limits
from meanfield_fem.core.fingerprint import alike, fingerprint
from meanfield_fem.losses.simulating import (
    discretisation,
    initial,
    noise,
    observations,
    outline,
    pieces,
    shares,
    wasserstein,
)
from meanfield_fem.losses.simulating.experiment import Experiment
from meanfield_fem.losses.simulating.law import Law
from meanfield_fem.losses.simulating.layout import Layout
from meanfield_fem.losses.simulating.misfit import Likelihood, Residuals
from meanfield_fem.losses.simulating.observations import Observations
from meanfield_fem.losses.simulating.open_space import OpenExperiment
from meanfield_fem.losses.simulating.problem import Quadratic
from meanfield_fem.parts import Sorting

WORLD, NU, TIMES = MPI.COMM_WORLD, 0.2, np.linspace(0, 0.3, 4)
BASIS = mf.BSplines(6.0, 4)
several = pytest.mark.skipif(WORLD.size == 1, reason="one rank shares nothing")


def heap(x, times=TIMES):
    """Return u[time, ...] at x[dim, ...], for φ = r."""
    variances = NU + 0.3 * np.exp(-2 * times)
    square = sum((each - 0.2) ** 2 for each in x)
    return np.array(
        [np.exp(-square / (2 * v)) / (2 * np.pi * v) ** (len(x) / 2) for v in variances]
    )


def on_grid(*shape, times=TIMES, level=0.01, seed=0, **options):
    axes = [np.linspace(-3.5, 3.5, n) for n in shape]
    u = noisy(heap(np.meshgrid(*axes, indexing="ij"), times), level, seed)
    if options.get("masked"):
        u[1], u[2, :2] = np.nan, np.nan
    return mf.GridDensity(u, axes, times, **options)


def on_mesh(comm, cells, degree=2, times=TIMES):
    mesh = dolfinx.mesh.create_rectangle(comm, [[-3, -3], [3, 3]], [cells] * 2)
    space = dolfinx.fem.functionspace(mesh, ("Lagrange", degree))
    x = space.tabulate_dof_coordinates().T[:2]
    i, j = np.floor((x + 3.0101) * 39).astype(int)  # the noise belongs to the place
    table = np.random.default_rng(0).normal(size=(times.size, 240, 240))
    return mf.MeshDensity(space, heap(x, times) + 1e-3 * table[:, i, j], times)


def step(data, comm, loss=Likelihood, with_initial=True):
    """Return the observations, and the figures of one Gauss–Newton step from φ = 0."""
    seen = Observations(data, comm)
    spectral = OpenExperiment.suits(seen)
    experiment = OpenExperiment(seen, NU, loss, 6.0) if spectral else Experiment(seen, NU, loss)
    simulation = experiment.simulate(Law())
    misfit = experiment.misfit(simulation)
    tangents = experiment.tangents(Law(), simulation, BASIS, with_initial)
    model = Quadratic.of(misfit, tangents, simulation.z, BASIS.size + 1, experiment.comm)
    residuals = astuple(Residuals.of(seen, simulation.values))
    seen.learn_noise(simulation.values)
    figures = misfit(simulation.values), misfit.inflation, seen.noise_level(), experiment.resolution
    return seen, [model.H, model.g, *figures, *(value or 0.0 for value in residuals)]


@pytest.fixture
def small_bounds(monkeypatch):
    """Make small data count as large."""
    for module, name, value in [
        (outline, "NODES", 2**10),
        (discretisation, "NODES", 2**10),
        (shares, "EXCERPT", 2**10),
        (observations, "VISIBLE", 2**11),
        (noise, "CENTRES", (2**9, 2**10)),
        (initial, "CANDIDATES", (2**9, 2**8)),
        (initial, "MOST", (20, 20, 20)),
        (pieces, "PIECE", 2**14),
        (wasserstein, "LINE", 2**6),
        (wasserstein, "CELLS", (12, 8)),
    ]:
        monkeypatch.setattr(module, name, value)


@pytest.mark.mpi
@pytest.mark.parametrize("holders", [1, WORLD.size], ids=["one rank holds all", "dealt out"])
def test_points_find_their_places_and_their_neighbours_on_other_ranks(holders):
    points = np.random.default_rng(0).random((300, 2))
    mine = np.flatnonzero(np.arange(300) % holders == WORLD.size - 1 - WORLD.rank)
    places = Sorting(points[mine], WORLD).places()
    np.testing.assert_array_equal(np.lexsort(points.T)[places], mine)
    layout = Layout(points[mine], places, np.full(2, 0.05), WORLD)
    nearest = KDTree(points).query(points[mine], 2)[1][:, 1]
    np.testing.assert_array_equal(layout.beside(1.0 * mine[None])[0], nearest)
    assert layout.gather(mine, layout.thinned(30)).size == pytest.approx(30, abs=2)


CASES = {
    "line": lambda comm: on_grid(200),
    "open": lambda comm: on_grid(40, 36),
    "clean": lambda comm: on_grid(60, 56, level=0),
    "replicates": lambda comm: mf.Replicates([on_grid(4, 20, seed=k, masked=True) for k in (0, 1)]),
    "torus": lambda comm: on_grid(12, 12, level=0.3, periodic=True),
    "mesh": lambda comm: on_mesh(comm, 4, 3),
    "two cells": lambda comm: on_mesh(comm, 1),
}


@several
@pytest.mark.mpi
@pytest.mark.usefixtures("small_bounds")
@pytest.mark.parametrize(
    ("case", "loss"),
    [
        *((case, Likelihood) for case in CASES),
        *((case, wasserstein.Wasserstein) for case in ("line", "open", "mesh")),
    ],
)
def test_a_step_does_not_depend_on_the_number_of_ranks(case, loss):
    (seen, shared), (whole, alone) = (step(CASES[case](c), c, loss) for c in (WORLD, MPI.COMM_SELF))
    assert WORLD.allreduce(seen.values.size) == whole.values.size
    assert seen.other_margins() == whole.other_margins()
    for one, other in zip(shared, alone, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-3 * np.abs(other).max(), rtol=0)
    arrays = whole.values, whole.counts, whole.points.T
    values, counts, points = (whole.layout.gather(a, whole.layout.places >= 0) for a in arrays)
    assert alike(fingerprint(seen.identity()[:3]), fingerprint((values, counts, points.T)))


@several
@pytest.mark.mpi
def test_the_noise_and_the_resolution_of_a_cube_do_not_depend_on_the_number_of_ranks():
    both = [Observations(on_grid(18, 17, 16), comm) for comm in (WORLD, MPI.COMM_SELF)]
    shared, alone = ((o.noise_level(), discretisation.highest_wavenumber(o, o.share)) for o in both)
    assert shared == pytest.approx(alone, rel=1e-9)


@several
@pytest.mark.mpi
@pytest.mark.usefixtures("small_bounds")
@pytest.mark.parametrize("kind", ["open", "torus", "mesh"])
def test_memory_per_rank_falls_with_the_ranks(kind):
    times = np.linspace(0, 0.02, 24)

    def peak(comm, size):
        if kind == "mesh":
            data = on_mesh(comm, size // 5, times=times)
        else:
            data = on_grid(size, size, times=times, periodic=kind == "torus")
        tracemalloc.start()
        step(data, comm, with_initial=False)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(WORLD, 30)  # imports and compiles
    assert peak(WORLD, 160) < (1 / WORLD.size + 0.15) * peak(MPI.COMM_SELF, 160)


@pytest.mark.parametrize("periodic", [False, True])
def test_blurred_noise_is_as_large_as_its_count_says_even_in_corners(periodic):
    u = np.random.default_rng(0).normal(size=(2000, 12, 10))
    data = mf.GridDensity(u, [np.arange(12), np.arange(10)], np.arange(2000), None, periodic)
    ((_, mean, number),) = Observations(data, MPI.COMM_SELF).outline.blurred()
    np.testing.assert_allclose((mean * np.sqrt(number)).std(axis=0), 1, rtol=0.07)


def test_noise_in_the_corners_is_not_taken_for_mass():
    seen = Observations(on_grid(40, 36, times=np.linspace(0, 0.3, 60), level=0.1), MPI.COMM_SELF)
    assert OpenExperiment.suits(seen)


def test_the_box_keeps_to_the_mass_in_a_wide_field_of_noise():
    axes, times = [np.linspace(-60, 60, 400)] * 2, np.linspace(0, 0.3, 12)
    u = noisy(heap(np.meshgrid(*axes, indexing="ij"), times), 0.1, 0)
    seen = Observations(mf.GridDensity(u, axes, times), MPI.COMM_SELF)
    assert np.abs(discretisation.occupied_box(seen)).max() < 8


class Watched:
    """An array that notes what is read of it."""

    def __init__(self, u):
        self.u, self.shape, self.ndim, self.touched = u, u.shape, u.ndim, np.zeros(u.shape, bool)

    def __getitem__(self, index):
        self.touched[index] = True
        return self.u[index]


@pytest.mark.mpi
def test_each_rank_reads_only_its_rows_and_all_hear_of_an_infinity():
    data = on_grid(24, 20, masked=True)
    watched = mf.GridDensity(Watched(data.u), data.axes, TIMES, masked=True)
    Observations(watched, WORLD)
    assert watched.u.touched.mean() == pytest.approx(1 / WORLD.size, abs=1 / 24)
    data.u[3, 20, 3] = np.inf
    with pytest.raises(mf.InputError, match=r"u\[3, 20, 3\] is inf"):
        mf.learn(watched, NU)


@pytest.mark.mpi
def test_the_start_from_replicates_reads_only_its_rows_too(monkeypatch):
    monkeypatch.setattr(slabs, "LARGE", 0)
    each = [on_grid(24, 20, seed=k) for k in (0, 1)]
    watched = [mf.GridDensity(Watched(data.u), data.axes, TIMES) for data in each]
    found = mf.assemble(mf.Replicates(watched), BASIS, NU, "weak")
    assert watched[1].u.touched.mean() == pytest.approx(1 / WORLD.size, abs=1 / 24)
    assert found.b == pytest.approx(mf.assemble(mf.Replicates(each).mean(), BASIS, NU, "weak").b)


@pytest.mark.usefixtures("small_bounds")
def test_data_beyond_the_bounds_of_the_summaries_give_the_kernel():
    fit, r = mf.learn(on_grid(70, 64), NU, "likelihood", basis=BASIS), np.linspace(0.5, 2, 7)
    assert fit.trusted
    assert fit.noise_level == pytest.approx(0.01, rel=0.05)
    np.testing.assert_allclose(fit.kernel(r), r, rtol=0.02)
    (shown,) = fit.comparisons
    assert len(shown.points) <= 2**10
    assert shown.misfit == pytest.approx(np.full(TIMES.size, 0.01), rel=0.1)


@pytest.mark.mpi
def test_data_that_the_ranks_cannot_hold_are_refused_unread():
    axes = [np.arange(10.0**5)] * 2
    huge = mf.GridDensity(SimpleNamespace(shape=(1000, 10**5, 10**5)), axes, np.arange(1000))
    with pytest.raises(mf.InputError, match=r"samples needs about [\d,.]+ GB .* bin or thin"):
        mf.learn(huge, NU, "likelihood")


@pytest.mark.mpi
def test_a_default_that_has_no_room_to_simulate_says_so(monkeypatch):
    monkeypatch.setattr(shares, "BYTES", limits.memory())
    fit = mf.learn(on_grid(100), NU)
    assert (fit.method, fit.trusted) == ("probabilistic", False)
    assert "GB of memory" in fit.verdict
