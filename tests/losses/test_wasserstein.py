import numpy as np
import pytest
from cases import CASES, distances, relative_error, solve_on_line
from dolfinx import fem, mesh
from mpi4py import MPI
from scipy.stats import norm

import meanfield_fem as mf
from meanfield_fem.core.errors import InputError
from meanfield_fem.fem.density import MeshDensity
from meanfield_fem.losses.simulating.observations import Observations
from meanfield_fem.losses.simulating.pieces import Pieces
from meanfield_fem.losses.simulating.transport import Quantiles, Sinkhorn
from meanfield_fem.losses.simulating.wasserstein import Wasserstein

TIMES = np.array([0.0, 0.5])


def heaps(points, shift=0.0):
    return np.array([norm.pdf(points, shift + t, 0.8).prod(axis=-1) for t in TIMES])


def observe(dim, kind="grid", size=41):
    if kind == "mesh":
        line = mesh.create_interval, 40, [-4.0, 4.0]
        square = mesh.create_rectangle, [[-4.0, -4.0], [4.0, 4.0]], [16, 16]
        create, *arguments = line if dim == 1 else square
        space = fem.functionspace(create(MPI.COMM_WORLD, *arguments), ("Lagrange", 2))
        u = heaps(space.tabulate_dof_coordinates()[:, :dim])
        return Observations(MeshDensity(space, u, TIMES), None)
    axes = [np.linspace(-4, 4, size)] * dim
    u = heaps(np.stack(np.meshgrid(*axes, indexing="ij"), -1))
    u += 1e-3 * np.random.default_rng(0).standard_normal(u.shape)
    return Observations(mf.GridDensity(u, axes, TIMES, periodic=kind == "periodic"), None)


def test_quantiles_give_the_distance_between_gaussians():
    edges = np.linspace(-5, 5, 1001)
    a, b = np.diff(norm.cdf(edges, 0.3, 0.7)), np.diff(norm.cdf(edges, -0.4, 0.9))
    assert Quantiles(edges, a / a.sum())(b / b.sum()) == pytest.approx(0.7**2 + 0.2**2, rel=1e-3)


def test_sinkhorn_gives_the_square_of_a_shift_smaller_than_a_cell():
    points = np.mgrid[-4:4:17j, -4:4:17j].reshape(2, -1).T
    a, b = (norm.pdf(points, centre, 0.8).prod(axis=1) for centre in ([0, 0], [0.2, -0.1]))
    transport = Sinkhorn(np.sum((points[:, None] - points) ** 2, axis=2), 0.5, a / a.sum())
    assert transport(b / b.sum()) == pytest.approx(0.05, rel=1e-2)


@pytest.mark.mpi
@pytest.mark.parametrize("kind", ["grid", "periodic", "mesh"])
@pytest.mark.parametrize("dim", [1, 2])
def test_the_model_has_the_slope_and_about_the_curvature_of_the_distance(dim, kind):
    seen = observe(dim, kind)
    u = 1.02 * heaps(seen.points, 0.05)
    misfit, change = Wasserstein(seen, u), heaps(seen.points) - u
    tangents = (Pieces(iter([(np.arange(row.size), row[:, None])]), 1) for row in change)
    (JJ, rJ), _ = MPI.COMM_WORLD.allreduce(
        sum(misfit.squares(*each) for each in enumerate(tangents))
    )
    slope = (misfit(u + 1e-3 * change) - misfit(u - 1e-3 * change)) / 2e-3
    assert slope == pytest.approx(-2 * rJ, rel=2e-3)
    assert misfit(u + change) - misfit(u) == pytest.approx(JJ - 2 * rJ, rel=0.1)
    assert len(set(MPI.COMM_WORLD.allgather(misfit(u)))) == 1


def test_three_dimensions_are_refused():
    seen = observe(3, size=9)
    with pytest.raises(InputError, match="1D and 2D"):
        Wasserstein(seen, seen.values)


@pytest.mark.mpi
def test_a_kernel_is_learned_from_few_noisy_snapshots():
    case, x, times = CASES["morse"], np.linspace(-8, 8, 161), np.linspace(0, 1, 11)
    u = solve_on_line(case, x, times)
    noise = 0.01 * np.sqrt(np.mean(u**2)) * np.random.default_rng(0).standard_normal(u.shape)
    fit = mf.learn(mf.GridDensity(u + noise, [x], times), nu=case.nu, method="wasserstein")
    r, weights = distances(u, [x])
    lower, upper = fit.band(r)
    assert relative_error(fit.kernel, case.kernel, r, weights) < 0.2
    assert weights @ ((lower <= case.kernel(r)) & (case.kernel(r) <= upper)) > 0.8
    assert fit.trusted
