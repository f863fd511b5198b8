"""min |y − G z|² + λ|z|² for every strength λ at once, and the rules that choose λ.

Read as a model, y = G z + noise, with white noise of variance σ² and z of variance σ²/λ.
"""

from copy import copy
from typing import Any, Self

import numpy as np

from ..core.types import Array

STRENGTHS = 10.0 ** np.arange(-22, 3, 0.25)  # relative to the largest eigenvalue of GᵀG


class Ridge:
    """The problem for G[m, n] and y[m], or a stack of them for G[k, m, n].

    The posterior is that of factor @ z, if there is a `factor`. A stack's arguments and results
    have k as their first axis, and only a single problem can be `widened` or has a `corner`.
    """

    def __init__(self, G: Array, y: Array, factor: Array | None = None) -> None:
        *stack, m, n = G.shape
        left, singular, right = np.linalg.svd(G, full_matrices=m < n)
        self._singular, self._data = np.zeros((2, *stack, n))
        self._singular[..., :m], self._data[..., :m] = singular, y @ left
        self._left, self._residual = left, y - _times(self._data[..., :m], left.mT)
        self._right = right if factor is None else right @ factor.mT
        self._outside = np.vecdot(self._residual, self._residual)[..., None] + 1e-300
        self.strengths = STRENGTHS * singular.max(-1, initial=1e-140, keepdims=True) ** 2

    def __getitem__(self, index: Any) -> Self:
        """Return some of a stack's problems."""
        part = copy(self)
        vars(part).update({name: value[index] for name, value in vars(self).items()})
        return part

    def terms(self, strengths: Array) -> tuple[Array, Array]:
        """Return the two terms of −2 log p(y | λ, σ) = misfit/σ² + volume + m log 2πσ²."""
        rank = self._left.shape[-1]
        damping = self._spreads(strengths, rank)
        damping *= strengths[..., None, :]
        misfit = _times(self._data[..., :rank] ** 2, damping) + self._outside
        return misfit, -np.ones(rank) @ np.log(damping, out=damping)

    def widened(self, columns: Array, strengths: Array) -> tuple[Array, Array]:
        """Return the `terms` [strength, k] that G would have with column k of `columns` added."""
        inside = self._left.T @ columns
        outside, rank = columns - self._left @ inside, len(inside)
        damping = 1 / (1 + self._singular[:rank] ** 2 / strengths[:, None])
        match = (damping * self._data[:rank]) @ inside + self._residual @ outside
        size = (damping @ inside**2 + np.sum(outside**2, axis=0)) / strengths[:, None]
        misfit, volume = (term[:, None] for term in self.terms(strengths))
        explained = match**2 / (strengths[:, None] * (1 + size))
        return np.maximum(misfit - explained, 1e-14 * misfit), volume + np.log1p(size)

    def corner(self) -> float:
        """Return the λ at which the L-curve, log |z| against log |y − G z|, bends most."""
        seen = self._singular[self._singular > 0] ** 2
        strengths = self.strengths[
            self.strengths >= max(seen.min(initial=np.inf), self.strengths[0])
        ]
        if strengths.size < 5:
            return float(self.strengths[-1])
        damping = strengths[:, None] / (self._singular**2 + strengths[:, None])
        x = np.log(damping**2 @ self._data**2 + self._outside)
        solutions = self._singular * self._data * self._spreads(strengths).T
        y = np.log(np.sum(solutions**2, axis=1) + 1e-300)
        dx, dy = np.gradient(x), np.gradient(y)
        # The constant keeps points where the curve stands still from counting as corners.
        curvature = (dx * np.gradient(dy) - dy * np.gradient(dx)) / (dx**2 + dy**2 + 1e-4) ** 1.5
        return float(strengths[np.argmax(curvature)])

    def posterior(self, strengths: Array, weights: Array, noise: float) -> tuple[Array, Array]:
        """Return the mean and covariance of z for σ² = `noise`, mixed over the strengths.

        A stack gives each problem's mean, and their covariances summed by their total weights.
        """
        solutions, n = self._spreads(strengths), self._data.shape[-1]
        within = noise * _times(weights, solutions.mT)
        solutions *= (self._singular * self._data)[..., None]
        mean = _times(weights / weights.sum(-1, keepdims=True), solutions.mT)
        solutions -= mean[..., None]
        covariance = (solutions * weights[..., None, :]) @ solutions.mT
        covariance[..., np.arange(n), np.arange(n)] += within
        rows = self._data.size, self._right.shape[-1]
        total = self._right.reshape(rows).T @ (covariance @ self._right).reshape(rows)
        return _times(mean, self._right), total

    def mean_square(self, form: Array, strength: Array, noise: float) -> Array:
        """Return the posterior mean of zᵀ form z at one strength, for σ² = `noise`."""
        spread = 1 / (self._singular**2 + strength[..., None])
        mean = _times(self._singular * self._data * spread, self._right)
        turned = (self._right.reshape(-1, len(form)) @ form).reshape(self._right.shape)
        within = np.vecdot(spread, np.vecdot(turned, self._right))
        return np.vecdot(mean @ form, mean) + noise * within

    def _spreads(self, strengths: Array, rank: int | None = None) -> Array:
        """Return 1/(s² + λ) as [mode, strength], for the first `rank` singular values s."""
        sums = self._singular[..., :rank, None] ** 2 + strengths[..., None, :]
        return np.reciprocal(sums, out=sums)


def _times(vectors: Array, matrices: Array) -> Array:
    """Return vector @ matrix for each pair of two stacks."""
    return (vectors[..., None, :] @ matrices)[..., 0, :]
