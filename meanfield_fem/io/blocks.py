"""How grids, trajectories and samples are cut into a file's chunks, and which a rank writes."""

from collections.abc import Callable, Iterator
from itertools import pairwise, product
from math import prod
from typing import Any

import numpy as np

from ..convolution.reading import read
from ..convolution.slabs import LARGE
from ..core.grid import GridDensity
from ..core.samples import Samples
from ..core.snapshots import slices
from ..core.types import Array
from ..parallel import Comm, share
from ..parts import BLOCK, Part
from .stored import CHUNK

SLABS = 16  # to a snapshot of a wide grid, unless that takes a chunk below 1/8 of a block

type ReadFrames = Callable[[slice, slice], Array]
"""Reads some runs, at some times."""


def grid_part(density: GridDensity, comm: Comm) -> Part:
    """Return this rank's part of u. A chunk is a slab of a wide grid, or some whole snapshots."""
    count, height, *rest = shape = tuple(density.u.shape)
    times, rows, size = range(count), range(height), prod(shape[1:])
    if rest and size >= LARGE:
        chunks = 1, evenly(height, min(max(size // SLABS, BLOCK // 8), BLOCK) // prod(rest)), *rest
        rows = _whole_chunks(height, chunks[1], comm)
        step = max(1, CHUNK // max(len(rows) * prod(rest), 1))
    else:
        step = evenly(count, CHUNK // size)
        chunks = step, min(height, CHUNK), *rest
        times = _whole_chunks(count, step, comm)
    slab = slice(rows.start, rows.stop)
    pieces = (
        ((when, slab), read(density, when.start, when.stop, slab))
        for when in slices(times if rows else range(0), step)
    )
    return Part(shape, float, chunks, pieces)


def frame_chunks(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return the chunks of an array [run, time, particle, dim]."""
    runs, frames, count, dim = shape
    step = evenly(frames, CHUNK // (count * dim))
    return evenly(runs, CHUNK // (step * count * dim)), step, evenly(count, CHUNK), dim


def frames_part(shape: tuple[int, ...], frames: ReadFrames, comm: Comm) -> Part:
    """Return this rank's share of the chunks of an array [run, time, particle, dim]."""
    batch, step, *_ = chunks = frame_chunks(shape)
    runs, times = list(slices(range(shape[0]), batch)), list(slices(range(shape[1]), step))
    mine = share(len(runs) * len(times), comm)
    places = ((runs[k // len(times)], times[k % len(times)]) for k in mine)
    return Part(shape, float, chunks, ((place, frames(*place)) for place in places))


def runs_part(shape: tuple[int, ...], frames: ReadFrames, runs: range) -> Part:
    """Return some whole runs of such an array, of which several chunks are read at once."""
    batch, step, *_ = chunks = frame_chunks(shape)
    places = product(slices(runs, 4 * batch), slices(range(shape[1]), step))
    return Part(shape, float, chunks, ((place, frames(*place)) for place in places))


def points_part(samples: Samples, comm: Comm) -> Part:
    """Return this rank's part of the clouds, end to end. Small ones are written together."""
    edges, dim = np.r_[0, samples.sizes.cumsum()], samples.dim
    crossing = np.diff(edges * dim // CHUNK) > 0
    cuts = [0, *np.flatnonzero(crossing[:-1] | crossing[1:]) + 1, crossing.size]
    mine = share(len(cuts) - 1, comm)

    def pieces() -> Iterator[tuple[Any, Array]]:
        for first, last in pairwise(cuts[mine.start : mine.stop + 1]):
            clouds = samples.positions[first:last]
            points = np.concatenate(clouds) if len(clouds) > 1 else clouds[0]
            yield slice(edges[first], edges[last]), points

    return Part((edges[-1], dim), float, (evenly(edges[-1], BLOCK // dim), dim), pieces())


def evenly(count: int, most: int) -> int:
    """Return the least step, of 1 or more, that cuts `count` into as few pieces as `most` does."""
    return -(-count // -(-count // max(most, 1)))


def _whole_chunks(count: int, step: int, comm: Comm) -> range:
    mine = share(-(-count // step), comm)
    return range(count)[mine.start * step : mine.stop * step]
