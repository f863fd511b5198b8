"""Solve normal equations under a penalty or a prior, whose strength the data choose."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import linalg

from ..core.equations import NormalEquations, Unknown
from ..core.errors import InputError
from ..core.snapshots import slices
from ..core.types import Array
from . import jumps
from .estimate import Curve, Estimate
from .parametric import Parametric
from .penalties import Candidate
from .priors import GaussianProcess
from .ridge import STRENGTHS, Ridge
from .sparse import Sparse
from .whitening import Regression, uncalibrated_noise

# Where the data are blind, the evidence cannot tell a wild kernel from a tame one. So each prior's
# odds fall with this power of the size in L²(ρ) of the kernels that it proposes.
THRIFT = 4.0
# On clean data the evidence all but rules out every prior except the stiffest that fits, which then
# claims to know φ near 0, where the data are blind. The band takes this power of the evidence.
TEMPER = 0.25
STACK = 2**16  # numbers in an array over several priors, so that it stays in the cache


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
    stacks = list(_stacks(J, y, candidates))
    strengths = np.empty((len(candidates), STRENGTHS.size if strength == "evidence" else 1))
    misfit, volume = np.empty((2, *strengths.shape))
    for some, ridge in stacks:
        if strength == "evidence":
            strengths[some] = ridge.strengths
        elif strength == "lcurve":
            strengths[some, 0] = [ridge[k].corner() for k in range(some.size)]
        else:
            strengths[some] = ridge.strengths[:, :1].clip(float(strength) / unit)
        misfit[some], volume[some] = ridge.terms(strengths[some])
    prior_odds = np.array([candidate.log_odds for candidate in candidates])
    odds, noise = prior_odds[:, None] - volume / 2, 1.0
    if not equations.calibrated:
        weights, _ = _normalise(odds - y.size * np.log(misfit) / 2)
        level = np.exp(np.sum(weights * np.log(misfit / max(y.size, 1))))
        noise = uncalibrated_noise(equations, level, y)
    odds -= misfit / (2 * noise)
    # About the least that ‖φ‖² can be, if φ is to explain y.
    least = (y @ y + noise) * np.trace(gram) / max(np.sum(J**2), 1e-300) / len(gram) + 1e-300
    likeliest = strengths[np.arange(len(odds)), odds.argmax(axis=1)]
    for some, ridge in stacks:
        squares = ridge.mean_square(gram, likeliest[some], noise)
        thrift = THRIFT / 2 * np.log1p(abs(squares) / least)
        odds[some] -= thrift[:, None]
        prior_odds[some] -= thrift
    weights, log_evidence = _normalise(odds)
    shares = weights.sum(axis=1)
    if not equations.calibrated:
        weights = _tempered(odds, prior_odds)
    doubts = weights.sum(axis=1)
    kept = np.maximum(shares, doubts) > 1e-14
    means, covariance = np.zeros((len(shares), J.shape[1])), np.zeros((J.shape[1],) * 2)
    for some, ridge in stacks:
        if (k := some[kept[some]]).size:
            means[k], within = ridge[kept[some]].posterior(strengths[k], weights[k], noise)
            covariance += within
    mean = shares @ means
    covariance += ((means[kept] - mean).T * doubts[kept]) @ (means[kept] - mean)
    best = shares.argmax()
    found = float(likeliest[best])
    factor, name = candidates[best].factor / np.sqrt(found), candidates[best].name
    return _Choice(mean, covariance, noise, factor, name, found * unit, log_evidence)


def _stacks(J: Array, y: Array, candidates: list[Candidate]) -> Iterator[tuple[np.ndarray, Ridge]]:
    """Yield the indices of some candidates of one rank, and their problems as a stack."""
    ranks = np.array([candidate.factor.shape[1] for candidate in candidates])
    for rank in np.unique(ranks):
        alike = np.flatnonzero(ranks == rank)
        for run in slices(range(alike.size), STACK // max(rank * max(*J.shape, STRENGTHS.size), 1)):
            factors = np.array([candidates[k].factor for k in alike[run]])
            yield alike[run], Ridge(J @ factors, y, factors)


def _tempered(odds: Array, prior_odds: Array) -> Array:
    """Return weights [candidate, strength] in which the evidence counts for less between priors."""
    each = np.logaddexp.reduce(odds, axis=1)
    shares, _ = _normalise(prior_odds + TEMPER * (each - prior_odds))
    return np.exp(odds - each[:, None]) * shares.clip(1e-100)[:, None]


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
