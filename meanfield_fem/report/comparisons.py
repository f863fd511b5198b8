"""Observations beside what a model makes of them, reduced to the little that a figure shows."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..core.quadrature import spread
from ..core.types import Array

MOST_POINTS = 20_000
MOST_EXPERIMENTS = 4


@dataclass(frozen=True, eq=False)
class Snapshots:
    """observed[k, n] and modelled[k, n] at a few times `shown`, and at points[n, 1 or 2]."""

    caption: str
    points: Array
    shown: Array
    observed: Array
    modelled: Array
    times: Array
    misfit: Array
    """At all `times`: the root mean square of the residual over all points, relative to u."""
    labels: tuple[str, str] = ("x", "u")
    """What the points and the values are."""

    @classmethod
    def of(cls, points: Array, times: Array, observed: Array, modelled: Array) -> Self:
        """Reduce values[time, point], in which NaN marks a missing observation."""
        squares = np.nanmean((observed - modelled) ** 2, axis=1)
        misfit = np.sqrt(squares / np.nanmean(observed**2))
        caption = "The density, and the simulation of the learned model that the fit made."
        frames = shown(times.size, points.shape[1])
        observed, modelled, kept = observed[frames], modelled[frames], np.arange(len(points))
        if points.shape[1] == 3:
            level = points[modelled.sum(axis=0).argmax(), 2]
            depth = np.abs(points[:, 2] - level)
            layer = int(len(points) ** (2 / 3))
            flat = np.sum(depth == 0) > layer / 10 and on_grid(points[depth == 0, :2])
            kept = np.flatnonzero(depth <= (0 if flat else np.sort(depth)[layer]))
            caption += f" The maps show the layer of points at z = {level:.3g}, through the peak."
        if kept.size > MOST_POINTS:
            kept = kept[_thinned(points[kept, :2])]
            caption += f" Only {kept.size} of the points are drawn."
        kept = kept[np.lexsort(points[kept, :2].T[::-1])]
        values = observed[:, kept], modelled[:, kept]
        return cls(caption, points[kept, :2], times[frames], *values, times, misfit)


@dataclass(frozen=True, eq=False)
class Balance:
    """The two sides of an equation for a `quantity`, at samples that have these `times`."""

    caption: str
    quantity: str
    times: Array
    observed: Array
    modelled: Array

    @classmethod
    def of(cls, caption: str, quantity: str, times: Any, observed: Array, modelled: Array) -> Self:
        """Keep a sample of the finite entries of arrays that broadcast together."""
        rows = np.array(np.broadcast_arrays(times, observed, modelled)).reshape(3, -1)
        known = np.flatnonzero(np.isfinite(rows).all(axis=0))
        kept = np.random.default_rng(0).permutation(known)[: MOST_POINTS // 4]
        return cls(caption, quantity, *rows[:, kept])


type Comparison = Snapshots | Balance


def to_record(comparison: Comparison) -> dict[str, Any]:
    return vars(comparison)


def from_record(record: dict[str, Any]) -> Comparison:
    return Balance(**record) if "quantity" in record else Snapshots(**record)


def shown(count: int, dim: int) -> np.ndarray:
    """Return which of so many snapshots a figure shows."""
    return spread(count, 4 if dim == 1 else 3)


def on_grid(points: Array) -> bool:
    """Are points[n, dim] all the combinations of some coordinates?"""
    return bool(np.prod([np.unique(x).size for x in points.T]) == len(points))


def _thinned(points: Array) -> np.ndarray:
    """Return the indices of at most MOST_POINTS points. Those of a grid are again a grid."""
    if not on_grid(points):
        return np.random.default_rng(0).permutation(len(points))[:MOST_POINTS]
    most, axes = int(MOST_POINTS ** (1 / points.shape[1])), map(np.unique, points.T)
    flags = [np.isin(p, x[spread(x.size, most)]) for p, x in zip(points.T, axes, strict=True)]
    return np.flatnonzero(np.all(flags, axis=0))
