"""A spline basis whose reach and knots suit the data."""

import numpy as np

from ..core.bases import BSplines
from ..core.exploration import Exploration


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
