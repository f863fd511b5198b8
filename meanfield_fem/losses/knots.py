"""A spline basis whose reach and knots suit the data."""

import numpy as np

from ..core.bases import BSplines
from ..core.exploration import Exploration
from ..core.types import Array


def graded_splines(exploration: Exploration, resolution: float, size: int = 96) -> BSplines:
    """Return cubic splines over all of ρ's support, finer than the data can resolve φ.

    The prior does the smoothing, so the basis only has to stay out of its way. Knots lie about
    `resolution` apart, closer towards 0 and wider in ρ's tail, as far as `size` allows.
    """
    r, typical = exploration.r, float(exploration.quantile(0.68))
    tail = 1 - np.interp(r, exploration.quantile(p := np.linspace(0, 1, 2001)), p)
    closeness = (tail + 1e-3) ** 0.25 * (1 + 0.1 * typical / (r + resolution / 2))
    count = np.r_[0, np.cumsum(np.diff(r) * closeness[1:])] / resolution
    intervals = int(np.clip(count[-1], 24, size - 3))
    inner = np.interp(np.linspace(0, count[-1], intervals + 1)[1:], count, r)
    # Where noise has cut ρ's tail short, pairs still act beyond it. At a wall it ends steeply.
    last, before = exploration([0.999 * r[-1], 0.9 * r[-1]]) / exploration.density.max()
    cut_short = last > 1e-7 and before < 3e-3
    return BSplines.on(np.r_[0, inner, r[-1] * np.array([1.15, 1.3, 1.5][: 3 * cut_short])])


def sampled_splines(pairs: Array, nearest: Array, reach: float, size: int, wide: bool) -> BSplines:
    """Return cubic splines for samples of the distances between pairs and to nearest neighbours.

    Half of the knots follow ρ, flattened. The rest are even in log r, from where the closest pairs
    are if the kernel may span many decades (`wide`), and else from a fraction of the typical pair.
    None is wasted where pairs never come.
    """
    inside = pairs[pairs < reach] if np.sum(pairs < reach) > 100 else np.linspace(0, reach, 101)
    closest = float(np.r_[nearest, pairs, reach / 2].min())
    core = 0.0 if wide else float(np.quantile(inside, 0.68)) / 5
    start = 0.95 * max(closest, float(np.quantile(nearest, 0.01)) / 10 if nearest.size else 0)
    start = min(max(start, reach * 1e-7, core / 10), reach / 2)
    r = np.geomspace(start, reach, 2001)
    counts, edges = np.histogram(inside, 40, (0, reach))
    density = np.interp(r, (edges[1:] + edges[:-1]) / 2, (counts + 0.003 * counts.max()) ** 0.25)
    even, logs = np.r_[0, np.cumsum(np.diff(r) * density[1:])], np.log((r + core) / (start + core))
    blend = even / even[-1] + (2 if wide else 1) * logs / logs[-1]
    return BSplines.on(np.r_[0, np.interp(np.linspace(0, blend[-1], size - 3), blend, r)])
