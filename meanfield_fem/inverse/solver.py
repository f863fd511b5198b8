"""Solve normal equations under a penalty or a prior, whose strength the data choose."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import linalg

from ..core.equations import NormalEquations, Unknown
from ..core.errors import InputError
from ..core.types import Array
from . import jumps
from .estimate import Curve, Estimate
from .parametric import Parametric
from .penalties import Candidate
from .priors import GaussianProcess
from .ridge import Ridge
from .sparse import Sparse
from .whitening import Regression, uncalibrated_noise

# Where the data are blind, the evidence cannot tell a wild kernel from a tame one. So each prior's
# odds fall with this power of the size in L²(ρ) of the kernels that it proposes.
THRIFT = 4.0


class Regularizer(Protocol):
    """Candidate penalties for an unknown, and the strength or the rule that chooses it."""

    @property
    def strength(self) -> float | str: ...

    def candidates(self, unknown: Unknown, A: Array) -> list[Candidate]: ...


@dataclass(frozen=True)
class _Choice:
    """One unknown's posterior, and its likeliest prior: c = factor z, with z like the noise."""

    mean: Array
    covariance: Array
    noise: float
    factor: Array
    name: str
    strength: float
    log_evidence: float


def solve(
    equations: NormalEquations, regularizer: Regularizer | Sparse | Parametric | None = None
) -> Estimate:
    """Return the estimate and its uncertainty. The default regularizer is `GaussianProcess()`.

    Several unknowns take turns to choose their priors, each with the others integrated out.
    Scalars have flat priors. Not collective.
    """
    regularizer = GaussianProcess() if regularizer is None else regularizer
    if not isinstance(equations, NormalEquations):
        raise InputError(f"Cannot solve a {type(equations).__name__}. Pass what mf.assemble gives.")
    if isinstance(regularizer, Sparse):
        return regularizer.select(equations)
    if isinstance(regularizer, Parametric):
        return regularizer.estimate(equations, solve)
    if isinstance(regularizer, type) or not hasattr(regularizer, "candidates"):
        raise InputError(
            f"regularizer is {regularizer!r}. Pass mf.inverse.GaussianProcess(), RKHS() or "
            "Tikhonov(), each of which takes strength=."
        )
    # A strength can be chosen only against the true noise. A given one penalises the loss itself.
    chosen_by_data = equations.calibrated and isinstance(regularizer.strength, str)
    regression = Regression.of(
        equations, chosen_by_data or isinstance(regularizer, GaussianProcess)
    )
    blocks = equations.blocks
    candidates = [
        regularizer.candidates(unknown, equations.A[block, block])
        for unknown, block in zip(equations.unknowns, blocks, strict=True)
    ]
    columns = [regression.J[:, block] for block in blocks]
    free = regression.J[:, blocks[-1].stop :]
    # Until it has chosen, an unknown may be about a thousand times what the data could just see.
    seen = [J @ listed[0].factor for J, listed in zip(columns, candidates, strict=True)]
    seen = [1e3 * G / max(np.abs(G).max(), 1e-300) for G in seen]
    chosen: dict[int, _Choice] = {}
    for k in list(range(len(blocks))) * (1 if len(blocks) == 1 else 2):
        others = np.hstack([free[:, :0], *seen[:k], *seen[k + 1 :]])
        J, y = regression.marginal(blocks[k], others, free)
        chosen[k] = _choose(
            J,
            y,
            equations,
            equations.unknowns[k].gram,
            candidates[k],
            regularizer.strength,
            regression.unit,
        )
        seen[k] = columns[k] @ chosen[k].factor
        if isinstance(regularizer, GaussianProcess):
            c, basis = chosen[k], equations.unknowns[k].basis
            c.covariance[:] += jumps.doubt(basis, J, y, c.mean, c.factor, c.noise)
    curves = tuple(
        Curve.of(unknown, c.mean, c.covariance, c.name, c.strength)
        for unknown, c in zip(equations.unknowns, chosen.values(), strict=True)
    )
    values, errors = _scalars(regression, columns, free, list(chosen.values()))
    return Estimate(
        curves,
        dict(zip(equations.scalars, values.tolist(), strict=True)),
        dict(zip(equations.scalars, errors.tolist(), strict=True)),
        equations.spectrum().values,
        chosen[0].log_evidence,
    )


