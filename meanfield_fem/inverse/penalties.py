"""Quadratic penalties: minimise cᵀAc − 2bᵀc + λ‖φ‖², for a choice of the norm."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from ..core import checks
from ..core.equations import Spectrum, Unknown
from ..core.errors import InputError
from ..core.quadrature import gauss
from ..core.types import Array

NORMS = ("l2", "rho", "derivative")


@dataclass(frozen=True)
class Candidate:
    """A penalty, as the L of shape (size, rank) for which the penalty of c = L z is |z|².

    Read as a prior, c has the covariance L Lᵀ, up to the strength.
    """

    name: str
    factor: Array
    log_odds: float = 0.0


def check_strength(strength: float | str) -> None:
    if isinstance(strength, str):
        checks.choice("strength", strength, ("evidence", "lcurve"))
    else:
        checks.number("strength", strength)


@dataclass(frozen=True)
class Tikhonov:
    """Penalty Σ cᵢ² (`"l2"`), ∫ φ² dρ (`"rho"`), or ∫ |dⁿφ/drⁿ|² dr (`"derivative"`, n = `order`).

    `strength` is λ itself, or the rule that chooses it: `"evidence"` or `"lcurve"`.
    """

    norm: str = "rho"
    strength: float | str = "evidence"
    order: int = 1

    def __post_init__(self) -> None:
        checks.choice("norm", self.norm, NORMS)
        checks.integer("order", self.order, 1)
        check_strength(self.strength)

    def candidates(self, unknown: Unknown, A: Array) -> list[Candidate]:
        if self.norm == "l2":
            return [Candidate("Tikhonov, ℓ²", np.eye(len(A)))]
        if self.norm == "rho":
            return [Candidate("Tikhonov, L²(ρ)", Spectrum.of(A, unknown.gram).vectors)]
        splines, change = unknown.basis.as_splines()
        for _ in range(self.order):
            splines, slopes = splines.derivative()
            change = slopes @ change
        penalty = change.T @ splines.gram(*gauss(splines.breaks, splines.degree + 1)) @ change
        sizes, directions = linalg.eigh(penalty)
        free = sizes <= 1e-13 * sizes[-1]
        if free.all():
            raise InputError(f"Derivative {self.order} of this basis is zero. Lower the order.")
        # Polynomials of lower degree cost nothing, which here means far less than anything else.
        sizes[free] = 1e-6 * sizes[~free].min()
        return [Candidate(f"Tikhonov, derivative {self.order}", directions / np.sqrt(sizes))]


@dataclass(frozen=True)
class RKHS:
    """Penalty ‖φ‖² = Σₖ ⟨φ, ψₖ⟩² / λₖ over the eigenpairs A ψₖ = λₖ B ψₖ.

    It penalises most what the data see least. `strength` is as for `Tikhonov`.
    """

    strength: float | str = "evidence"

    def __post_init__(self) -> None:
        check_strength(self.strength)

    def candidates(self, unknown: Unknown, A: Array) -> list[Candidate]:
        spectrum = Spectrum.of(A, unknown.gram)
        return [Candidate("data-adaptive RKHS", spectrum.vectors * np.sqrt(spectrum.values))]
