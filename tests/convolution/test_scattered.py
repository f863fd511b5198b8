"""B-spline transfer between scattered points and a lattice."""

import numpy as np
import pytest

from meanfield_fem.convolution.lattice import Convolution
from meanfield_fem.convolution.scattered import Scattered, covering, faded


def cloud(dim, periodic, spacing, degree):
    points = np.random.default_rng(0).uniform(-0.2, 1.2, (60, dim)).clip(0, 1)
    lattice = covering(np.outer([0, 1], np.ones(dim)), spacing, (periodic,) * dim, degree)
    return points, Scattered(lattice, points)


@pytest.mark.parametrize("periodic", [False, True])
@pytest.mark.parametrize(("dim", "degree"), [(1, 7), (2, 5), (3, 3)])
def test_gathering_is_the_transpose_of_spreading_which_keeps_mass(dim, degree, periodic):
    _, scattered = cloud(dim, periodic, 0.25, degree)
    rng = np.random.default_rng(1)
    masses, fields = rng.normal(size=(2, 60)), rng.normal(size=(11, *scattered.lattice.shape))
    spread = scattered.spread(masses / 2, np.full(masses.shape[1], 2.0)).reshape(2, -1)
    assert spread.sum(axis=1) == pytest.approx(masses.sum(axis=1))
    assert spread @ fields.reshape(11, -1).T == pytest.approx(masses @ scattered.gather(fields).T)


@pytest.mark.parametrize("degree", [3, 5])
def test_the_error_against_the_direct_sum_has_the_order_of_the_splines(degree):
    errors = []
    for spacing in (1 / 12, 1 / 24):
        points, scattered = cloud(2, False, spacing, degree)
        kernel, end = faded(lambda r: r * np.exp(-4 * r**2), np.sqrt(2), scattered.lattice)
        convolution = Convolution(scattered.lattice, kernel, np.linspace(0, end, 50))
        masses = scattered.spread(np.ones((1, 60)), np.ones(60))
        forces = scattered.gather(convolution.forces(masses)[0, 0])
        offsets = points[:, None] - points
        direct = np.einsum("nm,nmi->in", np.exp(-4 * (offsets**2).sum(axis=2)), offsets)
        errors.append(np.linalg.norm(forces - direct))
    assert np.log2(errors[0] / errors[1]) > degree + 0.7


@pytest.mark.parametrize("periodic", [False, True])
def test_a_box_far_thinner_than_the_spacing_has_room_for_its_splines(periodic):
    lattice = covering(np.array([[0, 0], [1, 1e-8]]), 0.1, (False, periodic), 3)
    assert lattice.shape[1] == (1 if periodic else 4)
    spread = Scattered(lattice, np.array([[0, 0], [1, 1e-8]])).spread(np.ones((1, 2)), np.ones(2))
    assert spread.sum() == pytest.approx(2)
