"""The force on each particle that each spline would exert if it were the kernel."""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numba
import numpy as np
from mpi4py import MPI

from .. import parallel
from ..core.bases import BSplines
from ..core.errors import InputError
from ..core.exploration import Exploration
from ..core.types import Array
from ..lanes import add_scaled, horner
from .neighbours import Cells, Pairs, compiled, unrolled

BINS = 16  # of the histogram, between two breaks
UNDER_BINS = BINS * (1 - 1e-12)  # keeps the end of an interval in its last bin
DROPPED = 44  # bits of a double that the look-up ignores, which leaves 256 entries an octave
WORTH_A_THREAD = 200_000  # candidate pairs


class Pieces(NamedTuple):
    """Splines as polynomials in the fraction of each interval, and a table to find the interval."""

    breaks: Array
    """The last is infinite, so that the reach itself belongs to the last interval."""
    scales: Array
    firsts: np.ndarray
    coefficients: Array
    """[interval, power, spline − first]."""
    table: np.ndarray
    lowest: int

    @classmethod
    @lru_cache(4)  # every cloud of a series asks for the same ones
    def of(cls, splines: BSplines) -> "Pieces":
        p, knots, left = splines.degree, splines.knots, splines.breaks[:-1]
        widths, span = np.diff(splines.breaks), np.searchsorted(knots, left, "right") - 1
        # Cox and de Boor's recursion, on the coefficients [power, spline, interval].
        values = np.zeros((p + 1, p + 1, left.size))
        values[0, 0] = 1
        for j in range(1, p + 1):
            after = span + np.arange(1, j + 1)[:, None]
            ratio = values[:, :j] / (knots[after] - knots[after - j])
            rising = ratio * (left - knots[after - j]) + np.roll(ratio, 1, axis=0) * widths
            values[:, :j] -= rising
            values[:, 1 : j + 1] += rising
        lowest, highest = splines.breaks[[1, -1]].view(np.int64) >> DROPPED
        entries = (np.arange(lowest - 1, highest + 2) << DROPPED).view(float)
        table = (np.searchsorted(left, entries, "right") - 1).astype(np.uint32)
        return cls(
            np.r_[left, np.inf],
            1 / widths,
            span - p,
            values.T.swapaxes(1, 2).copy(),
            table,
            int(lowest - 1),
        )


