"""A spline basis whose reach and knots suit the data."""

import numpy as np

from ..core.bases import BSplines
from ..core.equations import NormalEquations
from ..core.exploration import Exploration
from ..core.types import Array

SIGNIFICANT = 5.0  # standard errors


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


def refined_splines(equations: NormalEquations, most: int) -> BSplines | None:
    """Return the splines with knots added where they are too coarse, or None if nowhere.

    Where knots lie close enough, any one could go unnoticed. So the intervals are halved beside
    each knot at which the fit's highest derivative jumps by far more than its standard error.
    """
    splines = derived = equations.basis
    assert isinstance(splines, BSplines) and isinstance(derived, BSplines)
    jumps = np.eye(splines.size)
    for _ in range(splines.degree):
        derived, slopes = derived.derivative()
        jumps = slopes @ jumps
    jumps = np.diff(jumps, axis=0)
    norms = np.sqrt(np.abs(np.diag(equations.A)))
    scale = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
    inverse = scale[:, None] * np.linalg.pinv(scale[:, None] * equations.A * scale, 1e-10) * scale
    scores = np.zeros(len(jumps))
    for block in equations.blocks:
        rows = jumps @ inverse[block]
        variances = np.sum(rows @ equations.covariance * rows, axis=1)
        errors = np.sqrt(np.where(variances > 0, variances, np.inf))
        scores = np.maximum(scores, np.abs(rows @ equations.b) / errors)
    beside = np.maximum(np.r_[0, scores], np.r_[scores, 0])
    worst = np.argsort(-beside)[: min(np.sum(beside > SIGNIFICANT), max(most - splines.size, 0))]
    middles = (splines.breaks[worst] + splines.breaks[worst + 1]) / 2
    return BSplines.on(np.union1d(splines.breaks, middles), splines.degree) if worst.size else None
