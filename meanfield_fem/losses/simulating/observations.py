"""Snapshots as plain samples at points, with what can be said of them before any model."""

from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ... import parallel
from ...convolution.grid import GridSampling
from ...core.errors import InputError
from ...core.grid import GridDensity, Replicates
from ...core.types import Array
from ...fem.density import MeshDensity
from ..snapshots import check_density
from .noise import Noise

BLUR = 1.5  # in spacings of the samples
SIGNIFICANT = 4.5  # standard deviations
LARGEST = 2**25  # samples, since every rank holds them all


class Observations:
    """values[time, point], the mean of counts[time, point] measurements, on every rank. Collective."""

    def __init__(self, data: Any, comm: parallel.Comm | None) -> None:
        check_density(data)
        if samples(data) > LARGEST:
            raise InputError(
                f"A fit through the solver takes up to {LARGEST:.1e} samples, not "
                f'{samples(data):.1e}. Bin or thin the data, or use method="weak", which streams them.'
            )
        replicates = data.densities if isinstance(data, Replicates) else [data]
        self.density = density = replicates[0]
        self.comm = density.mesh.comm if isinstance(density, MeshDensity) else parallel.world(comm)
        self.times, self.dim, self.periodic = density.times, density.dim, density.periodic
        if isinstance(density, MeshDensity):
            self.points, stack, self.box = _nodes(density)
            self.spacing = np.full(self.dim, density.domain.typical_width() / _degree(density))
        else:
            with parallel.together(self.comm):
                self.points, stack = _grid(replicates)
                self.box = _walls(density)
            self.spacing = np.array([np.median(np.diff(x)) for x in density.axes])
        self.counts = np.isfinite(stack).sum(axis=0)
        if self.counts.any(axis=1).sum() < 2 or not self.counts[0].any():
            raise InputError("The first snapshot and at least one more must hold samples.")
        self.values = np.nansum(stack, axis=0) / self.counts.clip(1)
        self.scatter: float | None = None
        """The standard deviation between replicates, if there are any."""
        if (spare := (self.counts - 1).clip(0).sum()) > 0:
            self.scatter = float(np.sqrt(np.nansum((stack - self.values) ** 2) / spare))
        self.rms = float(np.sqrt(np.mean(self.values[self.counts > 0] ** 2)))
        if self.rms == 0:
            raise InputError("The density is zero everywhere. Check that the right array was read.")

        # Smoothing is done on an even lattice, whatever the points.
        cells = np.rint(np.ptp(self.points, axis=0) / self.spacing).clip(3, 2 ** (22 / self.dim))
        ends = self.points.min(axis=0), self.points.max(axis=0)
        self.axes = [np.linspace(a, b, int(n) + 1) for a, b, n in zip(*ends, cells, strict=True)]
        self._shape = tuple(x.size for x in self.axes)
        nearest = np.rint(self.on_lattice(self.points)).astype(int)
        self._bins = np.ravel_multi_index(tuple(nearest), self._shape)
        self.quantum = getattr(density, "quantum", None)
        tree = KDTree(self.points / self.spacing)
        self.neighbours = tree.query(tree.data, [2])[1][:, 0]
        self.noise = Noise.of(tree, self.values, self.counts, self.smooth, self.quantum)

    @cached_property
    def smooth(self) -> Array:
        """The values [time, point], blurred."""
        return self.blurred[0].reshape(self.times.size, -1)[:, self._bins]

    @cached_property
    def blurred(self) -> tuple[Array, Array]:
        """The values [time, *lattice], blurred across gaps, and how many samples each averages."""
        size = np.prod(self._shape)
        sums, counts = (
            np.array([np.bincount(self._bins, row, size) for row in rows]).reshape(-1, *self._shape)
            for rows in (self.values * self.counts, self.counts)
        )
        mean, number, width = np.zeros_like(sums), np.zeros_like(sums), BLUR
        while (empty := number < 0.5).any() and width < max(self._shape):
            weight = self.blur(counts, width)
            mean[empty] = (self.blur(sums, width) / weight.clip(1e-12))[empty]
            number[empty] = (weight * (2 * np.sqrt(np.pi) * width) ** self.dim)[empty]
            width *= 2
        return mean, number.clip(1e-12)

    @cached_property
    def significant(self) -> Array:
        """The blurred values [time, *lattice], with 0 wherever they could be noise alone."""
        mean, number = self.blurred
        limit = SIGNIFICANT * np.sqrt(self.noise.background / number)
        return np.where(mean > np.maximum(limit, 1e-6 * mean.max()), mean, 0)

    @property
    def clean(self) -> bool:
        """Are the samples complete, and so precise that the first snapshot can stand as it is?"""
        return self.noise.level(self.values) < 3e-4 * self.rms and bool(self.counts[0].all())

    def learn_noise(self, simulated: Array) -> None:
        """Take the noise from the residuals of a fit, if they are no larger than it was thought.

        Roughness overstates the noise where the samples barely resolve u.
        """
        live = (self.counts > 0) & (simulated != 0)
        squares = (self.counts * (self.values - simulated) ** 2)[live]
        if not self.quantum and squares.mean() < 1.1 * self.noise.level(simulated[live]) ** 2:
            self.noise = Noise.fit(simulated[live].clip(0), squares, np.ones_like(squares))

    def blur(self, fields: Array, width: float) -> Array:
        """Return fields[j, *lattice] under a Gaussian of that width, in lattice spacings."""
        modes = ["wrap" if wraps else "reflect" for wraps in self.periodic]
        axes = range(1, self.dim + 1)
        return ndimage.gaussian_filter(fields, width, mode=modes, axes=tuple(axes), truncate=6)

    def on_lattice(self, points: Array) -> Array:
        """Return the lattice coordinates [dim, n] of points[n, dim]."""
        return np.array(
            [(p - x[0]) / (x[1] - x[0]) for p, x in zip(points.T, self.axes, strict=True)]
        )

    def visible(self) -> GridDensity:
        """Return the snapshots, blurred and without their noise where there is no mass."""
        u = self.significant if self.significant.any() else np.abs(self.blurred[0])
        return GridDensity(u, self.axes, self.times, periodic=self.periodic)

    def first(self) -> Any:
        """Return the first snapshot, as an initial state for the forward solver."""
        if isinstance(self.density, MeshDensity):
            return self.density.function(0)
        first = self.values[:1].reshape(1, *self.density.u.shape[1:])
        return GridDensity(first, self.density.axes, [0]).interpolant(0)


