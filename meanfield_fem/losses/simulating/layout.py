"""Points that are shared out over ranks, and what takes more than one rank's part of them."""

from collections.abc import Callable
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from ... import parallel
from ...core.types import Array
from ...parts import fetcher, starts

GOLDEN = (5**0.5 - 1) / 2
DRAWN = 2**14  # points whose random numbers share a seed
JITTER = 1e-6  # in spacings: far above round-off, so it alone decides between equal distances


class Layout:
    """This rank's points[n, dim], which may be none, about `spacing` apart. Calls are collective.

    Their `places` number all the points in an order that does not depend on the number of ranks.
    A point's address counts through the ranks' points one after the other, and does.
    """

    def __init__(
        self, points: Array, places: np.ndarray, spacing: Array, comm: parallel.Comm
    ) -> None:
        self.points, self.places, self.spacing, self.comm = points, places, spacing, comm
        edges = starts(len(points), comm)
        self._first, self.size = edges[comm.rank], edges[-1]

    def sum(self, values: np.ndarray, axis: int | None = None) -> Any:
        """Return the sum of the ranks' values, over the points' `axis` or else over all."""
        return parallel.total(values.sum(axis=axis), self.comm)

    def mean(self, values: np.ndarray) -> float:
        return mean(values, self.comm)

    def max(self, values: Array, axis: int | None = None) -> Any:
        return highest(values, self.comm, axis)

    def corners(self, chosen: np.ndarray | slice = slice(None)) -> Array:
        """Return the box [2, dim] around the chosen points."""
        points = self.points[chosen]
        return np.array([-self.max(-points, 0), self.max(points, 0)])

    def thinned(self, most: int, among: np.ndarray | None = None) -> np.ndarray:
        """Flag about `most` of the points that `among` flags, spread evenly, or all if fewer."""
        among = np.ones(self.places.size, bool) if among is None else among
        return among & (self.places * GOLDEN % 1 * self.sum(among) < most)

    def gather(self, values: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """Return values[..., point] at the few `chosen` points, by place and on every rank."""
        places, parts = zip(
            *self.comm.allgather((self.places[chosen], values[..., chosen])), strict=True
        )
        return np.concatenate(parts, axis=-1)[..., np.argsort(np.concatenate(places))]

    def draws(self, count: int) -> Array:
        """Return standard normal numbers [point, count] that depend on the places alone."""
        found, (seeds, rows) = np.empty((self.places.size, count)), np.divmod(self.places, DRAWN)
        for seed in np.unique(seeds):
            some = np.flatnonzero(seeds == seed)
            shape = rows[some].max() + 1, count
            found[some] = np.random.default_rng(seed).standard_normal(shape)[rows[some]]
        return found

    def fetcher(self, addresses: np.ndarray) -> Callable[[Array], Array]:
        """Return a map from values[j, point] to those [j, n] at addresses[n]."""
        local = addresses - self._first
        away = np.flatnonzero((local < 0) | (local >= self.places.size))
        fetch, local[away] = fetcher(addresses[away], self.places.size, self.comm), 0

        def at(values: Array) -> Array:
            found = values.take(local, 1) if values.size else np.empty((len(values), local.size))
            found[:, away] = fetch(values.T).T
            return found

        return at

    def samples(self, values: np.ndarray, times: np.ndarray, addresses: np.ndarray) -> np.ndarray:
        """Return values[time, point] at `times` and `addresses`, which broadcast together."""
        wanted = addresses * len(values) + times
        return fetcher(wanted.ravel(), values.size, self.comm)(values.T.flat).reshape(wanted.shape)

    @cached_property
    def beside(self) -> Callable[[Array], Array]:
        """The map from values[j, point] to those at each point's nearest neighbour."""
        return self.fetcher(self._nearest(self._tree.data, 2)[:, 1])

    def nearest(self, points: Array, count: int) -> np.ndarray:
        """Return the addresses [n, count] of the points nearest to this rank's own queries."""
        return self._nearest(points / self.spacing, count)

    @cached_property
    def _tree(self) -> KDTree:
        jittered = self.points / self.spacing + JITTER * self.draws(self.spacing.size)
        return KDTree(jittered, balanced_tree=False)

    def _nearest(self, x: Array, count: int) -> np.ndarray:
        """Search here, and then on the ranks whose boxes lie nearer than what was found."""
        comm, tree = self.comm, self._tree

        def search(x: Array) -> tuple[Array, np.ndarray]:
            distances, indices = tree.query(x, range(1, count + 1))
            return distances, indices + self._first

        distances, found = search(x)
        boxes = comm.allgather((tree.mins, tree.maxes) if tree.n else None)
        asked = [
            np.flatnonzero(np.linalg.norm(x - x.clip(*box), axis=1) < distances[:, -1])
            if box and rank != comm.rank
            else np.zeros(0, int)
            for rank, box in enumerate(boxes)
        ]
        answers = comm.alltoall([search(some) for some in comm.alltoall([x[k] for k in asked])])
        for rows, (theirs, addresses) in zip(asked, answers, strict=True):
            both = np.hstack([distances[rows], theirs])
            best = np.argsort(both, axis=1)[:, :count]
            distances[rows] = np.take_along_axis(both, best, 1)
            found[rows] = np.take_along_axis(np.hstack([found[rows], addresses]), best, 1)
        return found


def mean(values: np.ndarray, comm: parallel.Comm) -> float:
    """Return the mean of all ranks' values. Collective."""
    summed, count = parallel.total(np.array([values.sum(), values.size], float), comm)
    return float(summed / count)


def highest(values: Array, comm: parallel.Comm, axis: int | None = None) -> Any:
    """Return the maximum of all ranks' values, along an axis or over all. Collective."""
    return parallel.greatest(values.max(axis=axis, initial=-np.inf), comm)


def capped(shape: Any, most: int) -> tuple[int, ...]:
    """Return the shape, shrunk evenly to at most that many entries, but not to under 4 an axis."""
    shape = np.array(shape)
    while prod(shape.tolist()) > most:
        shape = np.maximum(shape // 1.05, np.minimum(shape, 4))
    return tuple(int(n) for n in shape)
