"""Snapshots in chunks, shared over the ranks and compressed in time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from scipy import linalg

from .. import parallel
from ..convolution.grid import GridSampling
from ..convolution.reading import derived
from ..convolution.sampling import Sampling
from ..convolution.slabs import worth_sharing
from ..core.errors import InputError
from ..core.grid import GridDensity, Replicates
from ..core.limits import memory, require_memory
from ..core.quadrature import sample_weights
from ..core.types import Array

CHUNK_SNAPSHOTS = 128
CHUNK_VALUES = 2**24  # 128 MB of snapshots
FIELD_VALUES = 2**27  # 1 GB of convolutions
CHUNK_SHARE, FIELD_SHARE = 1 / 64, 1 / 8  # nor more than these fractions of the memory allowed
KEPT = 2**18  # amplitudes that are kept for the later passes over a series
SLAB = 2**13  # points to a rank, from which even a long series is split in space


@dataclass(frozen=True)
class Chunk:
    """Consecutive snapshots ≈ amplitudes[time, mode] @ modes[mode, coefficient]."""

    indices: range
    weights: Array
    """Their weights in the mean over time."""
    snapshots: Array
    amplitudes: Array
    modes: Array
    room: Array
    """Space for the modes' fields. The next chunk takes it over, since fresh pages are slow."""


