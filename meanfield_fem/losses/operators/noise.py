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
from ...core.grid import GridDensity
from ...core.types import Array
from ..simulating.noise import patches
from .loss import Regression

WAVES = (150, 400, 500)  # by dimension, each with a sine and a cosine
DRAWS = 256  # of u − û, over all the pairs
CHUNK = 2048  # nodes


class Inputs:
    """The samples u[pair, node] at this rank's nodes. All calls are collective."""

    def __init__(self, pairs: Regression) -> None:
        u, nodes = pairs.data.u, pairs.nodes
        self._nodes, self._u = nodes, pairs.u
        self._sizes = np.sqrt(self._total(self._u**2) / self._total(self._u[:1] ** 0))
        """The root mean square of each input."""
        if isinstance(u, GridDensity):
            x = np.stack(np.meshgrid(*u.axes, indexing="ij"), -1).reshape(-1, u.dim)
        else:
            x = u.space.tabulate_dof_coordinates()[:, : u.dim]
        self._x = x - nodes.walls[0]
        self._extent = np.ptp(nodes.walls, axis=0)

    def roughness(self) -> float:
        """Return the noise level that local polynomials show. The median ignores steps."""
        own, some = slice(self._nodes.owned), np.flatnonzero(self._sizes)
        some = some[:: some.size // 8 + 1]
        mine = np.vstack([self._x.T, self._u[some] / self._sizes[some, None]])[:, own]
        x, u = np.split(np.hstack(self._nodes.comm.allgather(mine)), [self._extent.size])
        return float(np.sqrt(np.median(patches(KDTree(x.T), u, np.ones_like(u), u)[1])))

    def white(self) -> Array:
        """Return noise [pair, node] of level 1. It is a hash of x, on which all ranks agree."""
        directions = np.random.default_rng(0).uniform(1, 2, (len(self._u), self._extent.size))
        phases = 1e6 * (1 + directions @ (self._x / self._extent).T) ** 2
        return np.sqrt(2) * self._sizes[:, None] * np.sin(phases)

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
    spectrum = (1 + squares / squares[1] / 4) ** -2.5
    components = linalg.svd((directions * roots).T * spectrum, full_matrices=False)[0]
    return directions / roots @ components


def _gains(terms: Array, variance: float) -> Array:
    """Return Wiener's factors, and 0 from where the terms no longer stand out from the noise."""
    ratios = terms**2 / max(variance, 1e-300)
    last = int(np.argmax(np.r_[0, np.cumsum(ratios.clip(max=1e6) - 2)]))
    gains = np.zeros_like(terms)
    if last:
        falling = optimize.isotonic_regression(ratios[:last], increasing=False).x
        gains[:last] = 1 - 1 / falling.clip(1)
    return gains