def samples(data: Any) -> int:
    """Return how many samples an experiment holds."""
    if isinstance(data, MeshDensity):
        return data.space.dofmap.index_map.size_global * data.times.size
    return sum(map(samples, data.densities)) if isinstance(data, Replicates) else prod(data.u.shape)


def _walls(density: GridDensity) -> Array:
    if density.masked:  # without all the mass, there is no telling nodes from the centres of cells
        empty = np.zeros((1, *density.u.shape[1:]))
        density = GridDensity(
            empty, density.axes, [0], None, density.periodic, quantum=density.quantum
        )
    return GridSampling(density).walls


def _grid(replicates: list[GridDensity]) -> tuple[Array, Array]:
    first = replicates[0]
    points = np.stack(np.meshgrid(*first.axes, indexing="ij"), -1).reshape(-1, first.dim)
    stack = np.array([density.snapshots(0, first.times.size) for density in replicates])
    return points, stack.reshape(len(replicates), first.times.size, -1)


def _nodes(density: MeshDensity) -> tuple[Array, Array, Array]:
    comm, dofs = density.mesh.comm, density.space.dofmap.index_map
    points = density.space.tabulate_dof_coordinates()[: dofs.size_local, : density.dim]
    points = np.concatenate(comm.allgather(points))
    values = np.hstack(comm.allgather(density.u[:, : dofs.size_local]))
    # In an order that does not depend on the number of ranks.
    order = np.lexsort(np.rint(1e8 * (points - density.domain.box[0]) / density.domain.extent).T)
    return points[order], values[None, :, order], density.domain.box


def _degree(density: MeshDensity) -> int:
    return max(density.space.element.basix_element.degree, 1)
