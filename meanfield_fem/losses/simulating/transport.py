"""W₂² from one fixed distribution to any other, with its Gauss–Newton model."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from ...core.types import Array

type Model = tuple[Callable[[Array], Array], Array]
"""J, acting on changes[cell, j] that sum to 0, and r: W₂² changes as |r − J change|² does."""


class Quantiles:
    """W₂² = ∫ (Q(p) − Q_target(p))² dp, for positive masses that are even between the edges."""

    def __init__(self, edges: Array, target: Array) -> None:
        nodes = (1 + np.polynomial.legendre.leggauss(2)[0]) / 2
        self._edges = edges
        self._targets = (edges[:-1, None] + np.outer(np.diff(edges), nodes)).ravel()
        self._levels = (np.cumsum(target)[:, None] - np.outer(target, 1 - nodes)).ravel()
        self._roots = np.sqrt(np.repeat(target, 2) / 2)

    def __call__(self, masses: Array) -> float:
        return float(np.sum(self.model(masses)[1] ** 2))

    def model(self, masses: Array) -> Model:
        above = np.cumsum(masses)
        cells = np.searchsorted(above[:-1], self._levels)
        rest = (above[cells] - self._levels) / masses[cells]
        widths = np.diff(self._edges)[cells]
        slopes = self._roots * widths / masses[cells]

        def jacobian(changes: Array) -> Array:
            below = np.cumsum(changes, axis=0)[cells] - rest[:, None] * changes[cells]
            return -slopes[:, None] * below

        return jacobian, self._roots * (self._targets - self._edges[cells + 1] + rest * widths)


class Sinkhorn:
    """OT(a, b) − ½ OT(a, a) − ½ OT(b, b), where OT is W₂² with the entropic blur ε.

    Without the blur, transport between fixed cells would grow as the shift, not as its square.
    """

    def __init__(self, squares: Array, blur: float, target: Array) -> None:
        self._squares, self._blur, self._target = squares, blur, target
        self._gibbs = np.exp(-squares / blur)
        self._own = self._to_itself(target)

    def __call__(self, masses: Array) -> float:
        f, g = self._potentials(masses)
        return float(masses @ f + self._target @ g)

    def model(self, masses: Array) -> Model:
        """Return the exact gradient, and the Hessian that holds where masses equal the target.

        That is a weighted H⁻¹ norm: ε λ/(1 − λ²) on each mode of the plan of OT(a, a).
        """
        roots = np.sqrt(masses)
        scaling = roots * np.exp(self._to_itself(masses) / self._blur)
        spectrum, modes = linalg.eigh(scaling[:, None] * self._gibbs * scaling, driver="evd")
        kept = np.flatnonzero(spectrum[:-1] > 1e-4)  # the last mode is the total mass
        spectrum, modes = spectrum[kept], modes[:, kept].T
        gains = np.sqrt(self._blur / 2 * spectrum / (1 - spectrum**2))
        J = gains[:, None] * modes / roots
        return J.__matmul__, -modes @ (roots * self._potentials(masses)[0]) / (2 * gains)

    def _potentials(self, masses: Array) -> tuple[Array, Array]:
        import ot  # slow to import, and not needed on a line

        own, blur, target = self._to_itself(masses), self._blur, self._target
        start = np.log(masses) + own / blur, np.log(target) + self._own / blur
        settings = {"numItermax": 20000, "stopThr": 1e-9, "warmstart": start, "log": True}
        found = ot.sinkhorn(masses, target, self._squares, blur, **settings)[1]
        f, g = blur * np.log(found["u"] / masses), blur * np.log(found["v"] / target)
        return f - own, g - self._own

    def _to_itself(self, masses: Array) -> Array:
        """Return the potential of OT(a, a). Averaged, the iteration halves its error each time."""
        scaling = np.ones_like(masses)
        for _ in range(45):
            scaling = np.sqrt(scaling / (self._gibbs @ (masses * scaling)))
        return self._blur * np.log(scaling)
