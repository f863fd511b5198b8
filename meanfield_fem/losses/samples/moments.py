"""Averages over the pairs and triples of one cloud, and how they vary from draw to draw."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial.distance import cdist

from ...core.bases import BSplines
from ...core.types import Array, Kernel
from ...particles.pairs import PairSums

PAIRS = 2**22  # ordered pairs in a snapshot, past which it is dealt into groups
SMALLEST = 128  # points in a group
LARGEST = {False: 2048, True: 1024}  # by whether the samples are independent
PROBED = 1000  # points whose influence is measured
CHUNK = 2**22  # numbers held at a time


def dealt(x: Array, independent: bool, seed: int) -> Array:
    """Deal points into random groups[group, point, dim], whatever order they came in.

    Only pairs within a group are visited, but every point takes part, so the leading error is
    still that of the whole sample. A short group ends in NaN.
    """
    count = -(-len(x) // min(max(PAIRS // len(x), SMALLEST), LARGEST[independent]))
    order = x[:, -1].argsort()
    if ((keys := x[order, -1])[1:] == keys[:-1]).any():
        order = np.lexsort(x.T)  # far slower, and needed only to break ties
    padded = np.full((len(x) + -len(x) % count, x.shape[1]), np.nan)
    padded[: len(x)] = x.take(np.random.default_rng(seed).permutation(order), axis=0)
    return np.ascontiguousarray(padded.reshape(-1, count, x.shape[1]).swapaxes(0, 1))


@dataclass(frozen=True, eq=False)
class Probes:
    """Test kernels ψ = splines @ matrix, with Ψ and ΔΨ = ψ′ + (d − 1) ψ/r as [bin, test]."""

    splines: BSplines
    matrix: Array
    edges: Array
    values: Array
    potentials: Array
    laplacians: Array

    @classmethod
    def of(cls, splines: BSplines, matrix: Array, dim: int) -> Self:
        edges = PairSums(splines, np.zeros(1)).edges
        r = _centres(edges)
        values, potentials, slopes = (
            basis(r) @ change @ matrix
            for basis, change in (
                splines.as_splines(),
                splines.antiderivative(),
                splines.derivative(),
            )
        )
        laplacians = slopes + (dim - 1) * values / r[:, None]
        return cls(splines, matrix, edges, values, potentials, laplacians)

    def bins(self, r: Array) -> np.ndarray:
        """Return the bin of each distance. A fine, even table finds it far faster than a search."""
        steps = self._table.size - 1
        return self._table[np.minimum(r * (steps / self.edges[-1]), steps).astype(int)]

    @cached_property
    def _table(self) -> np.ndarray:
        steps = 2**16
        return (
            np.searchsorted(self.edges, (np.arange(steps + 1) + 0.5) / steps * self.edges[-1]) - 1
        )


class Moments(NamedTuple):
    """With F and G the mean forces of the trial splines and of the tests, and Z a pair's offset."""

    energy: Array
    """½ 𝔼Ψ(Z)."""
    laplacian: Array
    """𝔼ΔΨ(Z)."""
    work: Array
    """𝔼 G·F, as [test, spline]."""
    power: Array
    """𝔼 G·G."""
    counts: Array
    """The share of the pairs in each of the probes' bins."""


