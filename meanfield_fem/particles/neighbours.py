"""The pairs of particles, and of their periodic images, that lie within reach of each other.

`Cells` finds them in batches that fit the processor's cache, so that any sum over pairs is a
short loop over a batch, and knows nothing of boxes or cells.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numba
import numpy as np

from ..core.errors import InputError
from ..core.types import Array

BATCH = 16_384
MOST_IMAGES = 200_000

compiled = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})


class Pairs(NamedTuple):
    """Particles i and j, numbered frame × count + particle, with xⱼ − xᵢ and its squared length."""

    i: np.ndarray
    j: np.ndarray
    offsets: Array
    squares: Array


def pair_list(
    positions: Array, box: Array | None, reach: float
) -> tuple[np.ndarray, np.ndarray, Array]:
    """Return i, j and offsets[pair, dim] = xⱼ − xᵢ, once for each pair and image within reach.

    `box` has edge vectors as rows, and zeros for an open axis. A particle may meet its own image.
    """
    none = np.empty(0, int)
    found: list[tuple[np.ndarray, ...]] = [(none, none, np.empty((0, positions.shape[1])))]
    for batch in Cells(positions[None], box, reach).pairs():
        found.append((batch.i.copy(), batch.j.copy(), batch.offsets.copy()))
    i, j, offsets = map(np.concatenate, zip(*found, strict=True))
    return i, j, offsets


def unrolled(dim: int) -> tuple[int, ...]:
    """Return a tuple whose length the compiler knows: `dim` up to 3, and else 0."""
    return (0,) * dim if dim <= 3 else ()


class Cells:
    """positions[frame, particle, dim] sorted into cells. Particles with a NaN are left out.

    `box` is None, [dim, dim] or [frame, dim, dim]. Cells along an open axis repeat, so that a
    stray particle far away does not coarsen them.
    """

    def __init__(self, positions: Array, box: Array | None, reach: float) -> None:
        positions = np.require(positions, float, ["C", "W"])
        _, count, dim = positions.shape
        edges = np.zeros((1, dim, dim)) if box is None else np.array(box, float, order="C", ndmin=3)
        periodic = edges[0].any(axis=1)
        duals = _duals(edges, periodic)
        lengths, folds = _extents(positions, duals, unrolled(dim)), np.zeros(edges.shape[:2])
        if box is not None:
            lengths[periodic] = 1 / np.sqrt((duals**2).sum(axis=2).max(axis=0))[periodic]
        shape, depths, width = _grid(lengths.tolist(), periodic.tolist(), reach, count)
        sides = edges.diagonal(0, 1, 2)
        if 0 < np.count_nonzero(edges) == np.count_nonzero(sides):
            # Along an undivided side of a rectangular box, the nearest image may be the only one.
            alone = lengths > 2 * reach if dim <= 3 else lengths * (1 + 1e-12) >= 2 * reach
            folded = periodic & (shape == 1) & alone
            depths[folded], folds[:] = 0, np.abs(sides) * folded
        axes = depths.nonzero()[0]
        if math.prod((2 * depths + 1).tolist()) > MOST_IMAGES:
            raise InputError(
                f"A reach of {reach:g} spans over {MOST_IMAGES} images of a box that is "
                f"{lengths[periodic].min():g} across. Shorten the reach."
            )
        scales = np.where(periodic, shape, 1 / width)
        self.points, self.labels, self.starts = _sort(
            positions, edges, duals, periodic, scales, shape, unrolled(dim)
        )
        self._stencil = _stencil(tuple(depths[axes].tolist()))
        self._geometry = edges, folds, axes, shape[axes], float(reach) ** 2

    def pairs(self) -> Iterator[Pairs]:
        """Yield each pair and image once. A batch is overwritten by the next."""
        half = self._stencil[: len(self._stencil) // 2 + 1]
        return self._batches(np.arange(self.labels.size), half, True)

    def around(self, targets: np.ndarray) -> Iterator[Pairs]:
        """Yield all the neighbours j of each i in labels[targets], for increasing `targets`."""
        return self._batches(targets, self._stencil, False)

    def _batches(self, targets: np.ndarray, stencil: np.ndarray, once: bool) -> Iterator[Pairs]:
        dim, size = self.points.shape[1], BATCH
        cells = self.points, self.labels, self.starts, stencil, *self._geometry
        while targets.size:
            room = np.empty(size, int), np.empty(size, int), np.empty((size, dim)), np.empty(size)
            done = 1
            while done and targets.size:
                done, found = _search(targets, once, *cells, *room, unrolled(dim))
                targets = targets[done:]
                if found:
                    yield Pairs(*[column[:found] for column in room])
            size *= 4  # one particle's neighbours did not fit


def _duals(edges: Array, periodic: np.ndarray) -> Array:
    """Return rows that measure the fractions of periodic edges, and lengths at right angles."""
    if not periodic.any():
        return np.eye(periodic.size)[None]
    if (edges.any(axis=2) != periodic).any():
        raise InputError("The box must be periodic along the same axes at all times.")
    frame = edges.copy()
    if not periodic.all():
        frame[:, ~periodic] = np.linalg.svd(edges)[2][:, periodic.sum() :]
    return np.linalg.inv(frame).transpose(0, 2, 1).copy()


def _grid(
    lengths: list[float], periodic: list[bool], reach: float, count: int
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the cells along each axis, how many the reach spans, and their width if open."""
    longest = sorted(range(len(lengths)), key=lambda k: -lengths[k])[:3]
    crowded = count > 12 * math.prod(max(1, lengths[k] / reach) for k in longest)
    split = 2 if crowded else 1
    shape, depths = [1] * len(lengths), [0] * len(lengths)
    for k in longest:
        shape[k] = max(1, int(min(split * lengths[k] / reach + (not periodic[k]), count)))
    while math.prod(shape) > max(1, count // 2):
        k = shape.index(max(shape))
        shape[k] = shape[k] * 3 // 4
    for k, length in enumerate(lengths):
        if shape[k] <= 2 * split + 1 and (not periodic[k] or length > 2 * reach):
            shape[k] = 1
        if periodic[k]:
            depths[k] = math.ceil(min(reach * shape[k] / length, MOST_IMAGES))
        elif shape[k] > 1:
            depths[k] = split
    return np.array(shape), np.array(depths), reach / split


@lru_cache(16)
def _stencil(depths: tuple[int, ...]) -> np.ndarray:
    """Return the steps to nearby cells: none, then those forward, then those backward."""
    sides = [2 * depth + 1 for depth in depths]
    steps = np.indices(sides).reshape(len(sides), math.prod(sides)).T - np.array(depths, int)
    return np.ascontiguousarray(np.roll(steps, -(len(steps) // 2), axis=0))


@compiled
def _extents(positions: Array, duals: Array, fixed: tuple[int, ...]) -> Array:
    """Return the largest spread in any frame along each dual."""
    dim = len(fixed) or positions.shape[2]
    extents = np.zeros(dim)
    for t in range(positions.shape[0]):
        b = min(t, duals.shape[0] - 1)
        for k in range(dim):
            low, high = np.inf, -np.inf
            for p in range(positions.shape[1]):
                s = 0.0
                for d in range(dim):
                    s += duals[b, k, d] * positions[t, p, d]
                low, high = s if s < low else low, s if s > high else high
            extents[k] = max(extents[k], high - low)
    return extents


@compiled
def _sort(
    positions: Array,
    edges: Array,
    duals: Array,
    periodic: np.ndarray,
    scales: Array,
    shape: np.ndarray,
    fixed: tuple[int, ...],
) -> tuple[Array, np.ndarray, np.ndarray]:
    """Return wrapped points in the order of their cells, their labels, and each cell's start."""
    frames, count, dim = positions.shape[0], positions.shape[1], len(fixed) or positions.shape[2]
    cells = 1
    for k in range(dim):
        cells *= shape[k]
    wrapped, homes = np.empty((frames * count, dim)), np.empty(frames * count, np.int64)
    starts = np.zeros(frames * cells + 2, np.int64)
    for t in range(frames):
        b = min(t, edges.shape[0] - 1)
        for p in range(count):
            label, home, present = t * count + p, t, True
            for d in range(dim):
                wrapped[label, d] = positions[t, p, d]
                present &= math.isfinite(positions[t, p, d])
            for k in range(dim):
                if present and (periodic[k] or shape[k] > 1):
                    s = 0.0
                    for d in range(dim):
                        s += duals[b, k, d] * positions[t, p, d]
                    place = np.floor(s * scales[k])
                    turns = np.floor(place / shape[k])
                    home = home * shape[k] + min(
                        max(int(place - turns * shape[k]), 0), shape[k] - 1
                    )
                    for d in range(dim):
                        wrapped[label, d] -= turns * edges[b, k, d]
            homes[label] = home if present else -1
            if present:
                starts[home + 2] += 1
    for cell in range(2, starts.size):
        starts[cell] += starts[cell - 1]
    points, labels = np.empty((starts[-1], dim)), np.empty(starts[-1], np.int64)
    for label in range(frames * count):
        if homes[label] >= 0:
            slot = starts[homes[label] + 1]
            starts[homes[label] + 1] += 1
            labels[slot] = label
            for d in range(dim):
                points[slot, d] = wrapped[label, d]
    return points, labels, starts


@compiled
def _search(
    targets: np.ndarray,
    once: bool,
    points: Array,
    labels: np.ndarray,
    starts: np.ndarray,
    stencil: np.ndarray,
    edges: Array,
    folds: Array,
    axes: np.ndarray,
    shape: np.ndarray,
    limit: float,
    i: np.ndarray,
    j: np.ndarray,
    offsets: Array,
    squares: Array,
    fixed: tuple[int, ...],
) -> tuple[int, int]:
    """Fill a batch, and return how many targets were finished and how many pairs were found."""
    dim = len(fixed) or points.shape[1]
    # A run is a stretch of consecutive points that are all seen through the same shift.
    bounds, shifts = np.empty((stencil.shape[0], 2), np.int64), np.empty((stencil.shape[0], dim))
    places = np.empty(axes.size, np.int64)
    found, cell, runs, b, folding, index = 0, -1, 0, 0, False, np.uint64
    for d in range(dim):
        folding |= folds[0, d] > 0
    for done in range(targets.size):
        p = targets[done]
        if starts[cell + 1] <= p:
            step = 1
            while starts[cell + 1] <= p:
                step = 2 * step if starts[min(cell + 2 * step, starts.size - 1)] <= p else 1
                cell += step
            frame, runs = cell, 0
            for a in range(axes.size - 1, -1, -1):
                frame, places[a] = frame // shape[a], frame % shape[a]
            b = min(frame, edges.shape[0] - 1)
            for s in range(stencil.shape[0]):
                other = frame
                for d in range(dim):
                    shifts[runs, d] = 0.0
                for a in range(axes.size):
                    place = places[a] + stencil[s, a]
                    if place < 0 or place >= shape[a]:
                        turns = place // shape[a]
                        place -= turns * shape[a]
                        for d in range(dim):
                            shifts[runs, d] += turns * edges[b, axes[a], d]
                    other = other * shape[a] + place
                joined = runs > 0 and bounds[runs - 1, 1] == starts[other]
                for d in range(dim):
                    joined &= shifts[runs, d] == shifts[runs - 1, d]
                if not joined:
                    bounds[runs, 0] = starts[other]
                    runs += 1
                bounds[runs - 1, 1] = starts[other + 1]
        # Unsigned indices spare the test for negative ones.
        end, hits, label, here = found, 0, labels[p], index(p)
        for run in range(runs):
            first = p + 1 if once and run == 0 else bounds[run, 0]
            length = bounds[run, 1] - first
            if end + length > i.size:
                return done, found
            for n in range(length):
                q, slot, square = index(first + n), index(end + n), 0.0
                for d in range(dim):
                    offset = points[q, d] - points[here, d] + shifts[run, d]
                    if folding and folds[b, d] > 0:
                        offset -= folds[b, d] * np.rint(offset / folds[b, d])
                    offsets[slot, d] = offset
                    square += offset * offset
                i[slot], j[slot], squares[slot] = label, labels[q], square
                hits += square <= limit
            end += length
        if not once:
            squares[found + p - bounds[0, 0]], hits = np.nan, hits - 1  # the target itself
        if found + hits < end:  # close the gaps: a miss is overwritten by the next pair
            kept = index(found)
            for n in range(found, end):
                slot = index(n)
                j[kept], squares[kept] = j[slot], (square := squares[slot])
                for d in range(dim):
                    offsets[kept, d] = offsets[slot, d]
                kept += index(square <= limit)
        found += hits
    return targets.size, found
