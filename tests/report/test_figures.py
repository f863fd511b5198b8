import numpy as np
import pytest
from matplotlib.figure import Figure

from meanfield_fem.core.exploration import Exploration
from meanfield_fem.report.comparisons import MOST_POINTS, Snapshots, on_grid
from meanfield_fem.report.figures import kernel_figure
from meanfield_fem.report.tables import distances

R = np.r_[np.linspace(0, 12, 200), 100]
DECADES = np.geomspace(1e-3, 50, 1500)


class Sine:
    """φ = sin r with a tight band up to `known_to`, and wild beyond."""

    name, exploration = "kernel", Exploration(R, np.exp(-(R**2) / 8))

    def __init__(self, known_to):
        self.known_to = known_to

    def __call__(self, r):
        return np.sin(r) + 1e3 * np.maximum(r - self.known_to, 0) * (self.known_to > 0)

    def band(self, r, level):
        width = np.where(r < self.known_to, 0.1, 1e4)
        return self(r) - width, self(r) + width

    def identifiable(self, r):
        return r < self.known_to


class Gravity(Sine):
    exploration = Exploration(DECADES, np.sin(3 * np.log(DECADES)) ** 2 / DECADES)

    def __call__(self, r):
        return r**-2.0


def test_the_limits_follow_what_the_data_determine():
    (ax,) = kernel_figure(Sine(5), truth=np.sin).axes
    assert 6 < ax.get_xlim()[1] < 9
    assert -1.5 < ax.get_ylim()[0] < -1 < 1 < ax.get_ylim()[1] < 1.5
    (hatched,) = [shape for shape in ax.collections if shape.get_hatch()]
    assert abs(hatched.get_paths()[0].vertices[:, 0].min() - 5) < 0.01


def test_a_fit_that_determines_nothing_is_drawn_into_the_users_axes():
    figure = Figure()
    ax = figure.subplots()
    assert kernel_figure(Sine(0), ax) is figure
    assert "not identifiable" in ax.get_legend_handles_labels()[1]


def test_a_law_across_decades_has_logarithmic_axes():
    (ax,) = kernel_figure(Gravity(100)).axes
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "log")


@pytest.mark.parametrize("rho", [Sine.exploration, Gravity.exploration])
def test_the_rows_span_and_resolve_the_exploration_measure(rho):
    r = distances(rho)
    assert (r[0], r[-1]) == rho.support
    assert (np.diff(r) > 0).all()
    assert (r < rho.quantile(0.995)).sum() >= 1000
    assert np.trapezoid(rho(r), r) == pytest.approx(1, abs=1e-3)


def test_a_large_volume_is_shown_by_a_thinned_plane_through_its_peak():
    x, z = np.linspace(-1, 1, 150), np.arange(4.0)
    points = np.stack(np.meshgrid(x, x, z, indexing="ij"), -1).reshape(-1, 3)
    u = np.exp(-np.sum((points - [0, 0, 2]) ** 2, axis=1)) * np.ones((2, 1))
    seen = Snapshots.of(points, np.arange(2.0), u, 1.1 * u)
    assert on_grid(seen.points)
    assert len(seen.points) <= MOST_POINTS
    np.testing.assert_allclose(seen.observed[0], np.exp(-np.sum(seen.points**2, axis=1)))
    np.testing.assert_allclose(seen.misfit, 0.1)
