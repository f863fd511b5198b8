from types import SimpleNamespace

import numpy as np
from matplotlib.figure import Figure

from meanfield_fem.core.exploration import Exploration
from meanfield_fem.report.figures import kernel_figure
from meanfield_fem.report.tables import kernel_table

R = np.r_[np.linspace(0, 12, 200), 100]


def fit(known_to):
    """φ = sin r with a tight band up to `known_to`, and wild beyond."""

    def kernel(r):
        return np.sin(r) + 1e3 * np.maximum(r - known_to, 0) * (known_to > 0)

    def band(r, level):
        width = np.where(r < known_to, 0.1, 1e4)
        return kernel(r) - width, kernel(r) + width

    return SimpleNamespace(
        exploration=Exploration(R, np.exp(-(R**2) / 8)),
        kernel=kernel,
        potential=np.cos,
        band=band,
        identifiable=lambda r: r < known_to,
    )


def test_the_limits_follow_what_the_data_determine():
    (ax,) = kernel_figure(fit(5), truth=np.sin).axes
    assert 6 < ax.get_xlim()[1] < 9
    assert -1.5 < ax.get_ylim()[0] < -1 < 1 < ax.get_ylim()[1] < 1.5
    (hatched,) = [shape for shape in ax.collections if shape.get_hatch()]
    assert abs(hatched.get_paths()[0].vertices[:, 0].min() - 5) < 0.01


def test_a_fit_that_determines_nothing_is_drawn_into_the_users_axes():
    figure = Figure()
    ax = figure.subplots()
    assert kernel_figure(fit(0), ax) is figure
    assert "not identifiable" in ax.get_legend_handles_labels()[1]


def test_the_table_spans_a_far_tail_without_starving_the_bulk():
    r = kernel_table(fit(5))["r"]
    assert (r[0], r[-1]) == (0, 100)
    assert (r < 5.2).sum() >= 1000