class PairSums:
    """F[t, i, :, column] = Σⱼ Bₖ(rᵢⱼ) wᵢⱼ, over particles j and their images.

    Columns run over (term, kind of j, spline k). wᵢⱼ is strengths[j] times the unit vector from i
    to j in the first term, and vⱼ − vᵢ in the second, which is there with `alignment`. A particle
    whose position has a NaN is absent; one whose velocity has takes no part in the second term.

    `counts[a, b, bin]` tallies, over all calls, the neighbours of kind b around particles of kind
    a, at distances between `edges`.
    """

    def __init__(
        self,
        splines: BSplines,
        kinds: np.ndarray,
        strengths: Array | None = None,
        alignment: bool = False,
    ) -> None:
        self.splines, self.alignment = splines, alignment
        self.kinds = np.array(kinds, np.int64)
        self.strengths = np.ones(len(kinds)) if strengths is None else np.array(strengths, float)
        if self.kinds.min() < 0 or self.strengths.shape != self.kinds.shape:
            raise InputError("Each particle needs a kind, numbered from 0, and a strength.")
        number, breaks = int(self.kinds.max()) + 1, splines.breaks
        self.columns = (1 + alignment) * number * splines.size
        steps = np.arange(BINS * (breaks.size - 1) + 1) / BINS
        self.edges = np.interp(steps, np.arange(breaks.size), breaks)
        self.counts = np.zeros((number, number, steps.size - 1), np.int64)
        self.closest = np.full((number, number), np.inf)
        self.farthest = np.full((number, number), -np.inf)
        self._pieces, self._equal = Pieces.of(splines), bool((self.strengths == 1).all())
        self._sorted: tuple[np.ndarray, Array, Cells, np.ndarray] | None = None

    def __call__(
        self,
        positions: Array,
        box: Array | None = None,
        velocities: Array | None = None,
        rows: slice | None = None,
    ) -> Array:
        """Return F[frame, particle, dim, column] for positions[frame, particle, dim].

        `box` is None, [dim, dim] or [frame, dim, dim]. With `rows`, only those particles' sums are
        made and tallied, so that F stays small; successive calls on the same frames sort them once.
        """
        frames, count, dim = positions.shape
        if count != self.kinds.size:
            raise InputError(f"There are {count} particles, but kinds for {self.kinds.size}.")
        if not self.alignment:
            velocities = np.empty((frames, 0, dim))
        elif velocities is None or velocities.shape != positions.shape:
            raise InputError("Alignment needs velocities of the same shape as the positions.")
        velocities = np.require(velocities, float, ["C", "W"])
        chosen = np.arange(*(rows or slice(None)).indices(count))
        sums = np.zeros((frames, chosen.size, dim, self.columns))
        threads = min(thread_count(), 1 + frames * chosen.size * count // WORTH_A_THREAD)

        def whole(part: slice) -> tuple[np.ndarray, Array, Array]:
            edges = box[part] if box is not None and np.ndim(box) == 3 else box
            batches = Cells(positions[part], edges, self.splines.reach).pairs()
            return self._add(batches, sums[part], velocities[part], None)

        if chosen.size == count and (count == 1 or chosen[0] == 0) and 2 * frames >= threads:
            shares = min(threads, frames)
            cuts = [k * frames // max(shares, 1) for k in range(shares + 1)]
            jobs = [partial(whole, part) for part in map(slice, cuts[:-1], cuts[1:])]
        else:
            # Threads that share a frame each write their own rows, and so meet each pair twice.
            cells, slots = self._cells(positions, box)
            targets = np.sort(slots[:, chosen], axis=None)
            places = np.empty((frames, count), np.int64)
            places[:, chosen] = np.arange(frames * chosen.size).reshape(frames, chosen.size)
            parts = np.array_split(targets[targets >= 0], threads)
            jobs = [partial(self._add, cells.around(p), sums, velocities, places) for p in parts]
        for counts, closest, farthest in _side_by_side(jobs):
            self.counts += counts
            self.closest = np.minimum(self.closest, np.minimum(closest, closest.T))
            self.farthest = np.maximum(self.farthest, np.maximum(farthest, farthest.T))
        return sums

    def exploration(self, a: int = 0, b: int = 0) -> Exploration | None:
        """Return the law of the distances within reach between kinds a and b, if any were seen."""
        counts = self.counts[a, b] + self.counts[b, a]
        if not (seen := np.flatnonzero(counts)).size:
            return None
        edges = self.edges[seen[0] : seen[-1] + 2].copy()
        # Distances that are all equal, as on a lattice, still need some width.
        thin = 1e-6 * min(edges[1] - edges[0], edges[-1] - edges[-2])
        edges[0] = min(self.closest[a, b], edges[1] - thin)
        edges[-1] = max(self.farthest[a, b], edges[-2] + thin)
        # At an edge, the mean of the bins on both sides: this keeps the total, and stays local.
        masses, widths = np.pad(counts[seen[0] : seen[-1] + 1], 1), np.pad(np.diff(edges), 1)
        return Exploration(edges, (masses[1:] + masses[:-1]) / (widths[1:] + widths[:-1]))

    def reduce(self, comm: parallel.Comm) -> None:
        """Combine the tallies of all ranks, in place. Collective."""
        comm.Allreduce(MPI.IN_PLACE, self.counts)
        comm.Allreduce(MPI.IN_PLACE, self.closest, MPI.MIN)
        comm.Allreduce(MPI.IN_PLACE, self.farthest, MPI.MAX)

    def _cells(self, positions: Array, box: Array | None) -> tuple[Cells, np.ndarray]:
        """Return the cells, and where each particle is in them (−1 if absent)."""
        bits, edges = (
            np.asarray(positions, float).view(np.int64),
            np.array(0 if box is None else box),
        )
        last = self._sorted
        if last is None or not (np.array_equal(bits, last[0]) and np.array_equal(edges, last[1])):
            cells, slots = Cells(positions, box, self.splines.reach), np.full(bits.shape[:2], -1)
            slots.ravel()[cells.labels] = np.arange(cells.labels.size)
            last = self._sorted = bits.copy(), edges, cells, slots
        return last[2:]

    def _add(
        self, batches: Iterable[Pairs], sums: Array, velocities: Array, places: np.ndarray | None
    ) -> tuple[np.ndarray, Array, Array]:
        """Add the pairs to both particles' sums, or to i's alone, in row places[i]; tally them."""
        frames, _, dim, _ = sums.shape
        counts, shape = np.zeros_like(self.counts), self.closest.shape
        tallies = counts, np.full(shape, np.inf), np.full(shape, -np.inf)
        # None compiles a loop without the feature.
        kinds = None if shape == (1, 1) else _repeated(self.kinds, frames)
        strengths = None if self._equal else _repeated(self.strengths, frames)
        moving = velocities.reshape(-1, dim) if self.alignment else None
        rows = None if places is None else places.ravel()
        rest: list[Any] = [*self._pieces, kinds, strengths, moving, rows, sums, *tallies]
        rest += self.splines.size, unrolled(dim), (0,) * (self.splines.degree + 1)
        for batch in batches:
            _accumulate(*batch, *rest)
        if places is None:
            counts += counts.transpose(1, 0, 2)
        return tallies


def thread_count() -> int:
    """Return NUMBA_NUM_THREADS if it is set; else one under MPI, and all the cores without."""
    if "NUMBA_NUM_THREADS" not in os.environ and parallel.world().size > 1:
        return 1
    return numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


def _side_by_side[T](jobs: Sequence[Callable[[], T]]) -> list[T]:
    if len(jobs) <= 1:
        return [job() for job in jobs]
    with ThreadPoolExecutor(len(jobs) - 1) as pool:
        others = [pool.submit(job) for job in jobs[1:]]
        return [jobs[0](), *(other.result() for other in others)]


def _repeated(values: np.ndarray, frames: int) -> np.ndarray:
    return values if frames == 1 else np.tile(values, frames)


@compiled
def _accumulate(
    i: np.ndarray,
    j: np.ndarray,
    offsets: Array,
    squares: Array,
    breaks: Array,
    scales: Array,
    firsts: np.ndarray,
    coefficients: Array,
    table: np.ndarray,
    lowest: int,
    kinds: np.ndarray | None,
    strengths: Array | None,
    velocities: Array | None,
    rows: np.ndarray | None,
    sums: Array,
    counts: np.ndarray,
    closest: Array,
    farthest: Array,
    size: int,
    fixed: tuple[int, ...],
    lanes: tuple[int, ...],
) -> None:
    """Add a batch of pairs to the sums and the tallies."""
    dim, columns, index = len(fixed) or offsets.shape[1], sums.shape[3], np.uint64
    radii, inverses = np.empty(i.size), np.empty(i.size)
    for n in range(i.size):
        radii[n] = r = np.sqrt(squares[n])
        inverses[n] = 1 / r if r > 0 else 0.0
    if kinds is None:
        # Positive doubles sort as their bits do, and integer extremes vectorise.
        bits = radii.view(np.int64)
        low = high = bits[0]
        for n in range(i.size):
            low, high = min(low, bits[n]), max(high, bits[n])
        closest[0, 0] = min(closest[0, 0], np.int64(low).view(np.float64))
        farthest[0, 0] = max(farthest[0, 0], np.int64(high).view(np.float64))
    for n in range(i.size):
        r, one, other = radii[n], i[n], j[n]
        entry = np.float64(r).view(np.int64) >> DROPPED
        k = index(table[index(entry - lowest if entry > lowest else 0)])
        while r >= breaks[k + index(1)]:
            k += index(1)
        t = (r - breaks[k]) * scales[k]
        values = horner(coefficients, np.int64(k) * len(lanes) ** 2, t, lanes)

        a = 0 if kinds is None else kinds[index(one)]
        b = 0 if kinds is None else kinds[index(other)]
        counts[index(a), index(b), index(np.int64(k) * BINS + int(t * UNDER_BINS))] += 1
        if kinds is not None:
            closest[a, b], farthest[a, b] = min(closest[a, b], r), max(farthest[a, b], r)

        here = (one if rows is None else rows[index(one)]) * dim * columns + b * size + firsts[k]
        there = other * dim * columns + a * size + firsts[k]
        pull = 1.0 if strengths is None else strengths[index(other)]
        back = -1.0 if strengths is None else -strengths[index(one)]
        for d in range(dim):
            unit = offsets[n, d] * inverses[n]
            add_scaled(sums, here + d * columns, pull * unit, values)
            if rows is None:
                add_scaled(sums, there + d * columns, back * unit, values)
        if velocities is not None:
            known = True
            for d in range(dim):
                known &= np.isfinite(velocities[index(other), d] - velocities[index(one), d])
            for d in range(dim if known else 0):
                lag = velocities[index(other), d] - velocities[index(one), d]
                add_scaled(sums, here + d * columns + columns // 2, lag, values)
                if rows is None:
                    add_scaled(sums, there + d * columns + columns // 2, -lag, values)
