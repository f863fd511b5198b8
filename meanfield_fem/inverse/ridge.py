"""min |y − G z|² + λ|z|² for every strength λ at once, and the rules that choose λ.

Read as a model, y = G z + noise, with white noise of variance σ² and z of variance σ²/λ.
"""

import numpy as np

from ..core.types import Array

STRENGTHS = 10.0 ** np.arange(-22, 3, 0.25)  # relative to the largest eigenvalue of GᵀG


class Ridge:
    """The problem for G[m, n] and y[m]."""

    def __init__(self, G: Array, y: Array) -> None:
        left, singular, self._right = np.linalg.svd(G, full_matrices=G.shape[0] < G.shape[1])
        self._singular, self._data = np.zeros((2, G.shape[1]))
        self._singular[: singular.size], self._data[: singular.size] = singular, y @ left
        self._left, self._residual = left, y - left @ self._data[: singular.size]
        self._outside = float(self._residual @ self._residual)
        self.strengths = STRENGTHS * float(singular.max(initial=1e-140)) ** 2

    def terms(self, strengths: Array) -> tuple[Array, Array]:
        """Return the two terms of −2 log p(y | λ, σ) = misfit/σ² + volume + m log 2πσ²."""
        ratios = 1 + self._singular**2 / strengths[:, None]
        return (1 / ratios) @ self._data**2 + self._outside + 1e-300, np.log(ratios).sum(axis=1)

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
        x = np.log(damping**2 @ self._data**2 + self._outside + 1e-300)
        y = np.log(np.sum(self._solutions(strengths) ** 2, axis=1) + 1e-300)
        dx, dy = np.gradient(x), np.gradient(y)
        # The constant keeps points where the curve stands still from counting as corners.
        curvature = (dx * np.gradient(dy) - dy * np.gradient(dx)) / (dx**2 + dy**2 + 1e-4) ** 1.5
        return float(strengths[np.argmax(curvature)])

    def posterior(self, strengths: Array, weights: Array, noise: float) -> tuple[Array, Array]:
        """Return the mean and covariance of z for σ² = `noise`, mixed over the strengths."""
        solutions = self._solutions(strengths)
        mean = weights @ solutions
        within = noise * weights @ (1 / (self._singular**2 + strengths[:, None]))
        covariance = np.diag(within) + ((solutions - mean).T * weights) @ (solutions - mean)
        return mean @ self._right, self._right.T @ covariance @ self._right

    def mean_square(self, form: Array, strength: float, noise: float) -> float:
        """Return the posterior mean of zᵀ form z, for σ² = `noise`."""
        turned, spread = self._right @ form, 1 / (self._singular**2 + strength)
        mean = self._singular * self._data * spread
        within = noise * spread @ np.einsum("ij,ij->i", turned, self._right)
        return float(mean @ turned @ (mean @ self._right) + within)

    def _solutions(self, strengths: Array) -> Array:
        return self._singular * self._data / (self._singular**2 + strengths[:, None])
