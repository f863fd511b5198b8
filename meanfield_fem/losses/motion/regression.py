"""From the moments of trajectories to normal equations, and to what their residual says."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from ...core.equations import NormalEquations, Unknown
from ...core.errors import InputError
from ...core.types import Array
from .moments import Moments


@dataclass(frozen=True)
class Leftover:
    """What a fit leaves unexplained, pooled over the groups of particles."""

    share: float
    """Its size, relative to the rates."""
    worst: float
    """The same, in the group where it is largest."""
    persistence: float
    """Its correlation from one row to the next, beyond chance."""
    nu: float
    """The diffusivity that it amounts to."""
    localisation: float
    """The standard deviation of the errors of measurement, which its alternation shows."""


class Regression:
    """Groups of rows, each with the weight that its own residual earns.

    An error of measurement enters a row's features and its difference alike, which biases least
    squares. Where residuals alternate, as such errors make them, each `ito` row is tested against
    the features of the row before, which those errors have not touched.
    """

    def __init__(self, groups: Sequence[Moments], ito: bool, dim: int) -> None:
        self._groups = [group for group in groups if group.totals[0] > 0]
        if not self._groups:
            raise InputError("No fitted particle is seen in enough frames in a row. Check the ids.")
        self._rows, self._links, self._time, self._rate = np.transpose(
            [g.totals for g in self._groups]
        )
        self._dim, self._instrumented = dim, False
        self._weights: Array = np.ones(len(self._groups))
        for _ in range(1 if len(self._groups) == 1 else 4):
            self._fit()
            self._weights = self._weights_of_groups()
        chance = 3 / np.sqrt(self._links.sum() + 1)
        if ito and self._pooled(self._lag / self._variance) < -chance:
            self._instrumented = True
            self._fit()

    def equations(self, unknowns: tuple[Unknown, ...], scalars: tuple[str, ...]) -> NormalEquations:
        weight = float(self._weights @ self._time) / self._dim
        products, covariance = self._products() / weight, 0.0
        for group, w, lasting, lag in zip(
            self._groups, self._weights, self._lasting, self._lag, strict=True
        ):
            same, lagged = group.same[:-1, :-1], group.lagged[:-1, :-1]
            changes = 2 * same - lagged - lagged.T
            covariance += (w / weight) ** 2 * (lasting * same - min(lag, 0) * changes)
        A, b = products[:-1, :-1], products[:-1, -1]
        return NormalEquations(A, b, unknowns, np.asarray(covariance), weight, True, scalars)

    def leftover(self, coefficients: Array) -> Leftover:
        variance, lag = self._residuals(coefficients)
        squares = np.array([group.same[-1, -1] for group in self._groups]) / self._rows
        correlation = self._pooled(lag / variance)
        shares = np.sqrt(variance / np.maximum(squares, 1e-12 * variance))
        lag = lag * self._instrumented
        return Leftover(
            float(np.median(shares)),
            float(shares.max()),
            max(correlation - 4 / np.sqrt(self._links.sum() + 1), 0),
            max(self._pooled(variance + 2 * lag) / 2, 0),
            float(np.sqrt(max(self._pooled(-lag * self._rows / self._rate), 0))),
        )

    def needs(self, columns: np.ndarray) -> bool:
        """Would the fit be clearly worse without these columns?"""
        squares = np.tensordot(self._weights, [group.same for group in self._groups], 1)
        kept = np.delete(np.arange(len(squares)), columns)
        whole, without = _unexplained(squares), _unexplained(squares[np.ix_(kept, kept)])
        noise = self._weights @ (self._lasting * self._rows) / self._rows.sum()
        chance = noise * (len(columns) + 6 * np.sqrt(2 * len(columns)))
        return bool(without - whole > chance + 1e-9 * squares[-1, -1])

    @property
    def surprise(self) -> float:
        """−2 log likelihood per row, up to a constant, of the fit without a prior."""
        return self._pooled(np.log(self._variance))

    def _products(self) -> Array:
        parts = [g.lagged if self._instrumented else g.same for g in self._groups]
        return np.tensordot(self._weights, parts, 1)

    def _fit(self) -> None:
        """Fit without a prior, to learn the residual's variance and its covariance between rows."""
        self.coefficients, rank = _least_squares(self._products())
        variance, self._lag = self._residuals(self.coefficients)
        self._variance = variance * self._rows.sum() / max(self._rows.sum() - rank, 1)
        # The variance per row of a sum over many: that of a moving average, or an autoregression.
        correlation = (self._lag / self._variance).clip(-0.5, 0.998)
        spread = np.where(
            correlation < 0, 1 + 2 * correlation, (1 + correlation) / (1 - correlation)
        )
        self._lasting = self._variance * np.maximum(spread, np.minimum(2 / np.sqrt(self._rows), 1))

    def _residuals(self, coefficients: Array) -> tuple[Array, Array]:
        v = np.append(-coefficients, 1)
        floors = [1e-13 * g.same[-1, -1] + 1e-100 * np.trace(g.same) + 1e-200 for g in self._groups]
        squares = np.maximum([v @ g.same @ v for g in self._groups], floors)
        return squares / self._rows, np.array(
            [v @ g.lagged @ v for g in self._groups]
        ) / self._links.clip(1)

    def _weights_of_groups(self) -> Array:
        weights = self._lasting.min() / self._lasting
        return weights / self._pooled(weights)

    def _pooled(self, values: Array) -> float:
        return float(np.average(values, weights=self._rows))


def _least_squares(products: Array) -> tuple[Array, int]:
    scale = np.sqrt(np.abs(np.diag(products)[:-1]))
    scale[scale == 0] = 1
    A, b = products[:-1, :-1] / scale / scale[:, None], products[:-1, -1] / scale
    solution, _, rank, _ = linalg.lstsq(A, b, 1e-12, lapack_driver="gelsy")
    return solution / scale, int(rank)


def _unexplained(squares: Array) -> float:
    v = np.append(-_least_squares(squares)[0], 1)
    return float(v @ squares @ v)
