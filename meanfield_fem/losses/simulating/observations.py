"""Snapshots as plain samples at points, with what can be said of them before any model."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from typing import Any

import numpy as np
from scipy import ndimage

from ... import parallel
from ...core.errors import InputError
from ...core.fingerprint import Digested, digest
from ...core.grid import GridDensity
from ...core.quadrature import sample_weights, spread
from ...core.types import Array
from .margins import Margins, box_of, guess_margins
from .noise import Noise
from .outline import Outline
from .shares import GridShare, Share, share_of

SIGNIFICANT = 4.5  # standard deviations, at the least
ALIKE = 2  # times the square that noise gives, between snapshots that are pooled
TOUCHING = 0.01  # of the peak: less mass at a wall does not feel where exactly it stands
VISIBLE = 2**21  # numbers in the blurred snapshots that every rank keeps


@dataclass(frozen=True, eq=False)
class Sight:
    """Blurred snapshots on the outline's lattice, with 0 wherever they could be noise alone."""

    times: Array
    """Those of a bounded number of snapshots, from the first to the last."""
    u: Array
    """[time, *lattice]. Without anything above the noise, the size of the blurred values."""
    first: Array
    """The first snapshot, likewise."""
    first_peak: float
    ever: Array
    """The largest value [*lattice] in all the snapshots."""


