"""Priors for what clouds cannot resolve: kernels of short range, and steep cores.

Clouds show only a few features of φ on any scale. If no prior in the family is rough on that scale,
a smooth one passes through those features, and its band claims to know all that lies between.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from ..core.bases import BSplines
from ..core.equations import NormalEquations, Unknown
from ..core.types import Array
from ..inverse import Estimate, GaussianProcess, Prior, jumps
from ..inverse.penalties import Candidate
from .request import Request

PRICE = 3.0  # the log of the odds by which the evidence must favour a core
CORE = "a steep core"


@dataclass(frozen=True)
class ShortRanged(GaussianProcess):
    """The default family, and rough priors that fade well within the typical distance."""

    def candidates(self, unknown: Unknown, A: Array) -> list[Candidate]:
        typical = float(unknown.exploration.quantile(0.68))
        priors = [
            Prior(length * decay, smoothness, odd=True, decay=decay)
            for decay in typical * np.array([0.125, 0.25, 0.5])
            for length, smoothness in [(2, 0.5), (0.5, 1.5)]
        ]
        return super().candidates(unknown, A) + GaussianProcess(priors).candidates(unknown, A)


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

        def size(factor: Array) -> float:
            return float(np.sqrt(np.sum(factor * (unknown.gram @ factor))))

        cores = []
        for width, power in product(typical * np.array([0.01, 0.03, 0.09]), (1, 2)):
            shape = (r / np.hypot(r, width) ** (power + 1))[:, None]
            if not self.rigid:
                rough = Prior(1, 1.5, core=width / 4, decay=3 * width).factor(r)
                shape = np.c_[shape, shape * rough]
            shape = projection @ shape
            cores.append(
                (f"{CORE} like r^-{power} outside {width:.3g}", shape / size(shape[:, :1]))
            )
        smooth = [
            *(Prior(typical * length, np.inf, odd=True) for length in (0.5, 1.4, 4)),
            Prior(2 * typical, 2.5, odd=True),
            Prior(typical / 2, np.inf, odd=True, decay=typical),
        ]
        return [
            Candidate(f"{f.name}, with {name}", np.c_[f.factor, share * size(f.factor) * core], 0.0)
            for f in GaussianProcess(smooth).candidates(unknown, A)
            for (name, core), share in product(cores, (0.2, 1))
        ]


@dataclass(frozen=True)
class CloudRequest(Request):
    """A request whose default priors are those above. Calls are collective."""

    def solve(self, equations: NormalEquations) -> Estimate:
        return self._under(ShortRanged(), equations) or super().solve(equations)

    def with_core(self, equations: NormalEquations, estimate: Estimate) -> Estimate:
        """Return the estimate with a steep core if the evidence calls for one, or else as it is."""
        core = self._under(Cored(rigid=True), equations)
        if core is None or core.log_evidence < estimate.log_evidence + PRICE:
            return estimate
        return self._under(Cored(), equations) or estimate

    def _under(self, priors: GaussianProcess, equations: NormalEquations) -> Estimate | None:
        """Solve under these priors, unless the user has chosen or the kernel jumps."""
        basis = equations.basis
        if not (self.automatic and isinstance(basis, BSplines)) or jumps.positions(basis).size:
            return None
        return Request.solve(replace(self, regularizer=priors), equations)


def has_core(estimate: Estimate) -> bool:
    """Did `with_core` find one?"""
    return CORE in estimate.kernel.prior
