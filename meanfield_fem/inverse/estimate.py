"""What the inverse problem returns: functions of r with their uncertainty, and scalars."""

from dataclasses import dataclass, field
from functools import cached_property
from statistics import NormalDist
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..core import checks
from ..core.bases import Basis, BSplines
from ..core.equations import Unknown
from ..core.errors import InputError
from ..core.exploration import Exploration
from ..core.types import Array

UNSEEN = 1e-4  # the data are not held to have seen the distances of this share of pairs at each end


@dataclass(frozen=True, eq=False, repr=False)
class Curve:
    """φ = Σ cᵢφᵢ, where c has the mean `coefficients` and the covariance spread spreadᵀ."""

    name: str
    basis: Basis
    coefficients: Array
    spread: Array
    exploration: Exploration
    prior: str
    """The likeliest prior or penalty, in words."""
    strength: float

    @classmethod
    def of(
        cls, unknown: Unknown, mean: Array, covariance: Array, prior: str, strength: float
    ) -> Self:
        scale = np.sqrt(np.abs(np.diag(covariance)).clip(1e-300))
        variances, directions = np.linalg.eigh((covariance / scale[:, None] / scale).clip(-1, 1))
        spread = scale[:, None] * directions * np.sqrt(variances.clip(0))
        return cls(unknown.name, unknown.basis, mean, spread, unknown.exploration, prior, strength)

    def __call__(self, r: ArrayLike) -> Array:
        """Return φ(r), which is 0 beyond the basis's reach."""
        r = _distances(r)
        return (self.basis.matrix(r.ravel()) @ self.coefficients).reshape(r.shape)[()]

    def potential(self, r: ArrayLike) -> Array:
        """Return Φ(r) = −∫ᵣ^∞ φ, so that Φ′ = φ."""
        r = _distances(r)
        splines, coefficients = self._integral
        return (splines.matrix(r.ravel()) @ coefficients).reshape(r.shape)[()]

    def deviation(self, r: ArrayLike) -> Array:
        """Return the standard deviation of φ(r). Beyond the reach, it is as large as φ itself."""
        r = _distances(r)
        inside = np.minimum(r.ravel(), self.basis.reach)
        blocks = np.array_split(inside, 1 + inside.size // 8192)
        sigma = np.concatenate(
            [np.linalg.norm(self.basis.matrix(block) @ self.spread, axis=1) for block in blocks]
        )
        unknown = max(self.norm, abs(float(self(self.basis.reach))))
        return np.hypot(sigma.reshape(r.shape), unknown * (r > self.basis.reach))

    def band(self, r: ArrayLike, level: float = 0.95) -> tuple[Array, Array]:
        """Return the lower and upper ends of the pointwise credible band."""
        if not 0 < checks.number("level", level) < 1:
            raise InputError(f"level must lie between 0 and 1, such as 0.95, but is {level}.")
        centre, half = self(r), NormalDist().inv_cdf((1 + level) / 2) * self.deviation(r)
        return centre - half, centre + half

    def identifiable(self, r: ArrayLike) -> np.ndarray:
        """Do the data determine φ(r)?

        They do where pairs were seen at such distances, and the standard deviation is under a
        quarter of φ's size, there or in L²(ρ).
        """
        r = _distances(r)
        nearest, farthest = self.exploration.quantile([UNSEEN, 1 - UNSEEN])
        nearest *= self.exploration.support[0] > 0
        # In a gap between the distances seen, φ may be decades below its size elsewhere.
        near = (self.exploration(r) > 0) | (r <= self.exploration.quantile(UNSEEN))
        near &= self.uncertainty < 1  # or else its size elsewhere is not known either
        sharp = self.deviation(r) <= np.maximum(np.abs(self(r)), self.norm * near) / 4
        return sharp & (nearest <= r) & (r <= farthest)

    @cached_property
    def identifiable_range(self) -> tuple[float, float] | None:
        """The least and the greatest identifiable distance, if there is any."""
        r = self.exploration.r[self.identifiable(self.exploration.r)]
        return (float(r[0]), float(r[-1])) if r.size else None

    @cached_property
    def norm(self) -> float:
        """‖φ‖ in L²(ρ)."""
        r, weights = self.exploration.rule(self.basis.breaks, 2)
        return float(np.sqrt(weights @ self(r) ** 2))

    @cached_property
    def uncertainty(self) -> float:
        """The expected error in L²(ρ), relative to ‖φ‖."""
        r, weights = self.exploration.rule(self.basis.breaks, 2)
        return float(np.sqrt(weights @ self.deviation(r) ** 2) / max(self.norm, 1e-150))

    @cached_property
    def _integral(self) -> tuple[BSplines, Array]:
        splines, change = self.basis.as_splines()
        splines, integrals = splines.antiderivative()
        return splines, integrals @ (change @ self.coefficients)

    def to_record(self) -> dict[str, Any]:
        """Return plain data. Any basis is stored as splines, since functions cannot be."""
        splines, change = self.basis.as_splines()
        return {
            "name": self.name,
            "knots": splines.knots[splines.degree : splines.knots.size - splines.degree],
            "degree": splines.degree,
            "coefficients": change @ self.coefficients,
            "spread": change @ self.spread,
            "r": self.exploration.r,
            "rho": self.exploration.density,
            "prior": self.prior,
            "strength": self.strength,
        }

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        return cls(
            record["name"],
            BSplines.on(record["knots"], record["degree"]),
            record["coefficients"],
            record["spread"],
            Exploration(record["r"], record["rho"]),
            record["prior"],
            record["strength"],
        )

    def __repr__(self) -> str:
        return f"Curve({self.name}: {self.basis.size} coefficients, {self.prior})"


@dataclass(frozen=True, eq=False)
class Estimate:
    """The learned functions and scalars. Methods speak of the first function, the kernel."""

    curves: tuple[Curve, ...]
    scalars: dict[str, float]
    standard_errors: dict[str, float]
    spectrum: Array
    """The eigenvalues of the data's operator on L²(ρ), within the basis, largest first."""
    log_evidence: float
    formula: str = ""
    """φ in symbols, if it was selected from a library."""
    parameters: dict[str, float] = field(default_factory=dict)
    """θ by name, if the kernel is parametric. It is no part of `coefficients`."""
    parameter_errors: dict[str, float] = field(default_factory=dict)

    @property
    def kernel(self) -> Curve:
        """φ, to be called with distances."""
        return self.curves[0]

    @property
    def coefficients(self) -> Array:
        """All of c, in the order of the equations."""
        return np.concatenate([*(c.coefficients for c in self.curves), [*self.scalars.values()]])

    @property
    def coercivity(self) -> float:
        """The least of cᵀAc / cᵀBc over the basis: 0 if the data are blind to a function in it."""
        return float(self.spectrum[-1])

    @property
    def identifiable_range(self) -> tuple[float, float] | None:
        return self.kernel.identifiable_range

    def potential(self, r: ArrayLike) -> Array:
        """Return Φ(r), with Φ′ = φ."""
        return self.kernel.potential(r)

    def band(self, r: ArrayLike, level: float = 0.95) -> tuple[Array, Array]:
        """Return the lower and upper ends of the kernel's credible band."""
        return self.kernel.band(r, level)

    def identifiable(self, r: ArrayLike) -> np.ndarray:
        """Do the data determine φ(r)?"""
        return self.kernel.identifiable(r)

    def to_record(self) -> dict[str, Any]:
        return {**vars(self), "curves": [curve.to_record() for curve in self.curves]}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        return cls(**{**record, "curves": tuple(map(Curve.from_record, record["curves"]))})


def _distances(r: ArrayLike) -> Array:
    r = checks.real_array("r", r)
    if not (r >= 0).all():
        raise InputError("r is a distance, so it cannot be negative or NaN. Pass abs(x).")
    return r