class Observations:
    """values[time, point] at this rank's points, each the mean of `counts` measurements.

    A grid's box reaches `margins` past its end points. Without them, they are guessed from the
    mass. Calls and properties are collective, and all but arrays over the points are the same on
    every rank.
    """

    def __init__(
        self, data: Any, comm: parallel.Comm | None, margins: Margins | None = None
    ) -> None:
        self.share = share = share_of(data, comm)
        self.density = density = share.density
        self.layout = layout = share.layout
        self.comm, self.points, self.spacing = layout.comm, layout.points, layout.spacing
        self.times, self.dim, self.periodic = density.times, density.dim, density.periodic
        self.quantum = getattr(density, "quantum", None)
        self.values, self.counts, self.scatter = _means(share)
        """`scatter` is the standard deviation between replicates, if there are any."""
        if isinstance(density, GridDensity):
            self.margins = (
                (0.5, 0.5) if self.quantum else margins or guess_margins(density, self.comm)
            )
            self.box = box_of(density, self.margins)
        else:
            self.box = density.domain.box
        seen = layout.sum(self.counts > 0, axis=1)
        if np.count_nonzero(seen) < 2:
            raise InputError("One snapshot shows no motion. At least two must hold samples.")
        if not seen.all():
            self.times, self.values, self.counts, seen = (
                each[seen > 0] for each in (self.times, self.values, self.counts, seen)
            )
        self._complete = seen == layout.size
        self.rms = float(np.sqrt(layout.sum(self.values**2) / seen.sum()))
        if self.rms == 0:
            raise InputError("The density is zero everywhere. Check that the right array was read.")

        self.outline = Outline(layout, self.values, self.counts, self.periodic)
        self.smooth = np.empty_like(self.values)
        """The values, blurred."""
        for when, mean, _ in self.outline.blurred():
            self.smooth[when] = self.outline.at_points(mean)
        self.peak = float(layout.max(self.smooth))
        self.noise = self._first_noise = self._roughness()
        self.sight = self._sight()

    def _roughness(self) -> Noise:
        if self.quantum:
            return Noise(0.0, self.quantum)
        noise = Noise.of(self.layout, self.values, self.counts, self.smooth)
        if self.dim < 3 or not isinstance(self.share, GridShare) or not self._complete.all():
            return noise
        # Patches that fill three dimensions are so wide that they take curvature for noise.
        some = slice(None, None, -(-self.times.size // 4))
        u = self.share.slab(self.values[some] * np.sqrt(self.counts[some]))
        other = Noise.of_ripples(u, self.share.shape, self.smooth[some], self.comm)
        return min(noise, other, key=lambda noise: noise.level(self.values, self.comm))

    def _significant(self, mean: Array, number: Array, snapshots: int) -> Array:
        # Among n values, noise alone comes near √(2 log n), and one stray would stretch the box.
        deviations = max(SIGNIFICANT, np.sqrt(2 * np.log(snapshots * prod(self.outline.shape))))
        limit = deviations * np.sqrt(self._first_noise.background / number)
        return np.where(mean > np.maximum(limit, 1e-6 * self.peak), mean, 0)

    def _opening(self, mean: Array, number: Array) -> tuple[Array, Array]:
        """Pool the first blurred snapshots, for as long as noise alone could set them apart.

        In strong noise one snapshot shows too little of its mass for the rest to be explained.
        """
        most = max(self.times.size // 20, 1)
        mean, number = mean[:most], number[:most]
        noise = self._first_noise.variance(mean[0].clip(0)) * (1 / number + 1 / number[0])
        gaps = ((mean - mean[0]) ** 2 / (noise + 1e-300)).reshape(len(mean), -1).mean(axis=1)
        alike = np.cumsum(gaps) < ALIKE * np.arange(1, len(gaps) + 1)
        count = max(int(np.cumprod(alike).sum()), 1)
        return mean[:count].mean(axis=0), count / np.mean(1 / number[:count], axis=0)

    def _sight(self) -> Sight:
        shape = self.outline.shape
        kept = spread(self.times.size, VISIBLE // prod(shape))
        u, stands = np.empty((kept.size, *shape)), np.empty((kept.size, *shape), bool)
        ever = np.zeros(shape)
        for when, mean, number in self.outline.blurred():
            if when.start == 0:
                first, number_first = self._opening(mean, number)
                first, held = np.abs(first), self._significant(first, number_first, 1) > 0
            significant = self._significant(mean, number, self.times.size)
            ever = np.maximum(ever, significant.max(axis=0))
            here = slice(*np.searchsorted(kept, [when.start, when.stop]))
            rows = kept[here] - when.start
            u[here], stands[here] = np.abs(mean[rows]), significant[rows] > 0
        first, peak = first * (held if held.any() else 1), float(first.max())
        u *= stands if stands.any() else 1
        return Sight(self.times[kept], u, first, peak, ever)

    @cached_property
    def near_mass(self) -> np.ndarray:
        """Flags [time, point] for the samples at or near mass that stands out from the noise."""
        near, least = np.empty(self.values.shape, bool), 1e-4 * self.sight.ever.max()
        for when, mean, number in self.outline.blurred():
            found = self._significant(mean, number, self.times.size) > least
            found = ndimage.maximum_filter(found, (1, *[7] * self.dim), mode="nearest")
            near[when] = self.outline.at_points(found) > 0.5
        return near

    def noise_level(self) -> float:
        """Return the root mean square of the noise."""
        return self.noise.level(self.values, self.comm)

    @property
    def clean(self) -> bool:
        """Are the samples complete, and so precise that the first snapshot can stand as it is?"""
        return self.noise_level() < 3e-4 * self.rms and bool(self._complete[0])

    @cached_property
    def first(self) -> Any:
        """The first snapshot, as an initial state for the forward solver."""
        return self.share.first(self.values[0])

    def visible(self) -> GridDensity:
        """Return some snapshots, blurred and without their noise where there is no mass."""
        return GridDensity(self.sight.u, self.outline.axes, self.sight.times, None, self.periodic)

    def edge(self, axis: int) -> float:
        """Return the most that is ever seen at the two ends of an axis."""
        return float(self.sight.ever.take([0, -1], axis).max())

    def other_margins(self) -> list[Margins]:
        """Return the margins, besides the present ones, that only a fit could rule out."""
        if not isinstance(share := self.share, GridShare) or self.quantum:
            return []
        doubts = [False, False]
        for axis, wraps in enumerate(self.periodic):
            if self.edge(axis) > TOUCHING * self.sight.ever.max():
                doubts[wraps] = doubts[wraps] or not wraps or self._may_repeat(share, axis)
        ends = zip(share.density.axes, self.box[0], strict=True)
        volumes = share.product([sample_weights(x, x[0] - low) for x, low in ends])
        mass = parallel.total(self.values @ volumes, self.comm)
        doubts[0] &= not (self._complete.all() and np.ptp(mass) < 1e-5 * np.abs(mass).max())
        walls, periods = (
            (0, 0.5) if d else (m,) for d, m in zip(doubts, self.margins, strict=True)
        )
        return [margins for margins in product(walls, periods) if margins != self.margins]

    def _may_repeat(self, share: GridShare, axis: int) -> bool:
        """Could the last points along an axis be the first ones, measured again?"""
        layout, stride, size = self.layout, prod(share.shape[axis + 1 :]), share.shape[axis]
        firsts = np.flatnonzero(layout.places // stride % size == 0)
        lasts = layout.fetcher(layout.places[firsts] + (size - 1) * stride)  # places are addresses
        both = (self.counts[:, firsts] > 0) & (lasts(self.counts) > 0)
        gaps = (lasts(self.values) - self.values[:, firsts])[both]
        most = self.noise.variance(np.array(self.peak))
        return not layout.sum(both) or bool(layout.mean(gaps**2) < 6 * most)

    def learn_noise(self, simulated: Array) -> None:
        """Take the noise from the residuals of a fit, if they are no larger than it was thought.

        Roughness overstates the noise where the samples barely resolve u.
        """
        live = (self.counts > 0) & (simulated != 0)
        u, squares = simulated[live].clip(0), (self.counts * (self.values - simulated) ** 2)[live]
        thought = self.noise.level(u, self.comm) ** 2
        if not self.quantum and self.layout.mean(squares) < 1.1 * thought:
            self.noise = Noise.fit(u, squares, comm=self.comm)

    def identity(self) -> tuple[Any, ...]:
        """Return what tells these data from any others, on any number of ranks."""
        places, size = self.layout.places, self.layout.size

        def whole(rows: np.ndarray, shape: tuple[int, int], at: Array, step: int) -> Digested:
            mine = sum(digest(1.0 * row, at + k * step) for k, row in enumerate(rows))
            return Digested(shape, parallel.total(mine, self.comm))

        samples = (
            whole(rows, (self.times.size, size), 1.0 * places, size)
            for rows in (self.values, self.counts)
        )
        points = whole(self.points.T, (size, self.dim), 1.0 * self.dim * places, 1)
        return *samples, points, self.times, self.periodic, self.quantum


def _means(share: Share) -> tuple[Array, np.ndarray, float | None]:
    """Return the replicates' means and numbers [time, point], and their scatter. Collective."""
    shape = share.density.times.size, share.layout.places.size
    values, counts, sums, done = np.empty(shape), np.empty(shape, np.int32), np.zeros(2), 0
    for stack in share.chunks():
        when = slice(done, done := done + stack.shape[1])
        counts[when] = np.isfinite(stack).sum(axis=0)
        values[when] = np.nansum(stack, axis=0) / counts[when].clip(1)
        sums += np.nansum((stack - values[when]) ** 2), (counts[when] - 1).clip(0).sum()
    squares, spare = parallel.total(sums, share.layout.comm)
    return values, counts, float(np.sqrt(squares / spare)) if spare else None
