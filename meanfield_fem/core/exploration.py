"""The exploration measure ρ: how often the data show each distance."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from .quadrature import gauss
from .types import Array, Kernel


@dataclass(frozen=True, eq=False)
class Exploration:
    """The time-averaged law of |X − X′|, as a density that is linear between increasing `r`."""

    r: Array
    density: Array

    def __post_init__(self) -> None:
        vars(self).update(density=self.density / np.trapezoid(self.density, self.r))

    def __call__(self, r: ArrayLike) -> Array:
        """Return the density ρ(r)."""
        return np.interp(np.asarray(r, dtype=float), self.r, self.density, left=0, right=0)

    @property
    def support(self) -> tuple[float, float]:
        return float(self.r[0]), float(self.r[-1])

    def quantile(self, p: ArrayLike) -> Array:
        """Return the distances below which the fractions `p` of all pairs lie."""
        return np.interp(np.asarray(p, dtype=float), self._cumulative, self.r)

    def rule(self, breaks: ArrayLike = (), points: int = 4) -> tuple[Array, Array]:
        """Return nodes and weights for ∫ f dρ, where f is smooth between the `breaks`."""
        r, weights = gauss(np.union1d(self.r, np.clip(breaks, *self.support)), points)
        return r, weights * self(r)

    def error(self, estimate: Kernel, truth: Kernel) -> float:
        """Return ‖estimate − truth‖ / ‖truth‖ in L²(ρ)."""
        r, weights = self.rule()
        exact = truth(r)
        return float(np.sqrt(weights @ (estimate(r) - exact) ** 2 / (weights @ exact**2)))

    @classmethod
    def mean(cls, parts: Sequence[tuple["Exploration", float]]) -> "Exploration":
        """Return the mixture of laws with the given weights."""
        if len(parts) == 1:
            return parts[0][0]
        r = np.unique(np.concatenate([rho.r for rho, _ in parts]))
        stride = -(-r.size // (2 * max(2048, *(rho.r.size for rho, _ in parts))))
        r = np.r_[r[:-1:stride], r[-1]]
        return cls(r, np.sum([(weight + 1e-300) * rho(r) for rho, weight in parts], axis=0))

    @cached_property
    def _cumulative(self) -> Array:
        return np.r_[0, np.cumsum(np.diff(self.r) * (self.density[1:] + self.density[:-1]) / 2)]