class Series:
    """One experiment's snapshots. Collective over `comm`.

    A mesh or a wide grid is shared out in space, over the ranks of `sampling.comm`, which take
    every chunk together. A narrow grid's chunks are dealt out over `across`. Chunks do not depend
    on the number of ranks, unless memory is short, and so neither do the results.
    """

    def __init__(
        self, density: Any, comm: parallel.Comm | None = None, pointwise: bool = False
    ) -> None:
        check_density(density)
        self.sampling: Sampling
        density = _mean(density) if isinstance(density, Replicates) else density
        if isinstance(density, GridDensity):
            if density.masked:
                raise InputError('Only method="likelihood" can do without the missing samples.')
            self.comm = parallel.world(comm)
            shared = _split_in_space(density, self.comm)
            self.across = parallel.SELF if shared else self.comm
            with parallel.together(self.across):
                self.sampling = GridSampling(density, self.comm if shared else parallel.SELF)
        else:
            from ..fem.sampling import sample

            self.sampling = sample(density, pointwise)
            self.comm, self.across = self.sampling.comm, parallel.SELF
        self.density, self.nu, self.times = density, density.nu, self.sampling.times
        if self.times.size < 2:
            raise InputError("One snapshot shows no motion. Give at least two.")
        self.duration = float(self.times[-1] - self.times[0])
        self._allowed = -parallel.greatest(-memory(), self.comm) / 8  # in numbers
        sampling = self.sampling
        self._points = np.array(sampling.comm.allgather(sampling.weights.size))
        sizes = np.maximum(self._points, sampling.comm.allgather(sampling.size))
        most = self._fitting(sizes, CHUNK_VALUES, CHUNK_SHARE)
        count = -(-self.times.size // np.clip(most, 8, CHUNK_SNAPSHOTS))
        self._edges = np.arange(count + 1) * self.times.size // count
        self._known: dict[range, tuple[Array, Array, np.ndarray]] = {}
        self._kept = 0

    @cached_property
    def weights(self) -> Array:
        """The weights of the mean over time."""
        return sample_weights(self.times) / self.duration

    def chunks(self, fields: int = 0, lean: float | None = None) -> Iterator[Chunk]:
        """Yield this rank's chunks, each small enough to hold that many `fields` for every mode.

        With `lean`, a chunk that is hardly compressed comes as single snapshots, if it had to be
        cut to fit or if a mode's fields hold that many numbers.
        Call it inside `parallel.together(self.across)`.
        """
        sampling, edges, points = self.sampling, self._edges, int(self._points.max())
        # One mode's fields, and the kernels' transforms on a lattice padded to twice the size.
        lattice = sampling.lattice
        padded = 2**lattice.dim * np.prod(lattice.shape) / sampling.slabs.comm.size
        require_memory(
            8.0 * (fields + 16) * (2 * points + padded),
            f"Convolving {points:,} points with {fields:,} kernel components",
            "Use a smaller basis or a coarser grid, or more ranks.",
        )
        most = self._fitting(max(fields, 1) * self._points, FIELD_VALUES, FIELD_SHARE)
        most = int(np.clip(most, 1, np.diff(edges).max()))
        room = np.empty(most * fields * sampling.weights.size)  # only what is used takes memory
        large = fields * self._points.sum() >= (lean or np.inf)
        for k in parallel.share(edges.size - 1, self.across):
            start, stop = edges[k : k + 2]
            with parallel.together(sampling.comm):
                snapshots = sampling.snapshots(start, stop)
            for chunk in self._split(range(start, stop), snapshots, most, room):
                count = len(chunk.indices)
                if lean and (large or count < stop - start) and len(chunk.modes) > 0.8 * count:
                    yield from self._split(chunk.indices, chunk.snapshots, 1, room)
                else:
                    yield chunk

    def pick(self, indices: Iterable[int]) -> Array:
        """Return the coefficients of a few snapshots. Collective."""
        with parallel.together(self.comm):
            return np.concatenate([self.sampling.snapshots(k, k + 1) for k in indices])

    def _fitting(self, sizes: Array, values: int, share: float) -> int:
        """Return how many arrays of sizes[rank] fit in `values`, and in a `share` of memory."""
        return int(min(values / sizes.sum(), share * self._allowed / sizes.max()))

    def _split(self, indices: range, snapshots: Array, most: int, room: Array) -> Iterator[Chunk]:
        amplitudes, modes = self._compress(indices, snapshots)
        if len(modes) <= most:
            weights = self.weights[indices.start : indices.stop]
            yield Chunk(indices, weights, snapshots, amplitudes, modes, room)
        else:
            for half in slice(len(indices) // 2), slice(len(indices) // 2, None):
                yield from self._split(indices[half], snapshots[half], most, room)

    def change(self) -> float:
        """Return how far the middle and last snapshots are from the first, relative to it."""
        u = self.sampling.values(self.pick([0, self.times.size // 2, self.times.size - 1]))
        return float(
            np.sqrt(self.integral((u - u[0]) ** 2).max() / (self.integral(u[0] ** 2) + 1e-300))
        )

    def integral(self, values: Array) -> Array:
        """Return ∫ values[..., point] dx, over the points of all ranks."""
        return parallel.total(values @ self.sampling.weights, self.sampling.comm)

    def _compress(self, indices: range, snapshots: Array) -> tuple[Array, Array]:
        """Return amplitudes and modes that match every snapshot to 1e-7 of the largest."""
        if (known := self._known.get(indices)) is None:
            known = _skeleton(parallel.total(snapshots @ snapshots.T, self.sampling.comm))
            if self._kept < KEPT:
                self._known[indices], self._kept = known, self._kept + known[0].size
        amplitudes, mixing, picks = known
        return amplitudes, mixing @ snapshots[picks]


def _skeleton(gram: Array) -> tuple[Array, Array, np.ndarray]:
    """Return amplitudes, mixing and picks, such that u ≈ amplitudes @ mixing @ u[picks]."""
    factor, order, rank, _ = linalg.lapack.dpstrf(gram, 1e-14 * gram.max(), lower=True)
    factor = np.tril(factor[:, :rank]) if rank else np.eye(len(gram), rank := 1)
    mixing, _ = linalg.lapack.dtrtri(factor[:rank], lower=True)
    return factor[np.argsort(order)], mixing, order[:rank] - 1


def _mean(replicates: Replicates) -> GridDensity:
    """Return their mean, made as it is read. Only all of it can tell whether it has gaps."""
    if replicates.masked:
        return replicates.mean()
    each, count = replicates.densities, len(replicates.densities)
    return derived(each, lambda *u: sum(u) / count, each[0].quantum and each[0].quantum / count)


def _split_in_space(density: GridDensity, comm: parallel.Comm) -> bool:
    """Is each rank's slab worth its messages, or are the chunks too few to be dealt out?"""
    shape = density.u.shape[1:]
    rounds = density.times.size / CHUNK_SNAPSHOTS / comm.size
    return worth_sharing(shape, comm) and (rounds < 4 or prod(shape) >= SLAB * comm.size)


def check_density(data: object) -> None:
    # A MeshDensity is told by its name, to spare importing DOLFINx.
    if not isinstance(data, GridDensity | Replicates) and type(data).__name__ != "MeshDensity":
        raise InputError(
            f"Cannot learn from a {type(data).__name__}. Wrap arrays in "
            "mf.GridDensity(u, axes, times), or open a file with mf.read(path)."
        )
