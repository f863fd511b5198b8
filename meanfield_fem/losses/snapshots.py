"""Snapshots in chunks, shared over the ranks and compressed in time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg

from .. import parallel
from ..convolution.grid import GridSampling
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


@dataclass(frozen=True)
class Chunk:
    """Consecutive snapshots ≈ amplitudes[time, mode] @ modes[mode, coefficient]."""

    indices: range
    weights: Array
    """Their weights in the mean over time."""
    snapshots: Array
    amplitudes: Array
    modes: Array


class Series:
    """One experiment's snapshots. Collective over `comm`.

    A mesh is already shared out in space, so all its ranks take every chunk together. A grid's
    chunks are dealt out over `across`, or taken together by a `team`. They do not depend on the
    number of ranks, and so neither do the results.
    """

    def __init__(self, density: Any, comm: parallel.Comm | None = None) -> None:
        check_density(density)
        self.sampling: Sampling
        density = density.mean() if isinstance(density, Replicates) else density
        if isinstance(density, GridDensity):
            if density.masked:
                raise InputError('Only method="likelihood" can do without the missing samples.')
            self.comm = self.across = parallel.world(comm)
            with parallel.together(self.comm):
                self.sampling = GridSampling(density)
        else:
            from ..fem.sampling import sample

            self.sampling = sample(density)
            self.comm, self.across = self.sampling.comm, parallel.SELF
        self.density, self.nu, self.times = density, density.nu, self.sampling.times
        if self.times.size < 2:
            raise InputError("One snapshot shows no motion. Give at least two.")
        self.duration = float(self.times[-1] - self.times[0])
        self._allowed = min(self.comm.allgather(memory())) / 8  # in numbers
        self._points = max(self.sampling.comm.allgather(self.sampling.weights.size))
        size = max(self._points, *self.sampling.comm.allgather(density.u.shape[1]))
        values = int(min(CHUNK_VALUES, CHUNK_SHARE * self._allowed))
        count = -(-self.times.size // np.clip(values // size, 8, CHUNK_SNAPSHOTS))
        self._edges = np.arange(count + 1) * self.times.size // count

    @cached_property
    def weights(self) -> Array:
        """The weights of the mean over time."""
        return sample_weights(self.times) / self.duration

    @cached_property
    def team(self) -> parallel.Comm:
        """The ranks that had better split a grid in space, because its chunks are too few."""
        rounds = (self._edges.size - 1) / self.across.size
        uneven = rounds < 4 or rounds < 0.9 * np.ceil(rounds)
        shape = self.sampling.lattice.shape
        return self.across if uneven and worth_sharing(shape, self.across) else parallel.SELF

    def chunks(self, fields: int = 1, team: parallel.Comm = parallel.SELF) -> Iterator[Chunk]:
        """Yield this rank's chunks, each small enough to hold that many `fields` for every mode.

        All ranks of a `team` get every chunk. Call it inside `parallel.together(self.across)`.
        """
        sampling, edges, points = self.sampling, self._edges, self._points
        # One mode's fields, and the kernels' transforms on a lattice padded to twice the size.
        lattice = sampling.lattice
        padded = 2**lattice.dim * np.prod(lattice.shape)
        require_memory(
            8.0 * (fields + 16) * (2 * points + padded) / team.size,
            f"Convolving {points:,} points with {fields:,} kernel components",
            "Use a smaller basis or a coarser grid, or more ranks.",
        )
        most = int(min(FIELD_VALUES, FIELD_SHARE * self._allowed)) // (points * fields)
        for k in parallel.share(edges.size - 1, self.across if team.size == 1 else parallel.SELF):
            start, stop = edges[k : k + 2]
            with parallel.together(sampling.comm if team.size == 1 else team):
                snapshots = sampling.snapshots(start, stop)
            yield from self._split(range(start, stop), snapshots, most)

    def _split(self, indices: range, snapshots: Array, most: int) -> Iterator[Chunk]:
        amplitudes, modes = self._compress(snapshots)
        if len(modes) <= max(most, 1):
            yield Chunk(indices, self.weights[indices], snapshots, amplitudes, modes)
        else:
            for half in slice(len(indices) // 2), slice(len(indices) // 2, None):
                yield from self._split(indices[half], snapshots[half], most)

    def change(self) -> float:
        """Return how far the middle and last snapshots are from the first, relative to it."""
        with parallel.together(self.comm):
            picks = 0, self.times.size // 2, self.times.size - 1
            some = np.concatenate([self.sampling.snapshots(k, k + 1) for k in picks])
        u = self.sampling.values(some)
        return float(
            np.sqrt(self.integral((u - u[0]) ** 2).max() / (self.integral(u[0] ** 2) + 1e-300))
        )

    def integral(self, values: Array) -> Array:
        """Return ∫ values[..., point] dx, over the points of all ranks."""
        return parallel.total(values @ self.sampling.weights, self.sampling.comm)

    def _compress(self, snapshots: Array) -> tuple[Array, Array]:
        """Return amplitudes and modes that match every snapshot to 1e-7 of the largest."""
        gram = parallel.total(snapshots @ snapshots.T, self.sampling.comm)
        factor, order, rank, _ = linalg.lapack.dpstrf(gram, 1e-14 * gram.max(), lower=True)
        rank = max(rank, 1)
        factor = np.tril(factor[:, :rank]) if gram.any() else np.eye(len(gram), 1)
        mixing = linalg.solve_triangular(factor[:rank], np.eye(rank), lower=True)
        return factor[np.argsort(order)], mixing @ snapshots[order[:rank] - 1]


def check_density(data: object) -> None:
    # A MeshDensity is told by its name, to spare importing DOLFINx.
    if not isinstance(data, GridDensity | Replicates) and type(data).__name__ != "MeshDensity":
        raise InputError(
            f"Cannot learn from a {type(data).__name__}. Wrap arrays in "
            "mf.GridDensity(u, axes, times), or open a file with mf.read(path)."
        )
