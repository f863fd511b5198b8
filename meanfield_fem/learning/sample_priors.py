"""Priors for what clouds cannot resolve near r = 0: steep cores, and φ(0) ≠ 0.

Clouds show little more of φ at short range than one moment, which acts like a diffusion that grows
with the density. Kernels that differ widely there explain them equally well.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.special import expit

from ..core.bases import BSplines
from ..core.equations import NormalEquations, Unknown
from ..core.types import Array
from ..inverse import Curve, Estimate, GaussianProcess, Prior, jumps
from ..inverse.penalties import Candidate
from ..inverse.priors import family
from .request import Request

PRICE = 3.0  # the log of the odds by which the evidence must favour a core
CONTACT = -1.0  # the log of the odds of φ(0) ≠ 0 that the band allows for, before the evidence
CORE = "a steep core"


@dataclass(frozen=True)
class Cored(GaussianProcess):
    """φ = f + a r (r² + w²)^−(p + 1)/2, for a smooth f, and several widths w and powers p.

    The data see little more of a core than its strength. Unless it is `rigid`, it has the factor
    1 + ε, where ε is a rough process in log r that fades outside the core.
    """

    rigid: bool = False

    def candidates(self, unknown: Unknown, A: Array) -> list[Candidate]:
        r, projection = unknown.basis.projection
        typical = float(unknown.exploration.quantile(0.68))
        cores = []
        for width, power in product(typical * np.array([0.01, 0.03, 0.09]), (1, 2)):
            shape = (r / np.hypot(r, width) ** (power + 1))[:, None]
            if not self.rigid:
                rough = Prior(1, 1.5, core=width / 4, decay=3 * width).factor(r)
                shape = np.c_[shape, shape * rough]
            cores.append((f"{CORE} like r^-{power} outside {width:.3g}", projection @ shape))
        return _smooth_plus(cores, (0.2, 1), unknown, A)


@dataclass(frozen=True)
class Contact(GaussianProcess):
    """φ = f + a e^(−r/w), for a smooth f with f(0) = 0, and several widths w."""

    def candidates(self, unknown: Unknown, A: Array) -> list[Candidate]:
        r, projection = unknown.basis.projection
        widths = float(unknown.exploration.quantile(0.68)) * np.array([0.125, 0.25, 0.5, 1])
        shapes = [(f"e^(-r/{w:.3g})", projection @ np.exp(-r / w)[:, None]) for w in widths]
        return _smooth_plus(shapes, (1,), unknown, A)


def _smooth_plus(
    shapes: list[tuple[str, Array]], shares: tuple[float, ...], unknown: Unknown, A: Array
) -> list[Candidate]:
    """Add each named factor to smooth priors, with its first column at `shares` of their size."""
    typical = float(unknown.exploration.quantile(0.68))

    def size(factor: Array) -> float:
        return float(np.sqrt(np.sum(factor * (unknown.gram @ factor))))

    units = [(name, shape / size(shape[:, :1])) for name, shape in shapes]
    smooth = [
        *(Prior(typical * length, np.inf, odd=True) for length in (0.5, 1.4, 4)),
        Prior(2 * typical, 2.5, odd=True),
        Prior(typical / 2, np.inf, odd=True, decay=typical),
    ]
    return [
        Candidate(f"{f.name}, with {name}", np.c_[f.factor, share * size(f.factor) * unit], 0.0)
        for f in GaussianProcess(smooth).candidates(unknown, A)
        for (name, unit), share in product(units, shares)
    ]


@dataclass(frozen=True)
class CloudRequest(Request):
    """A request whose default priors are those above. Calls are collective."""

    def solve(self, equations: NormalEquations) -> Estimate:
        # The likelihood's unknown has the resolution of its grid, but its data are particles too.
        priors = GaussianProcess(family(equations.unknowns[0], particles=True))
        return self._under(priors, equations) or super().solve(equations)

    def near_zero(self, equations: NormalEquations, estimate: Estimate) -> Estimate:
        """Return the estimate with any steep core that the evidence calls for, and a wider band.

        The default family is nearly sure that φ(0) = 0, and clouds seldom have the evidence to
        overrule it. That makes the best guess, but the band has to allow for the alternative.
        """
        core, contact = (self._under(p, equations) for p in (Cored(rigid=True), Contact()))
        if core is None or contact is None:
            return estimate
        evidence = estimate.log_evidence
        if core.log_evidence - PRICE >= evidence:
            evidence = core.log_evidence - PRICE
            estimate = self._under(Cored(), equations) or estimate
        chance = float(expit(contact.log_evidence + CONTACT - evidence))
        return _allowing_for(contact, chance, estimate, equations.unknowns[0])

    def _under(self, priors: GaussianProcess, equations: NormalEquations) -> Estimate | None:
        """Solve under these priors, unless the user has chosen or the kernel jumps."""
        basis = equations.basis
        if not (self.automatic and isinstance(basis, BSplines)) or jumps.positions(basis).size:
            return None
        return Request.solve(replace(self, regularizer=priors), equations)


def _allowing_for(rival: Estimate, chance: float, estimate: Estimate, unknown: Unknown) -> Estimate:
    """Return the estimate with its mean square errors, if the rival holds with that `chance`."""
    own, other = estimate.kernel, rival.kernel
    apart = np.c_[other.spread, other.coefficients - own.coefficients]
    covariance = (1 - chance) * own.spread @ own.spread.T + chance * apart @ apart.T
    errors = {}
    for name, error in estimate.standard_errors.items():
        off = np.hypot(rival.standard_errors[name], rival.scalars[name] - estimate.scalars[name])
        errors[name] = float(np.sqrt((1 - chance) * error**2 + chance * off**2))
    curve = Curve.of(unknown, own.coefficients, covariance, own.prior, own.strength)
    return replace(estimate, curves=(curve,), standard_errors=errors)


def has_core(estimate: Estimate) -> bool:
    """Did `near_zero` find one?"""
    return CORE in estimate.kernel.prior
