"""The likelihood of snapshots, given a simulation of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...core.types import Array
from .observations import Observations
from .pieces import Pieces
from .problem import Misfit

FLOOR = 1e-5  # no simulation is held to be more accurate than this, relative to u
INDEPENDENT = 200  # however smooth a residual is, it counts as at least so many samples


type Loss = Callable[[Observations, Array], Misfit]
"""Builds a misfit about simulated[time, point]."""


def variances(observations: Observations, u: Array) -> Array:
    """Return the variance of one measurement, kept from vanishing where u does."""
    noise = observations.noise
    least = 0.2 * noise.slope if noise.power == 1 else 0.03 * observations.smooth.max()
    return noise.variance(np.maximum(u, least)) + (FLOOR * observations.rms) ** 2


class Likelihood:
    """Σ (observed − simulated)² / variance.

    With the variance taken at the simulation, the steps are those of Fisher scoring, and so end at
    the maximum of Poisson's likelihood for counts. The variance is scaled to the residual, and
    again by how many neighbouring residuals move together: what the model gets wrong then widens
    the bands, and keeps early steps short.
    """

    def __init__(self, observations: Observations, simulated: Array) -> None:
        self._observed, self._simulated = observations.values, simulated
        u = np.maximum(simulated, observations.smooth / 2)
        weights = observations.counts / variances(observations, u)
        live = (weights > 0) & (simulated != 0)
        residuals = (self._observed - simulated) * live
        expected = np.sum(live / np.where(live, weights, 1))
        scale = max(np.sum(residuals**2) / expected, 0.5)
        in_space, in_time = correlations(observations, residuals * np.sqrt(weights))
        together = _run(in_space) ** observations.dim * _run(in_time)
        self.inflation = scale * min(together, max(live.sum() / INDEPENDENT, 3))
        self._roots = np.sqrt(weights / self.inflation)

    def __call__(self, simulated: Array) -> float:
        return float(np.sum((self._roots * (self._observed - simulated)) ** 2))

    def squares(self, k: int, tangents: Pieces) -> Array:
        total = np.zeros((tangents.shape[1] + 1,) * 2)
        for points, rows in tangents.mine:
            system = np.column_stack([rows, self._observed[k, points] - self._simulated[k, points]])
            system *= (self._roots[k, points] * (self._simulated[k, points] != 0))[:, None]
            total += system.T @ system
        return total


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
        values, seen = observations.values, observations.counts > 0
        live = seen & ((simulated != 0) | (observations.smooth > 0.01 * observations.smooth.max()))
        residuals, chance = (values - simulated) * live, 4 / np.sqrt(live.sum())
        square, unit = np.sum(residuals**2) / live.sum(), np.sqrt(np.mean(values[live] ** 2))
        # Where the points are uneven, some are the neighbour of several, and this can pass 1.
        shared = np.clip(max(correlations(observations, residuals)) - chance, 0, 1)
        scatter = observations.scatter
        within = (scatter or 0) ** 2 * (1 - 1 / observations.counts[live].mean())
        level = np.sqrt(np.mean((values - simulated)[seen] ** 2) * (1 - shared) + within)
        motion = (values - values.sum(axis=0) / seen.sum(axis=0).clip(1)) * live
        return cls(
            float(np.sqrt(square + within) / unit),
            float(np.sqrt(shared * square) / unit),
            scatter and float(scatter / unit),
            float(level / observations.rms),
            max(correlations(observations, (values - values[seen].mean()) * seen)) > chance,
            correlations(observations, motion)[0] > chance and motion.std() > FLOOR * unit,
        )


def correlations(observations: Observations, residuals: Array) -> tuple[float, float]:
    """Return how residuals[time, point] correlate with their neighbours in space and in time."""
    square = np.mean(residuals**2) + 1e-300
    in_space = np.mean(residuals * residuals[:, observations.neighbours]) / square
    return float(in_space), float(np.mean(residuals[1:] * residuals[:-1]) / square)


def _run(correlation: float) -> float:
    """Return how many samples of an autoregression are worth one independent sample."""
    correlation = min(max(correlation, 0), 0.999)
    return (1 + correlation) / (1 - correlation)
