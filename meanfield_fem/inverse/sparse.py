"""Sparse selection: the few functions of a basis that explain the data, and their formula."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from ..core import checks
from ..core.equations import NormalEquations
from ..core.errors import InputError
from ..core.types import Array
from .estimate import Curve, Estimate
from .whitening import CAUTION, Regression

BEAM = 200  # subsets of each size that are extended by a further term
RIVALS = 1e-3  # subsets with lower odds than this against the best are left out of the band

type Subset = tuple[int, ...]


@dataclass(frozen=True)
class Sparse:
    """The subset of at most `terms` functions with the best extended information criterion.

    A term must explain more than the noise does, and more than the fraction `tolerance` of the
    data. The band also spans the rival subsets that fit nearly as well.
    """

    terms: int = 4
    tolerance: float = 3e-3

    def __post_init__(self) -> None:
        checks.integer("terms", self.terms, 1)
        checks.number("tolerance", self.tolerance)

    def select(self, equations: NormalEquations) -> Estimate:
        """Return the estimate, with its formula. Scalars are always kept. Not collective."""
        if len(equations.unknowns) > 1:
            raise InputError("Sparse() selects for one function only. Use GaussianProcess().")
        regression, size = Regression.of(equations), equations.basis.size
        free = regression.J[:, size:]
        J, y = regression.marginal(slice(size), free[:, :0], free)
        misfits = _search(J, y, self.terms)
        noise = 1.0 if equations.calibrated else equations.precision**2 * (y @ y) + 1e-300
        # What no subset explains is noise too, or else a kernel that the library lacks.
        noise = max(noise, min(m / max(y.size - len(s), 1) for s, m in misfits.items()))
        price = 2 * np.log(size) + np.log1p(y @ y / noise)
        floor = self.tolerance**2 * (y @ y) / max(price, 1)
        noise, doubt = max(noise, floor), max(CAUTION**2 * noise, floor)
        # The data are nearly blind at r = 0, so a function that is singular there must earn more.
        sizes = np.abs(equations.basis(equations.exploration.quantile(np.linspace(0, 1, 101))))
        prices = price + 2 * np.log(np.maximum(sizes[0] / sizes[1:].max(axis=0).clip(1e-100), 1))
        odds = {s: -(misfit / doubt + prices[list(s)].sum()) / 2 for s, misfit in misfits.items()}
        best = max(odds, key=odds.__getitem__)

        mean, _ = _fit(regression, best, size)
        rivals = {s: w for s, log in odds.items() if (w := np.exp(log - odds[best])) > RIVALS}
        covariance = np.zeros((mean.size, mean.size))
        for subset, weight in rivals.items():
            c, spread = _fit(regression, subset, size)
            covariance += weight * (noise * spread + np.outer(c - mean, c - mean))
        covariance /= sum(rivals.values())

        names = getattr(equations.basis, "names", [f"φ_{i}(r)" for i in range(size)])
        words = f"sparse selection of {len(best)} from {size} functions"
        curve = Curve.of(equations.unknowns[0], mean[:size], covariance[:size, :size], words, price)
        errors = np.sqrt(np.diag(covariance)[size:])
        return Estimate(
            (curve,),
            dict(zip(equations.scalars, mean[size:].tolist(), strict=True)),
            dict(zip(equations.scalars, errors.tolist(), strict=True)),
            equations.spectrum().values,
            float(odds[best]),
            formula=_formula([(mean[i], names[i]) for i in best]),
        )


def _search(J: Array, y: Array, terms: int) -> dict[Subset, float]:
    """Return the least |y − J c|² on the best subsets of each size, found by a beam search."""
    J = J / np.linalg.norm(J, axis=0).clip(1e-300)
    misfits: dict[Subset, float] = {(): float(y @ y)}
    beam: list[Subset] = [()]
    for _ in range(min(terms, J.shape[1])):
        found: dict[Subset, float] = {}
        for subset in beam:
            frame = np.linalg.qr(J[:, list(subset)])[0]
            rest, new = y - frame @ (y @ frame), J - frame @ (frame.T @ J)
            norms = np.linalg.norm(new, axis=0)
            usable = np.flatnonzero(norms > 1e-7)
            new = new[:, usable] / norms[usable]
            left = np.sum((rest[:, None] - new * (rest @ new)) ** 2, axis=0)
            for k in np.argsort(left)[:BEAM]:
                found[tuple(sorted((*subset, int(usable[k]))))] = float(left[k])
        beam = sorted(found, key=found.__getitem__)[:BEAM]
        misfits |= {subset: found[subset] for subset in beam}
    return misfits


def _fit(regression: Regression, subset: Subset, size: int) -> tuple[Array, Array]:
    """Return the least-squares solution on the subset and the scalars, and its unit covariance."""
    kept = [*subset, *range(size, regression.J.shape[1])]
    norms = np.linalg.norm(regression.J[:, kept], axis=0).clip(1e-300)
    inverse = np.zeros(regression.J.T.shape)
    inverse[kept] = linalg.pinv(regression.J[:, kept] / norms) / norms[:, None]
    return inverse @ regression.y, inverse @ inverse.T


def _formula(terms: list[tuple[float, str]]) -> str:
    text = ""
    for value, name in terms:
        sign = (" - " if value < 0 else " + ") if text else "-" * int(value < 0)
        factor = f"({name})" if " + " in name or " - " in name else name
        text += sign + f"{abs(value):#.3g}".rstrip(".") + ("" if name == "1" else f" {factor}")
    return f"φ(r) = {text or 0}"
