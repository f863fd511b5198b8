"""A quick look at how far apart the particles are, by which to place knots."""

import itertools

import numpy as np

from ..core.types import Array
from .neighbours import Cells


def distances(positions: Array, box: Array | None, most: int = 200_000) -> tuple[Array, Array]:
    """Return seeded samples of pair distances, and of distances to the nearest neighbour.

    They are to the nearest image, within the frames of positions[frame, particle, dim]. There are
    at most `most` of the first and a hundredth as many of the second. Particles that are absent
    or coincide are passed over, so both may be empty.
    """
    positions, rng = np.asarray(positions, float), np.random.default_rng(0)
    frames, count, dim = positions.shape
    points = positions.reshape(-1, dim)
    labels = np.flatnonzero(np.isfinite(points @ np.ones(dim)))
    starts = np.searchsorted(labels, count * np.arange(frames + 1))
    sizes = np.diff(starts)
    if not (total := (pairs := sizes * (sizes - 1) // 2).sum()):
        return np.empty(0), np.empty(0)
    boxes = None if box is None else np.array(box, float, ndmin=3)

    def between(i: np.ndarray, j: np.ndarray) -> Array:
        return _shortest(points.take(j, axis=0) - points.take(i, axis=0), boxes, i // count)

    if total <= most:
        first, second = _ranges(np.arange(labels.size) + 1, starts[1:].repeat(sizes))
    else:
        shares = rng.multinomial(most, pairs / total)
        start, size = starts[:-1].repeat(shares), sizes.repeat(shares)
        first, second = (rng.random((2, most)) * [size, size - 1]).astype(int) + start
        second += second >= first
    r = between(labels[first], labels[second])
    if not (r := r[r > 0]).size:
        return r, r

    # Past three dimensions cells prune little, and each target costs a pass over its frame.
    wanted = max(1, most // 100 if dim <= 3 else min(most // 100, 4 * most // sizes.max()))
    targets = rng.choice(labels, min(wanted, labels.size), replace=False)
    nearest = np.full(points.shape[0], np.inf)
    rank = min(r.size - 1, 2 + 2 * r.size // sizes.max())
    reach, pending = np.partition(r, rank)[rank], targets
    while dim <= 3 and pending.size * sizes.max() > most and reach < r.max():
        cells = Cells(positions, box, reach)
        for i, j, _, squares in cells.around(np.flatnonzero(np.isin(cells.labels, pending))):
            apart = (i != j) & (squares > 0)
            np.minimum.at(nearest, i[apart], np.sqrt(squares[apart]))
        reach, pending = 3 * reach, pending[np.isinf(nearest[pending])]
    for part in np.array_split(pending, 1 + pending.size * sizes.max() // most):
        which, others = _ranges(starts[part // count], starts[part // count + 1])
        lengths = between(part[which], labels[others])
        np.minimum.at(nearest, part[which], np.where(lengths > 0, lengths, np.inf))
    return r, nearest[targets][np.isfinite(nearest[targets])]


def _ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return every n and m with starts[n] ≤ m < stops[n]."""
    n = np.arange(starts.size).repeat(stops - starts)
    return n, np.arange(n.size) + (stops - np.cumsum(stops - starts))[n]


def _shortest(offsets: Array, boxes: Array | None, frames: np.ndarray) -> Array:
    """Return the length of each offset's nearest image, in the box of its frame."""
    if boxes is None:
        return np.sqrt(np.einsum("nd,nd->n", offsets, offsets))

    def times(rows: Array, matrices: Array) -> Array:
        if len(matrices) == 1:
            return rows @ matrices[0]
        return np.einsum("nk,nkd->nd", rows, matrices[frames])

    offsets = offsets - times(np.rint(times(offsets, np.linalg.pinv(boxes))), boxes)
    lengths, dim = _shortest(offsets, None, frames), offsets.shape[1]
    if dim <= 3 and (boxes * (1 - np.eye(dim))).any():
        # In a slanted box, rounding may land next to the nearest image.
        for step in itertools.product((-1.0, 0.0, 1.0), repeat=dim):
            shifts = np.array(step) @ boxes
            moved = offsets + (shifts if len(boxes) == 1 else shifts[frames])
            lengths = np.minimum(lengths, _shortest(moved, None, frames))
    return lengths
