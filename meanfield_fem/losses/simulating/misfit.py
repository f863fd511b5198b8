"""The likelihood of snapshots, given a simulation of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numba
import numpy as np

from ... import parallel
from ...core.types import Array
from .observations import Observations
from .pieces import Pieces
from .problem import Misfit

FLOOR = 1e-5  # no simulation is held to be more accurate than this, relative to u
INDEPENDENT = 200  # however smooth a residual is, it counts as at least so many samples
# The initial state is modelled only as finely as the first snapshot's noise warrants. Its error is
# common to all snapshots, and if more than so many counted in full, φ would ripple to explain it.
SNAPSHOTS = 250


type Loss = Callable[[Observations, Array], Misfit]
"""Builds a misfit about simulated[time, point], at this rank's points. Collective."""


def variances(observations: Observations, u: Array) -> Array:
    """Return the variance of one measurement, kept from vanishing where u does."""
    noise = observations.noise
    least = 0.2 * noise.slope if noise.power == 1 else 0.03 * observations.peak
    return noise.variance(np.maximum(u, least)) + (FLOOR * observations.rms) ** 2


class Likelihood:
    """Σ (observed − simulated)² / variance.

    With the variance taken at the simulation, the steps are those of Fisher scoring, and so end at
    the maximum of Poisson's likelihood for counts. The variance is scaled to the residual, and
    again by how many neighbouring residuals move together: what the model gets wrong then widens
    the bands, and keeps early steps short.
    """

    def __init__(self, observations: Observations, simulated: Array) -> None:
        self._layout = layout = observations.layout
        self._observed, self._simulated = observations.values, simulated
        weights = observations.counts / variances(
            observations, np.maximum(simulated, observations.smooth / 2)
        )
        live = (weights > 0) & (simulated != 0)
        residuals = (self._observed - simulated) * live
        scale = max(layout.sum(residuals**2) / layout.sum(1 / weights[live]), 0.5)
        self._roots = np.sqrt(weights, out=weights)
        residuals *= self._roots
        in_space, in_time = correlations(observations, residuals)
        together = _run(in_space) ** observations.dim * _run(in_time)
        self.inflation = scale * min(together, max(layout.sum(live) / INDEPENDENT, 3))
        self.inflation *= max(observations.times.size / SNAPSHOTS, 1)
        self._roots /= np.sqrt(self.inflation)

    def __call__(self, simulated: Array) -> float:
        return float(self._layout.sum((self._roots * (self._observed - simulated)) ** 2))

    def squares(self, k: int, tangents: Pieces) -> Array:
        total = np.zeros((tangents.width + 1,) * 2)
        units = np.full(tangents.width, tangents.units)
        snapshot = self._observed[k], self._simulated[k], self._roots[k]
        for points, rows in tangents.mine:
            system = np.empty((points.size, len(total)))
            _weigh(points, rows, units, *snapshot, system)
            total += system.T @ system
        return total


@numba.njit(cache=True)
def _weigh(
    points: np.ndarray,
    rows: np.ndarray,
    units: Array,
    observed: Array,
    simulated: Array,
    roots: Array,
    system: Array,
) -> None:
    """Fill `system` with [J r] at the points, where J = rows × units before it is weighted."""
    for n, point in enumerate(points):
        root = roots[point] * (simulated[point] != 0)
        for j in range(units.size):
            system[n, j] = rows[n, j] * units[j] * root
        system[n, -1] = root * (observed[point] - simulated[point])


@dataclass(frozen=True)
class Residuals:
    """What a simulation leaves of the observations, relative to u where the mass is."""

    size: float
    systematic: float
    """The part that neighbouring samples share."""
    scatter: float | None
    """That between replicates, if there are any. `size` is then that of single replicates."""
    level: float
    """The noise over the root mean square of all the samples."""
    structured: bool
    """Do the observations themselves differ from noise about a constant?"""
    moving: bool
    """Do they differ from noise about a steady state?"""

    @property
    def noise(self) -> float:
        return float(np.sqrt(max(self.size**2 - self.systematic**2, 0)))

    @classmethod
    def of(cls, observations: Observations, simulated: Array) -> Self:
        """Collective."""
        layout, values, seen = observations.layout, observations.values, observations.counts > 0
        live = seen & ((simulated != 0) | (observations.smooth > 0.01 * observations.peak))
        count, unit = layout.sum(live), np.sqrt(layout.mean(values[live] ** 2))
        chance = 4 / np.sqrt(count)
        left: Array = values - simulated
        everywhere = layout.mean(left[seen] ** 2)
        left *= live
        square = layout.sum(left**2) / count
        # Where the points are uneven, some are the neighbour of several, and this can pass 1.
        shared = np.clip(max(correlations(observations, left)) - chance, 0, 1)
        scatter = observations.scatter
        within = (scatter or 0) ** 2 * (1 - 1 / layout.mean(observations.counts[live]))
        left = (values - layout.mean(values[seen])) * seen
        structured = max(correlations(observations, left)) > chance
        left = (values - values.sum(axis=0) / seen.sum(axis=0).clip(1)) * live
        motion = np.sqrt(layout.mean((left - layout.mean(left)) ** 2))
        return cls(
            float(np.sqrt(square + within) / unit),
            float(np.sqrt(shared * square) / unit),
            scatter and float(scatter / unit),
            float(np.sqrt(everywhere * (1 - shared) + within) / observations.rms),
            structured,
            correlations(observations, left)[0] > chance and motion > FLOOR * unit,
        )


def correlations(observations: Observations, residuals: Array) -> tuple[float, float]:
    """Return how residuals[time, point] correlate with their neighbours in space and in time.

    Collective.
    """
    layout, count = observations.layout, len(residuals)
    pairs = (residuals,) * 2, (residuals, layout.beside(residuals)), (residuals[1:], residuals[:-1])
    square, in_space, in_time = parallel.total([np.vdot(*pair) for pair in pairs], layout.comm)
    square += 1e-300
    return float(in_space / square), float(in_time / square * count / (count - 1))


def _run(correlation: float) -> float:
    """Return how many samples of an autoregression are worth one independent sample."""
    correlation = min(max(correlation, 0), 0.999)
    return (1 + correlation) / (1 - correlation)