def _choose(
    J: Array,
    y: Array,
    equations: NormalEquations,
    gram: Array,
    candidates: list[Candidate],
    strength: float | str,
    unit: float,
) -> _Choice:
    """Average the posterior over the candidates and strengths, weighted by their evidence."""
    ridges = [Ridge(J @ candidate.factor, y) for candidate in candidates]
    if strength == "evidence":
        strengths = np.array([ridge.strengths for ridge in ridges])
    elif strength == "lcurve":
        strengths = np.array([[ridge.corner()] for ridge in ridges])
    else:
        strengths = np.array([[max(float(strength) / unit, r.strengths[0])] for r in ridges])
    misfit, volume = np.stack([r.terms(s) for r, s in zip(ridges, strengths, strict=True)], axis=1)
    odds = np.array([[candidate.log_odds] for candidate in candidates]) - volume / 2
    noise = 1.0
    if not equations.calibrated:
        weights, _ = _normalise(odds - y.size * np.log(misfit) / 2)
        level = np.exp(np.sum(weights * np.log(misfit / max(y.size, 1))))
        noise = uncalibrated_noise(equations, level, y)
    odds -= misfit / (2 * noise)
    # About the least that ‖φ‖² can be, if φ is to explain y.
    least = (y @ y + noise) * np.trace(gram) / max(np.sum(J**2), 1e-300) / len(gram) + 1e-300
    for ridge, candidate, row, logs in zip(ridges, candidates, strengths, odds, strict=True):
        form = candidate.factor.T @ gram @ candidate.factor
        square = ridge.mean_square(form, row[logs.argmax()], noise)
        logs -= THRIFT / 2 * np.log1p(abs(square) / least)
    weights, log_evidence = _normalise(odds)

    shares = weights.sum(axis=1)
    kept = np.flatnonzero(shares > 1e-14)
    means, covariance = np.zeros((len(shares), J.shape[1])), np.zeros((J.shape[1],) * 2)
    for k in kept:
        z, spread = ridges[k].posterior(strengths[k], weights[k] / shares[k], noise)
        means[k] = candidates[k].factor @ z
        covariance += shares[k] * candidates[k].factor @ spread @ candidates[k].factor.T
    mean = shares @ means
    covariance += ((means[kept] - mean).T * shares[kept]) @ (means[kept] - mean)
    best = shares.argmax()
    likeliest = float(strengths[best, weights[best].argmax()])
    factor, name = candidates[best].factor / np.sqrt(likeliest), candidates[best].name
    return _Choice(mean, covariance, noise, factor, name, likeliest * unit, log_evidence)


def _normalise(logs: Array) -> tuple[Array, float]:
    """Return exp(logs) scaled to sum to 1, and the log of its mean."""
    weights = np.exp(logs - logs.max())
    return weights / weights.sum(), float(logs.max() + np.log(weights.mean()))


def _scalars(
    regression: Regression, columns: list[Array], free: Array, chosen: list[_Choice]
) -> tuple[Array, Array]:
    """Return the scalars' values and standard errors, given the posteriors of the functions."""
    norms = np.linalg.norm(free, axis=0).clip(1e-300)
    inverse = linalg.pinv(free / norms) / norms[:, None]
    residual = regression.y.copy()
    variance = chosen[0].noise * np.sum(inverse**2, axis=1)
    for J, choice in zip(columns, chosen, strict=True):
        residual -= J @ choice.mean
        variance += np.sum((inverse @ J @ choice.covariance) * (inverse @ J), axis=1)
    return inverse @ residual, np.sqrt(variance.clip(0))