def summing(trial: BSplines, probes: Probes) -> Callable[[Array], tuple[Array, ...]]:
    """Return the map from a cloud's groups to their sizes, Σ G·F, Σ G·G, and the pairs by bin."""

    @lru_cache(1)
    def of_width(width: int) -> list[PairSums]:
        return [PairSums(s, np.zeros(width)) for s in dict.fromkeys([probes.splines, trial])]

    def summed(groups: Array) -> tuple[Array, ...]:
        _, width, dim = groups.shape
        sums, tests = of_width(width), probes.matrix.shape[1]
        work, power = np.zeros((tests, trial.size)), np.zeros((tests, tests))
        before, step = sums[0].counts[0, 0].copy(), max(1, CHUNK // (width * dim * trial.size))
        for start in range(0, len(groups), step):
            forces = [s(groups[start : start + step]).reshape(-1, s.columns) for s in sums]
            tested = forces[0] @ probes.matrix
            work += tested.T @ forces[-1]
            power += tested.T @ tested
        return width - np.isnan(groups[:, -1, 0]), work, power, sums[0].counts[0, 0] - before

    return summed


def averages(
    sums: Sequence[tuple[Array, ...]], trial: BSplines, probes: Probes, population: float
) -> Moments:
    """Return the moments [snapshot, ...] from the `sums` that `summing` gives for each.

    They are unbiased for a `population` that is finite, with its 1/N, or infinite.
    """
    sizes, work, power, tallies = zip(*sums, strict=True)
    n, starts = np.concatenate(sizes, dtype=float), np.cumsum([0, *map(len, sizes[:-1])])
    pairs, triples = np.add.reduceat([n * (n - 1), n * (n - 1) * (n - 2)], starts, 1)[..., None]
    counts, others = np.array(tallies) / pairs, 1 - 1 / population

    def mean(squares: Sequence[Array], in_bins: Array) -> Array:
        """Weigh the j = k terms of a square as the population does: not at all, if infinite."""
        own = np.stack([counts @ (test[:, None] * in_bins) for test in probes.values.T], axis=1)
        distinct = (np.array(squares) - pairs[..., None] * own) / triples[..., None]
        return others * ((1 - 2 / population) * distinct + own / population)

    return Moments(
        others * counts @ probes.potentials / 2,
        others * counts @ probes.laplacians,
        mean(work, trial(_centres(probes.edges))),
        mean(power, probes.values),
        counts,
    )


def scatter(groups: Array, probes: Probes, kernel: Kernel, nu: float) -> Array:
    """Return the covariance of (energy, work − ν laplacian) over independent draws.

    It is that of each point's influence, through every place that it takes in a pair or a triple.
    """
    bins, rows = len(probes.values), []
    pull = np.r_[kernel(_centres(probes.edges)), 0]
    for x, r, where in _probed(groups, probes):
        others, inverse = len(x) - 1, np.divide(1, r, out=np.zeros_like(r), where=r > 0)
        springs = pull[where] * inverse / others
        force = springs @ x - springs.sum(axis=1)[:, None] * x
        tested = PairSums(probes.splines, np.zeros(len(x)))(x[None])[0] @ probes.matrix / others
        along = (x @ force.T - np.sum(x * force, axis=1)) * inverse
        seen = _histograms(where, bins) / others
        work = np.einsum("ida,id->ia", tested, force)
        work += _histograms(where, bins, along) @ probes.values / others
        work += np.einsum("id,ida->ia", x, np.tensordot(springs, tested, 1))
        work -= springs @ np.einsum("id,ida->ia", x, tested)
        rows.append(np.hstack([seen @ probes.potentials, work - 2 * nu * seen @ probes.laplacians]))
    return np.cov(np.vstack(rows).T) / np.isfinite(groups[:, :, 0]).sum()


def dealing_error(groups: Array, probes: Probes) -> Array:
    """Return the covariance of the energy over the ways to deal the same points into groups."""
    count, width, _ = groups.shape
    tallies = [_histograms(w, len(probes.values)) for _, _, w in _probed(groups, probes)]
    seen = np.vstack([tally / (len(tally) - 1) for tally in tallies])
    share, means = seen.mean(axis=0), seen @ probes.potentials
    centre = share @ probes.potentials
    whole = (probes.potentials.T * share) @ probes.potentials - np.outer(centre, centre)
    # What a pair's energy owes to either point alone is the same however they are dealt.
    sizes, directions = np.linalg.eigh(whole - 2 * np.cov(means.T) + 2 * whole / width)
    return (directions * np.abs(sizes)) @ directions.T * (1 - 1 / count) / (2 * count * width**2)


def _probed(groups: Array, probes: Probes) -> list[tuple[Array, Array, np.ndarray]]:
    """Return the points of the first few groups, their distances, and the bins of those."""
    found = []
    for group in groups[: -(-PROBED // groups.shape[1])]:
        x = group[np.isfinite(group[:, 0])]
        r = cdist(x, x)
        where = probes.bins(r)
        np.fill_diagonal(where, len(probes.values))
        found.append((x - x.mean(axis=0), r, where))
    return found


def _histograms(where: np.ndarray, bins: int, weights: Array | None = None) -> Array:
    """Return [point, bin], leaving out the bin past the last."""
    places = (where + (bins + 1) * np.arange(len(where))[:, None]).ravel()
    flat = np.bincount(
        places, None if weights is None else weights.ravel(), len(where) * (bins + 1)
    )
    return flat.reshape(len(where), -1)[:, :-1].astype(float)


def _centres(edges: Array) -> Array:
    return (edges[1:] + edges[:-1]) / 2
