"""Snapshots as plain samples at points, with what can be said of them before any model."""

from collections.abc import Sequence
from functools import cached_property, reduce
from itertools import product
from math import prod
from typing import Any

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ... import parallel
from ...convolution.grid import GridSampling
from ...core.errors import InputError
from ...core.grid import GridDensity, Replicates
from ...core.quadrature import sample_weights
from ...core.types import Array
from ...fem.density import MeshDensity
from ..snapshots import check_density
from .noise import Noise

BLUR = 1.5  # in spacings of the samples
SIGNIFICANT = 4.5  # standard deviations
TOUCHING = 0.01  # of the peak: less mass at a wall does not feel where exactly it stands
LARGEST = 2**25  # samples, since every rank holds them all

type Margins = tuple[float, float]


class Observations:
    """values[time, point], each the mean of `counts` measurements, on every rank. Collective.

    A grid's box reaches `margins` spacings past its end points, at walls and along periodic axes:
    0 for nodes, and ½ for the centres of cells. Without them, they are guessed from the mass.
    """

    def __init__(
        self, data: Any, comm: parallel.Comm | None, margins: Margins | None = None
    ) -> None:
        check_density(data)
        if samples(data) > LARGEST:
            raise InputError(
                f"A fit through the solver takes up to {LARGEST:.1e} samples, not "
                f'{samples(data):.1e}. Bin or thin the data, or use method="weak".'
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
                self.margins = _margins(density, stack[0])
                if margins and not density.quantum:
                    self.margins = margins
                self.box = _box(density, self.margins)
            self.spacing = np.array([np.median(np.diff(x)) for x in density.axes])
        frames = np.flatnonzero(np.isfinite(stack).any(axis=(0, 2)))
        if frames.size < 2:
            raise InputError("One snapshot shows no motion. At least two must hold samples.")
        self.times, stack = self.times[frames], stack[:, frames]
        self.counts = np.isfinite(stack).sum(axis=0)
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
        if (
            self.dim == 3
            and isinstance(density, GridDensity)
            and self.counts.all()
            and not self.quantum
        ):
            # Patches that fill three dimensions are so wide that they take curvature for noise.
            some = slice(None, None, -(-self.times.size // 4))
            u = (self.values * np.sqrt(self.counts))[some].reshape(-1, *density.u.shape[1:])
            other = Noise.of_ripples(u, self.smooth[some])
            self.noise = min(self.noise, other, key=lambda noise: noise.level(self.values))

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

    def other_margins(self) -> list[Margins]:
        """Return the margins, besides the present ones, that only a fit could rule out."""
        if isinstance(self.density, MeshDensity) or self.quantum:
            return []
        u, doubts = self.significant, [False, False]
        for axis, wraps in enumerate(self.periodic):
            if u.take([0, -1], axis + 1).max() > TOUCHING * u.max():
                doubts[wraps] = doubts[wraps] or not wraps or self._may_repeat(axis)
        mass = self.values @ _volumes(self.density, self.box)
        doubts[0] &= not (self.counts.all() and np.ptp(mass) < 1e-5 * np.abs(mass).max())
        walls, periods = (
            (0, 0.5) if d else (m,) for d, m in zip(doubts, self.margins, strict=True)
        )
        return [margins for margins in product(walls, periods) if margins != self.margins]

    def _may_repeat(self, axis: int) -> bool:
        """Could the last points along an axis be the first ones, measured again?"""
        u = np.ma.array(self.values, mask=self.counts == 0).reshape(-1, *self.density.u.shape[1:])
        gaps = (u.take(-1, axis + 1) - u.take(0, axis + 1)).compressed()
        return not gaps.size or np.mean(gaps**2) < 6 * self.noise.variance(self.smooth).max()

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


def _box(density: GridDensity, margins: Margins) -> Array:
    ends = np.array([[x[0], x[-1]] for x in density.axes]).T
    outwards = np.array([[x[0] - x[1], x[-1] - x[-2]] for x in density.axes]).T
    return ends + np.take(margins, np.array(density.periodic, int)) * outwards


def _margins(density: GridDensity, values: Array) -> Margins:
    """Guess the margins from values[time, point], in which a gap counts as no mass."""
    u = np.nan_to_num(values).reshape(density.u.shape)
    filled = GridDensity(u, density.axes, density.times, None, density.periodic)
    sampling = GridSampling(filled)
    sizes = zip(sampling.axes, density.axes, density.periodic, strict=True)
    repeats = any(wraps and kept.size < x.size for kept, x, wraps in sizes)
    return (0.5, 0.5) if density.quantum else (sampling.margin, 0 if repeats else 0.5)


def _volumes(density: GridDensity, box: Array) -> Array:
    each = (sample_weights(x, x[0] - low) for x, low in zip(density.axes, box[0], strict=True))
    return reduce(np.multiply.outer, each).ravel()


def _grid(replicates: Sequence[GridDensity]) -> tuple[Array, Array]:
    first = replicates[0]
    points = np.stack(np.meshgrid(*first.axes, indexing="ij"), -1).reshape(-1, first.dim)
    stack = np.array([density.snapshots(0, first.times.size) for density in replicates])
    return points, stack.reshape(len(replicates), first.times.size, -1)


def _nodes(density: MeshDensity) -> tuple[Array, Array, Array]:
    comm, dofs = density.mesh.comm, density.space.dofmap.index_map
    points = density.space.tabulate_dof_coordinates()[: dofs.size_local, : density.dim]
    points = np.concatenate(comm.allgather(points))
    mine = np.vstack([u[:, : dofs.size_local] for u in density.chunks()])
    values = np.hstack(comm.allgather(mine))
    # In an order that does not depend on the number of ranks.
    order = np.lexsort(np.rint(1e8 * (points - density.domain.box[0]) / density.domain.extent).T)
    return points[order], values[None, :, order], density.domain.box


def _degree(density: MeshDensity) -> int:
    return max(density.space.element.basix_element.degree, 1)
