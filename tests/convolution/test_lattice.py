import numpy as np
import pytest
from scipy import special, stats

from meanfield_fem.convolution.lattice import Convolution, Lattice, RadialSpectrum
from meanfield_fem.core.quadrature import adaptive_breaks


def gaussian(dim, size, width=0.7):
    x, h = np.linspace(-6, 6, size, retstep=True)
    grid = np.array(np.meshgrid(*[x - 0.5] * dim, indexing="ij"))
    masses = stats.norm.pdf(grid, scale=width).prod(axis=0) * h**dim
    return Lattice((size,) * dim, (h,) * dim, (False,) * dim), grid, masses[None]


@pytest.mark.parametrize(("dim", "size"), [(1, 101), (2, 65), (3, 40)])
def test_a_linear_kernel_pulls_towards_the_centre_of_mass(dim, size):
    lattice, grid, masses = gaussian(dim, size)
    forces = Convolution(lattice, lambda r: r, np.array([0, 12.5 * dim**0.5])).forces(masses)
    assert forces[0, 0] == pytest.approx(grid, abs=1e-6)


def test_a_newtonian_kernel_sees_only_the_enclosed_mass():
    lattice, grid, masses = gaussian(2, 65)
    breaks = adaptive_breaks(lambda r: 1 / r, 18)
    forces = Convolution(lattice, lambda r: 1 / r, breaks).forces(masses)
    square = (grid**2).sum(axis=0)
    assert forces[0, 0] == pytest.approx(grid * -np.expm1(-square / 0.98) / square, abs=1e-6)


def test_a_jump_in_the_kernel_costs_no_accuracy():
    lattice, (x,), masses = gaussian(1, 101)
    breaks = adaptive_breaks(lambda r: 1.0 * (r < 1.234), 13)
    forces = Convolution(lattice, lambda r: 1.0 * (r < 1.234), breaks).forces(masses)
    exact = 2 * special.ndtr(x / 0.7) - special.ndtr(np.add.outer([-1.234, 1.234], x) / 0.7).sum(0)
    assert forces[0, 0, 0] == pytest.approx(exact, abs=1e-9)


def test_periodic_images_act_up_to_the_reach():
    x, h = np.linspace(0, 2 * np.pi, 32, endpoint=False, retstep=True)
    convolution = Convolution(Lattice((32,), (h,), (True,)), np.sin, np.array([0, 3 * np.pi]))
    forces = convolution.forces(h * (2 + np.cos(x))[None])
    assert forces[0, 0, 0] == pytest.approx(3 * np.pi * np.sin(x), abs=1e-9)


@pytest.mark.parametrize(("dim", "size"), [(1, 101), (2, 65), (3, 40)])
def test_distances_within_a_gaussian_follow_the_chi_law(dim, size):
    lattice, _, masses = gaussian(dim, size)
    spectrum, r = RadialSpectrum(lattice, 8.0), np.array([0.0, 0.5, 2.0, 8.0])
    within = spectrum.pairs_within(spectrum.power(masses), r)
    assert within == pytest.approx(stats.chi.cdf(r, dim, scale=0.98**0.5), abs=1e-7)
