"""Snapshots blurred on an even lattice of bounded size, which shows where their mass is."""

from collections.abc import Iterator
from functools import cached_property, reduce
from math import prod

import numpy as np
from scipy import ndimage, sparse

from ... import parallel
from ...core.types import Array
from .layout import Layout, capped
from .pieces import portions

BLUR = 1.5  # in spacings of the lattice
NODES = 2**18


class Outline:
    """The lattice of values[time, point], each the mean of `counts` measurements. Collective.

    It is as fine as the points, unless that would take more than NODES.
    """

    def __init__(
        self, layout: Layout, values: Array, counts: np.ndarray, periodic: tuple[bool, ...]
    ) -> None:
        self._layout, self._values, self._counts = layout, values, counts
        self._modes = ["wrap" if wraps else "reflect" for wraps in periodic]
        ends = layout.corners()
        fine = np.rint(np.ptp(ends, axis=0) / layout.spacing).clip(3) + 1
        self.shape = capped(fine, NODES)
        self.axes = [np.linspace(a, b, n) for a, b, n in zip(*ends, self.shape, strict=True)]
        self._coarse = self.shape != tuple(fine)

    def blurred(self) -> Iterator[tuple[slice, Array, Array]]:
        """Yield a few times, their means [time, *lattice], and how many samples each averages.

        The blur reaches across gaps.
        """
        for when in portions(len(self._values), 4 * prod(self.shape)):
            sums, counts = (
                parallel.total(self._bins @ rows.T, self._layout.comm).T.reshape(-1, *self.shape)
                for rows in (self._values[when] * self._counts[when], self._counts[when])
            )
            mean, number, width = np.zeros(sums.shape), np.zeros(sums.shape), BLUR
            while (empty := number < 0.5).any() and width < max(self.shape):
                weight = self.blur(counts, width)
                mean[empty] = (self.blur(sums, width) / weight.clip(1e-12))[empty]
                number[empty] = (weight * (2 * np.sqrt(np.pi) * width) ** len(self.shape))[empty]
                width *= 2
            yield when, mean, number.clip(1e-12) / self._repeats

    def at_points(self, fields: np.ndarray) -> Array:
        """Return fields[j, *lattice] at this rank's points. Not collective."""
        return (self._bins.T @ fields.reshape(len(fields), -1).T).T

    def blur(self, fields: Array, width: float) -> Array:
        """Return fields[j, *lattice] under a Gaussian of that width. Not collective."""
        axes = tuple(range(1, fields.ndim))
        return ndimage.gaussian_filter(fields, width, mode=self._modes, axes=axes, truncate=6)

    def coordinates(self, points: Array) -> Array:
        """Return the lattice coordinates [dim, n] of points[n, dim]. Not collective."""
        return np.array(
            [(p - x[0]) / (x[1] - x[0]) for p, x in zip(points.T, self.axes, strict=True)]
        )

    @cached_property
    def _repeats(self) -> Array:
        """How many times over [*lattice] the blur counts its samples, since walls mirror them."""
        factors = []
        for size, mode in zip(self.shape, self._modes, strict=True):
            mirrored = (mode == "reflect") * np.exp(-(((np.arange(size) + 0.5) / BLUR) ** 2))
            factors.append(1 + mirrored + mirrored[::-1])
        return reduce(np.multiply.outer, factors)

    @cached_property
    def _bins(self) -> sparse.csc_array:
        at = self.coordinates(self._layout.points).T
        # On a coarser lattice, the nearest nodes would beat against a grid.
        return linear_shares(at if self._coarse else np.rint(at), self.shape)


def linear_shares(at: Array, shape: tuple[int, ...]) -> sparse.csc_array:
    """Return shares [node, point] of lattice coordinates at[point, dim], wrapped at the ends.

    Each point is shared linearly between the nodes about it, which keeps its centre of mass.
    """
    below, bins = np.floor(at).astype(int), sparse.csc_array((prod(shape), len(at)))
    for corner in np.ndindex(*(1 + (at != below).any(axis=0))):
        shares = np.prod(1 - np.abs(at - below - corner), axis=1)
        rows = np.ravel_multi_index(tuple((below + corner).T), shape, mode="wrap")
        bins += sparse.csc_array((shares, rows, np.arange(len(at) + 1)), bins.shape)
    return bins
