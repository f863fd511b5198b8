"""Noise in the inputs u, which biases least squares: R_φ[u + ε] carries ε into A as well as b.

With û = 𝔼[u | samples] in place of u there is no such bias, since u − û is uncorrelated with û.
What u − û adds to f is one more noise, whose covariance is measured on draws of it.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy import linalg, optimize
from scipy.spatial import KDTree

from ... import parallel
from ...core.types import Array
from ..simulating.noise import patches
from .loss import Regression

WAVES = (150, 400, 500)  # by dimension, each with a sine and a cosine
DRAWS = 256  # of u − û, over all the pairs
CHUNK = 2048  # nodes
SPOTS, AROUND = 128, 256  # roughness is measured on at most so many clusters of so many nodes


class Inputs:
    """The samples u[pair, node] at this rank's nodes. All calls are collective."""

    def __init__(self, pairs: Regression) -> None:
        nodes = pairs.nodes
        self._nodes, self._u = nodes, pairs.u
        self._sizes = np.sqrt(self._total(self._u**2) / self._total(self._u[:1] ** 0))
        """The root mean square of each input."""
        self._x = nodes.coordinates - nodes.walls[0]
        self._extent = np.ptp(nodes.walls, axis=0)

    def roughness(self) -> float:
        """Return the noise level that local polynomials show. The median ignores steps."""
        comm, own, some = self._nodes.comm, self._nodes.owned, np.flatnonzero(self._sizes)
        some = some[:: some.size // 8 + 1]
        many = parallel.total(own, comm) > SPOTS * AROUND
        seen = self._clusters() if many else np.arange(own)
        mine = np.vstack([self._x[seen].T, self._u[np.ix_(some, seen)] / self._sizes[some, None]])
        x, u = np.split(np.hstack(comm.allgather(mine)), [self._extent.size])
        if many:
            order = np.argsort(self._keys(x.T))  # which no partition changes
            x, u = x[:, order], u[:, order]
        return float(np.sqrt(np.median(patches(KDTree(x.T), u, np.ones_like(u), u)[1])))

    def white(self) -> Array:
        """Return noise [pair, node] of level 1. It is a hash of x, on which all ranks agree."""
        return np.sqrt(2) * self._sizes[:, None] * np.sin(1e6 * self._hashes(self._x, len(self._u)))

    def smoothed(self) -> tuple[Array, Array, Array, float]:
        """Return û [pair, node], a draw of the noise left in it, draws of u − û, and the level.

        The inputs are expanded in functions that are orthonormal at the nodes and ever rougher.
        Each term shrinks by its share of signal, which is taken to fall from one to the next.
        """
        comm, own = self._nodes.comm, self._nodes.owned
        count = int(parallel.total(own, comm))
        k = self._wavevectors(count)
        gram, loads = np.zeros((2 * len(k),) * 2), np.zeros((len(self._u), 2 * len(k)))
        for part, waves in self._waves(k, own):
            gram += waves @ waves.T
            loads += self._u[:, part] @ waves.T
        gram, loads = parallel.total(gram, comm), parallel.total(loads, comm)
        frame = parallel.on_root(comm, lambda: _frame(gram, k)[:, : 2 * count // 3])
        terms = loads @ frame
        rest = self._u - self._sum(k, terms @ frame.T)
        variances = self._total(rest**2) / (count - frame.shape[1])
        gains = np.array([_gains(*pair) for pair in zip(terms, variances, strict=True)])
        # Just past the last term that is kept, the signal is still about as large as the noise.
        doubtful = np.arange(frame.shape[1]) < 1.2 * np.sum(gains > 0, axis=1, keepdims=True) + 2
        draws = np.random.default_rng(0).standard_normal((-(-DRAWS // len(terms)), *terms.shape))
        draws *= doubtful * np.sqrt(variances)[:, None]
        fields = self._sum(k, np.concatenate([gains * [terms, draws[0]], draws]) @ frame.T)
        level = float(np.sqrt(variances.sum() / np.sum(self._sizes**2)))
        return fields[0], fields[1], fields[2:], level

    def _hashes(self, x: Array, count: int) -> Array:
        """Return values [count, node] whose later digits are as good as random."""
        directions = np.random.default_rng(0).uniform(1, 2, (count, self._extent.size))
        return (1 + directions @ (x / self._extent).T) ** 2

    def _keys(self, x: Array) -> Array:
        return 1e4 * self._hashes(x, 1)[0] % 1

    def _clusters(self) -> np.ndarray:
        """Return this rank's own nodes among those nearest to some random ones of all ranks."""
        comm, x = self._nodes.comm, self._x[: self._nodes.owned]

        def first(*tables: Array) -> Array:
            rows = np.vstack(tables)
            return rows[np.argsort(rows[:, 0])[:SPOTS]]

        def least(*tables: Array) -> Array:
            return np.sort(np.hstack(tables))[:, :AROUND]

        spots = comm.allreduce(first(np.c_[self._keys(x), x]), first)[:, 1:]
        tree = KDTree(x, balanced_tree=False)
        radii = comm.allreduce(tree.query(spots, AROUND)[0], least)[:, -1]
        # A margin takes in all the nodes that are equally far, whatever the round-off.
        return np.unique(np.concatenate(tree.query_ball_point(spots, radii * (1 + 1e-6)))).astype(
            int
        )

    def _total(self, values: Array) -> Array:
        return parallel.total(values[:, : self._nodes.owned].sum(axis=1), self._nodes.comm)

    def _wavevectors(self, count: int) -> Array:
        """Return the lowest of a box that leaves room to turn round beyond each wall."""
        dim, periods = self._extent.size, np.where(self._nodes.lattice.periodic, 1, 1.5)
        size, steps = min(WAVES[dim - 1], count), 2 * np.pi / (periods * self._extent)
        top = (size * steps.prod()) ** (1 / dim)
        orders = [range(-n, n + 1) for n in np.minimum(top / steps + 1, size).astype(int)]
        k = steps * np.array([n for n in product(*orders) if n >= (0,) * dim])
        return k[np.argsort(np.sum(k**2, axis=1), kind="stable")[:size]]

    def _waves(self, k: Array, stop: int) -> Iterator[tuple[slice, Array]]:
        for start in range(0, stop, CHUNK):
            part = slice(start, min(start + CHUNK, stop))
            phases = k @ self._x[part].T
            yield part, np.vstack([np.cos(phases), np.sin(phases)])

    def _sum(self, k: Array, amplitudes: Array) -> Array:
        flat = amplitudes.reshape(-1, 2 * len(k))
        parts = [flat @ waves for _, waves in self._waves(k, len(self._x))]
        return np.hstack([flat[:, :0], *parts]).reshape(*amplitudes.shape[:-1], len(self._x))


def _frame(gram: Array, k: Array) -> Array:
    """Return sums of waves [wave, j]: a smooth random field's principal components at the nodes."""
    sizes, directions = linalg.eigh(gram, driver="evd")
    kept = sizes > 1e-9 * sizes[-1]
    roots, directions = np.sqrt(sizes[kept]), directions[:, kept]
    squares = np.tile(np.sum(k**2, axis=1), 2)
    # Round-off would choose the signs, and mix the components that a symmetric domain makes equal.
    tilt = np.random.default_rng(0).random(squares.size)
    spectrum = (1 + squares / squares[1] / 4) ** -2.5 * (1 + 1e-4 * tilt)
    components, _, waves = linalg.svd((directions * roots).T * spectrum, full_matrices=False)
    return directions / roots @ components * np.sign(waves @ tilt)


def _gains(terms: Array, variance: float) -> Array:
    """Return Wiener's factors, and 0 from where the terms no longer stand out from the noise."""
    ratios = terms**2 / max(variance, 1e-300)
    last = int(np.argmax(np.r_[0, np.cumsum(ratios.clip(max=1e6) - 2)]))
    gains = np.zeros_like(terms)
    if last:
        falling = optimize.isotonic_regression(ratios[:last], increasing=False).x
        gains[:last] = 1 - 1 / falling.clip(1)
    return gains
