"""Particles counted into densities."""

import dolfinx
import numpy as np
import pytest
from mpi4py import MPI
from scipy.stats import norm

import meanfield_fem as mf

pytestmark = pytest.mark.mpi

X = np.linspace(-6, 6, 61)


@pytest.fixture(scope="module")
def cloud():
    x = np.random.default_rng(0).normal(size=(4, 2, 25_000, 1))
    return mf.Trajectories(x * np.array([1, 0.5])[:, None, None], [0, 1], nu=0.1)


@pytest.mark.parametrize("smoothing", [0, 0.5])
def test_a_histogram_has_unit_mass_and_the_particles_law(cloud, smoothing):
    density = mf.to_density(cloud, axes=[X], smoothing=smoothing)
    np.testing.assert_allclose(density.u.sum(axis=1) * 0.2, 1)
    widths = np.hypot([[1], [0.5]], smoothing)
    np.testing.assert_allclose(density.u, norm.pdf(X, 0, widths), atol=0.015)
    assert density.nu == 0.1
    assert (density.quantum is None) == bool(smoothing)


def test_a_mesh_density_has_unit_mass_and_the_particles_law(cloud):
    density = mf.to_density(cloud, mesh=dolfinx.mesh.create_interval(MPI.COMM_WORLD, 80, [-6, 6]))
    np.testing.assert_allclose(density.mass(), 1)
    np.testing.assert_allclose(density.evaluate(X), norm.pdf(X, 0, [[1], [0.5]]), atol=0.02)


def test_particles_wrap_around_a_box_and_absent_ones_add_nothing():
    x = [[[2.95, -0.5], [np.nan, np.nan], [0.3, 0.3]]]
    paths = mf.Trajectories(x, [0], box=1, species=["a", "a", "b"])
    grid = mf.to_density(paths, axes=[np.arange(4) / 4] * 2, species="a")
    assert grid.periodic == (True, True)
    assert grid.u[0, 0, 2] == grid.u.sum() == 8
    meshed = mf.to_density(paths, mesh=dolfinx.mesh.create_unit_square(MPI.COMM_WORLD, 4, 4))
    assert meshed.mass() == pytest.approx(2 / 3)
    left, right = meshed.evaluate([[1e-9, 0.5], [1 - 1e-9, 0.5]])[0]
    assert [left, right] == pytest.approx([0.8 * 16 / 3] * 2)
    with pytest.raises(mf.InputError, match="more than the periodic box"):
        mf.to_density(paths, axes=[np.linspace(0, 1, 5)] * 2)
