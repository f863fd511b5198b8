"""The noise in snapshots, from their roughness: it needs no model of their motion."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from scipy import fft, optimize
from scipy.spatial import KDTree

from ...core.types import Array

PATCHES = ((6, 13), (4, 37), (3, 57))  # the degree and the number of points, by dimension


@dataclass(frozen=True)
class Noise:
    """One measurement of u has the variance background + slope × u^power.

    That covers additive noise, counts (power 1) and relative noise (power 2).
    """

    background: float
    slope: float = 0.0
    power: int = 1

    def variance(self, u: Array) -> Array:
        return self.background + self.slope * u.clip(0) ** self.power

    def level(self, u: Array) -> float:
        """Return the root mean square of the noise on the samples u."""
        return float(np.sqrt(self.variance(u).mean()))

    @classmethod
    def of(
        cls, tree: KDTree, values: Array, counts: Array, smooth: Array, quantum: float | None
    ) -> Self:
        """Fit the variance to what local polynomials leave of values[time, point]."""
        return cls(0.0, quantum) if quantum else cls.fit(*patches(tree, values, counts, smooth))

    @classmethod
    def of_ripples(cls, values: Array, smooth: Array) -> Self:
        """Fit the variance to the waves in values[time, *grid] that are short along every axis."""
        axes = range(1, values.ndim)
        short = np.zeros(values.shape[1:])
        short[tuple(slice(n // 2, n) for n in short.shape)] = 1
        ripples = fft.idctn(
            short * fft.dctn(values, axes=axes, norm="ortho"), axes=axes, norm="ortho"
        )
        squares = ripples.ravel() ** 2 / short.mean()
        return cls.fit(smooth.ravel().clip(0), squares, np.ones_like(squares))

    @classmethod
    def fit(cls, means: Array, variances: Array, spare: Array) -> Self:
        """Fit variances, of `spare` degrees of freedom each, that were measured at u = `means`."""
        constant = float(np.average(variances, weights=spare))
        candidates = [cls(constant)]
        for power in (1, 2) if constant > 0 and means.max() > 0 else ():
            terms = np.column_stack([np.ones_like(means), (means / means.max()) ** power])
            expected = np.ones_like(means)
            for _ in range(6):
                fit = optimize.nnls(terms / expected[:, None], variances / constant / expected)[0]
                expected = terms @ fit + 1e-3
            candidates.append(
                cls(fit[0] * constant, fit[1] * constant / means.max() ** power, power)
            )

        def surprise(noise: Self) -> float:
            expected = noise.variance(means) + 1e-3 * constant + 1e-300
            # A slope has to earn its place by a wide margin: signal leaks in where u is large.
            return np.average(variances / expected + np.log(expected), weights=spare) + 0.1 * (
                noise.slope > 0
            )

        return min(candidates, key=surprise)


def patches(tree: KDTree, values: Array, counts: Array, smooth: Array) -> tuple[Array, ...]:
    """Return the mean, the residual variance and its degrees of freedom, for many small patches."""
    degree, size = PATCHES[tree.m - 1]
    while size > tree.n // 2 and degree > 1:
        degree, size = degree // 2, max(size // 2, 4)
    size = min(size, tree.n)
    # Half of the patches lie anywhere, and half where the mass is.
    random = np.random.default_rng(0)
    weights = (counts > 0) * (np.abs(smooth) + np.abs(smooth).mean())
    picks = random.choice(weights.size, 1200, p=weights.ravel() / weights.sum())
    times, centres = np.unravel_index(picks, weights.shape)
    near = tree.query(tree.data[centres], size)[1]
    offsets = tree.data[near] - tree.data[centres, None]
    offsets /= np.abs(offsets).max(axis=(1, 2), keepdims=True)
    powers = np.array([p for p in product(range(degree + 1), repeat=tree.m) if sum(p) <= degree])
    roots = np.sqrt(counts[times[:, None], near])
    design = roots[..., None] * (offsets[:, :, None] ** powers).prod(axis=3)
    samples = roots * values[times[:, None], near]
    frame = np.linalg.qr(design)[0]
    residuals = samples - np.einsum("pnk,pk->pn", frame, np.einsum("pnk,pn->pk", frame, samples))
    spare = ((roots > 0).sum(axis=1) - len(powers)).clip(0.01)
    means = smooth[times[:, None], near].mean(axis=1).clip(0)
    return means, (residuals**2).sum(axis=1) / spare, spare
