"""The noise in snapshots, from their roughness: it needs no model of their motion."""

from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Self

import numpy as np
from scipy import fft, optimize
from scipy.spatial import KDTree

from ... import parallel
from ...convolution.slabs import along
from ...core.quadrature import spread
from ...core.types import Array
from .layout import Layout, highest, mean
from .pieces import portions

PATCHES = ((6, 13), (4, 37), (3, 57))  # the degree and the number of points, by dimension
CENTRES = 2**14, 2**19  # the points, and the samples at them, among which patches are placed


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

    def level(self, u: Array, comm: parallel.Comm = parallel.SELF) -> float:
        """Return the root mean square of the noise on the ranks' samples u. Collective."""
        return float(np.sqrt(mean(self.variance(u), comm)))

    @classmethod
    def of(cls, layout: Layout, values: Array, counts: Array, smooth: Array) -> Self:
        """Fit the variance to what local polynomials leave of values[time, point]. Collective."""
        comm, among = layout.comm, layout.thinned(CENTRES[0])
        points = layout.gather(layout.points.T, among).T
        frames = spread(len(values), CENTRES[1] // len(points))
        seen, sizes = (layout.gather(each[frames], among) for each in (counts, smooth))
        times, centres = _centres(seen, sizes)
        mine = parallel.share(times.size, comm)
        times, centres = frames[times[mine], None], points[centres[mine]]
        degree, size = _extent(points.shape[1], layout.size)
        near = layout.nearest(centres, size)
        around = layout.fetcher(near.ravel())(layout.points.T).T.reshape(
            *near.shape, points.shape[1]
        )
        samples = (layout.samples(each, times, near) for each in (values, counts, smooth))
        offsets = (around - centres[:, None]) / layout.spacing
        return cls.fit(*_leftovers(offsets, degree, *samples), comm=comm)

    @classmethod
    def of_ripples(
        cls, values: Array, shape: tuple[int, ...], smooth: Array, comm: parallel.Comm
    ) -> Self:
        """Fit the variance to the waves that are short along every axis of a grid. Collective.

        The ranks hold slabs values[time, row, ...] of it.
        """
        short = [fft.dct(np.eye(n), axis=0, norm="ortho")[n // 2 :] for n in shape]
        ripples = along([waves.T @ waves for waves in short], values, comm)
        squares = ripples.ravel() ** 2 / np.prod([len(waves) / len(waves.T) for waves in short])
        return cls.fit(smooth.ravel().clip(0), squares, comm=comm)

    @classmethod
    def fit(
        cls,
        means: Array,
        variances: Array,
        spare: Array | float = 1.0,
        *,
        comm: parallel.Comm = parallel.SELF,
    ) -> Self:
        """Fit variances, of `spare` degrees of freedom each, found at u = `means`. Collective."""
        freedom = mean(np.broadcast_to(spare, means.shape), comm)
        constant, top = mean(spare * variances, comm) / freedom, highest(means, comm)
        candidates = [cls(constant)]
        for power in (1, 2) if constant > 0 and top > 0 else ():
            fit = np.array([1 - 1e-3, 0])
            for _ in range(6):
                gram = np.zeros((3, 3))
                for some in portions(means.size, 32):
                    term = (means[some] / top) ** power
                    rows = np.array([np.ones_like(term), term, variances[some] / constant])
                    rows /= fit[0] + fit[1] * term + 1e-3
                    gram += rows @ rows.T
                sizes, directions = np.linalg.eigh(parallel.total(gram, comm))
                root = np.sqrt(sizes.clip(0))[:, None] * directions.T
                fit = optimize.nnls(root[:, :2], root[:, 2])[0]
            candidates.append(cls(fit[0] * constant, fit[1] * constant / top**power, power))

        def surprise(noise: Self) -> float:
            expected = noise.variance(means) + 1e-3 * constant + 1e-300
            each = spare * (variances / expected + np.log(expected))
            # A slope has to earn its place by a wide margin: signal leaks in where u is large.
            return mean(each, comm) / freedom + 0.1 * (noise.slope > 0)

        return min(candidates, key=surprise)


def patches(tree: KDTree, values: Array, counts: Array, smooth: Array) -> tuple[Array, ...]:
    """Return `_leftovers` for many small patches of values[time, point], which are all here."""
    (degree, size), (times, centres) = _extent(tree.m, tree.n), _centres(counts, smooth)
    near = tree.query(tree.data[centres], size)[1]
    samples = (each[times[:, None], near] for each in (values, counts, smooth))
    return _leftovers(tree.data[near] - tree.data[centres, None], degree, *samples)


def _extent(dim: int, points: int) -> tuple[int, int]:
    """Return the degree of a patch's polynomial, and how many of the points it has."""
    degree, size = PATCHES[dim - 1]
    while size > points // 2 and degree > 1:
        degree, size = degree // 2, max(size // 2, 4)
    return degree, min(size, points)


def _centres(counts: Array, smooth: Array) -> tuple[np.ndarray, ...]:
    """Return the patches' times and points: half lie anywhere, and half where the mass is."""
    weights = (counts > 0) * (np.abs(smooth) + np.abs(smooth).mean()) + 1e-300
    picks = np.random.default_rng(0).choice(weights.size, 1200, p=weights.ravel() / weights.sum())
    return np.unravel_index(picks, weights.shape)


def _leftovers(
    offsets: Array, degree: int, values: Array, counts: Array, smooth: Array
) -> tuple[Array, Array, Array]:
    """Return each patch's mean, residual variance and degrees of freedom, from [patch, point]."""
    offsets = offsets / np.abs(offsets).max(axis=(1, 2), keepdims=True)
    every = product(range(degree + 1), repeat=offsets.shape[2])
    powers, roots = np.array([p for p in every if sum(p) <= degree]), np.sqrt(counts)
    monomials = np.polynomial.polynomial.polyvander(offsets, degree)
    design = roots[..., None] * prod(monomials[:, :, a, each] for a, each in enumerate(powers.T))
    samples, frame = roots * values, np.linalg.qr(design)[0]
    residuals = samples - np.einsum("pnk,pk->pn", frame, np.einsum("pnk,pn->pk", frame, samples))
    spare = ((roots > 0).sum(axis=1) - len(powers)).clip(0.01)
    return smooth.mean(axis=1).clip(0), (residuals**2).sum(axis=1) / spare, spare
