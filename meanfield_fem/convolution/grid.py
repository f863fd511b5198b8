"""A grid density at its own points, which are also the lattice of its convolutions."""

from collections.abc import Sequence
from functools import reduce
from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from ..core.grid import GridDensity, is_even
from ..core.quadrature import interpolation, lagrange, sample_weights
from ..core.types import Array
from ..parallel import SELF, Comm, together, total
from .lattice import Lattice
from .reading import read, repeats
from .slabs import Slabs, along, flat


class GridSampling:
    """The `Sampling` of a `GridDensity`. The ranks of `comm` share out its first axis.

    Uneven axes are interpolated to even ones, at most four times finer. Building one is collective.
    """

    def __init__(self, density: GridDensity, comm: Comm = SELF) -> None:
        self._density, self.times, self.comm = density, density.times, comm
        wraps = density.periodic
        with together(comm):
            repeated = [wrap and repeats(density, axis) for axis, wrap in enumerate(wraps)]
        self.axes, self.resampling = [], []
        for x, repeat in zip(density.axes, repeated, strict=True):
            self.axes.append(_even_axis(x)[: -1 if repeat else None])
            kept = sparse.eye_array(x.size - 1, x.size, format="csr") if repeat else None
            self.resampling.append(kept if is_even(x) else interpolation(x, self.axes[-1], 6))
        spacing = tuple(float(x[1] - x[0]) for x in self.axes)
        shape = tuple(x.size for x in self.axes)
        self.lattice, self.slabs = Lattice(shape, spacing, wraps), Slabs(shape, comm)
        self._shape = tuple(map(len, self.slabs.rows))
        self._rows = slice(self.slabs.rows[0].start, self.slabs.rows[0].stop)
        self.size = prod(self._shape)
        self._read, self._resampling = self._rows, list(self.resampling)
        if self.resampling[0] is not None:  # this rank's rows draw on others of the data
            mine = self.resampling[0][self._rows]
            self._read = slice(mine.indices.min(), mine.indices.max() + 1) if mine.nnz else slice(0)
            self._resampling[0] = mine[:, self._read]
        self.resolution = min(float(np.median(np.diff(x))) for x in density.axes)
        self._derivatives = [
            derivative(n, wrap) / h for n, h, wrap in zip(shape, spacing, wraps, strict=True)
        ]
        extents = np.multiply(shape, spacing)
        self.diameter = float(np.linalg.norm(extents + np.multiply(2, spacing)))
        if any(wraps):
            self.diameter = float(extents[list(wraps)].min() / 2)
        self.margin = 0.5 if density.quantum else self._margin()
        self.weights = self._weights(self.margin)

    @property
    def points(self) -> Array:
        grid = np.meshgrid(self.axes[0][self._rows], *self.axes[1:], indexing="ij")
        return flat(np.array(grid)).T

    @property
    def walls(self) -> Array:
        """The corners [2, dim] of the box that the density lives in."""
        margins = np.where(self.lattice.periodic, 0.5, self.margin) * self.lattice.spacing
        return np.array([[x[0], x[-1]] for x in self.axes]).T + np.outer([-1, 1], margins)

    def snapshots(self, start: int, stop: int) -> Array:
        return along_axes(self._resampling, read(self._density, start, stop, self._read))

    def masses(self, u: Array) -> Array:
        """Return the integrals of u[j, *grid], given on the data's own axes, on one rank."""
        return along_axes(self.resampling, u) @ self.weights

    def values(self, coefficients: Array) -> Array:
        return flat(coefficients)

    def gradients(self, coefficients: Array) -> Array:
        u = coefficients.reshape(len(coefficients), *self._shape)
        slopes = np.empty((len(u), self.lattice.dim, *self._shape))
        for j in range(0, len(u), step := max(1, 2**16 // prod(self.lattice.shape))):
            for a, matrix in enumerate(self._derivatives):
                slopes[j : j + step, a] = along([*[None] * a, matrix], u[j : j + step], self.comm)
        return slopes.reshape(len(u), self.lattice.dim, self.size)

    def spread(self, coefficients: Array) -> Array:
        return (coefficients * self.weights).reshape(len(coefficients), *self._shape)

    def gather(self, fields: Array) -> Array:
        return flat(fields)

    def _weights(self, margin: float) -> Array:
        rules = [
            np.full(x.size, h) if wrap else sample_weights(x, margin * h)
            for x, h, wrap in zip(
                self.axes, self.lattice.spacing, self.lattice.periodic, strict=True
            )
        ]
        return reduce(np.multiply.outer, rules[1:], rules[0][self._rows]).ravel()

    def _margin(self) -> float:
        """Return how many cells beyond the outermost points the walls stand: none, or a half.

        Nodal values end at the walls and cell centres do not. Only the right one conserves mass.
        """
        picks = np.unique(np.linspace(0, self.times.size - 1, 5).astype(int))
        with together(self.comm):
            u = np.concatenate([self.snapshots(k, k + 1) for k in picks])
        nodal, centred = (total(u @ self._weights(margin), self.comm) for margin in (0.0, 0.5))
        return 0.5 if np.ptp(nodal) > 2 * np.ptp(centred) + 1e-7 * abs(nodal[0]) else 0.0


def along_axes(matrices: Sequence[Any], u: Array) -> Array:
    """Apply matrices[a], unless it is None, along axis a of u[j, *grid]. Return [j, point]."""
    return flat(along(matrices, u))


def _even_axis(x: Array) -> Array:
    count = x.size if is_even(x) else min(4 * x.size, int(np.ptp(x) / np.diff(x).min()) + 2)
    return np.linspace(x[0], x[-1], count)


def derivative(size: int, periodic: bool) -> sparse.csr_array:
    """Return differences on a unit grid: central and of order 16, falling to 6 at a wall."""
    rows = np.arange(size)
    to_wall = np.full(size, 8) if periodic else np.minimum(rows, rows[::-1])
    widths = (
        2 * to_wall.clip(3, 8) + 1 if periodic else np.minimum(2 * to_wall.clip(3, 8) + 1, size)
    )
    matrix = sparse.csr_array((size, size))
    for width in np.unique(widths):
        at = rows[widths == width]
        first = at - width // 2 if periodic else (at - width // 2).clip(0, size - width)
        stencil = np.arange(width)
        # A complex step differentiates the interpolating polynomial exactly.
        weights = lagrange(stencil[None], at - first + 1e-30j).imag * 1e30
        columns = (first[:, None] + stencil) % size
        matrix += sparse.csr_array(
            (weights.ravel(), (at.repeat(width), columns.ravel())), (size, size)
        )
    return matrix
