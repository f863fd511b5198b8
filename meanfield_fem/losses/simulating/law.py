"""Everything on the right side of the equation, and which parts of it are to be fitted."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from ...core.bases import Basis
from ...core.terms import Logistic, Potential, combined
from ...core.types import Array

if TYPE_CHECKING:
    from ...inverse import Curve, Estimate


@dataclass(frozen=True)
class Law:
    """∂ₜu = νΔu + ∇·[u (K∗u + ∇V)] + rate u − crowding u².

    φ is a weighted sum of `curves`. The `scalars` are unknown: "nu", "rate", "crowding", and the
    coefficients in V of the `shapes`, by name. `potential` and `known_growth` are given.
    """

    curves: tuple[tuple[float, Curve], ...] = ()
    scalars: Mapping[str, float] = field(default_factory=dict)
    shapes: Mapping[str, Potential] = field(default_factory=dict)
    known_potential: Potential | None = None
    known_growth: Logistic | None = None

    def kernel(self, r: Array) -> Array:
        """Return φ(r), held constant beyond the reach, where a jump would ring."""
        terms = (share * curve(np.minimum(r, curve.basis.reach)) for share, curve in self.curves)
        return sum(terms, np.zeros_like(r))

    def directions(self, basis: Basis, r: Array) -> Array:
        """Return [r, j]: the basis, held likewise, and then φ. These drive the tangents."""
        return np.column_stack([basis(np.minimum(r, basis.reach)), self.kernel(r)])

    def breaks(self, end: float, basis: Basis | None = None) -> Array:
        """Return the distances from 0 to `end` between which φ and the basis are smooth."""
        bases = [curve.basis for _, curve in self.curves] + ([basis] if basis else [])
        return np.unique(np.concatenate([[0, end], *(b.breaks for b in bases)]).clip(0, end))

    @property
    def potential(self) -> Potential | None:
        if not self.shapes:
            return self.known_potential
        return combined(list(self.shapes.values()), [self.scalars[name] for name in self.shapes])

    @property
    def growth(self) -> Logistic | None:
        if "rate" not in self.scalars:
            return self.known_growth
        return Logistic.of(self.scalars["rate"], self.scalars["crowding"])

    def longest_step(self, estimate: Estimate) -> float:
        """Return the fraction of the way to `estimate` that keeps a quarter of ν."""
        if "nu" not in self.scalars:
            return 1.0
        fall = self.scalars["nu"] - estimate.scalars["nu"]
        return min(1.0, 0.75 * self.scalars["nu"] / fall) if fall > 0 else 1.0

    def towards(self, estimate: Estimate, fraction: float) -> Law:
        """Return the law that lies that fraction of the way to `estimate`."""
        curves = [(share * (1 - fraction), curve) for share, curve in self.curves if fraction < 1]
        scalars = {n: v + fraction * (estimate.scalars[n] - v) for n, v in self.scalars.items()}
        return replace(self, curves=(*curves, (fraction, estimate.kernel)), scalars=scalars)
