"""A grid density at its own points, which are also the lattice of its convolutions."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse

from ..core.grid import GridDensity, is_even
from ..core.quadrature import interpolation, lagrange, sample_weights
from ..core.types import Array
from ..parallel import SELF
from .lattice import Lattice
from .slabs import Slabs


class GridSampling:
    """The `Sampling` of a `GridDensity`. Each snapshot is whole on the rank that reads it.

    Uneven axes are interpolated to even ones, at most four times finer.
    """

    comm = SELF
    slabs: Slabs | None = None

    def __init__(self, density: GridDensity) -> None:
        self._density, self.times = density, density.times
        wraps = density.periodic
        picks = np.unique(np.linspace(0, self.times.size - 1, 5).astype(int))
        some = np.concatenate([density.snapshots(k, k + 1) for k in picks])
        self.axes, self.resampling = [], []
        for axis, x in enumerate(density.axes):
            repeats = wraps[axis] and _repeats(np.moveaxis(some, axis + 1, 0))
            self.axes.append(_even_axis(x)[: -1 if repeats else None])
            kept = sparse.eye_array(x.size - 1, x.size, format="csr") if repeats else None
            self.resampling.append(kept if is_even(x) else interpolation(x, self.axes[-1], 6))
        spacing = tuple(float(x[1] - x[0]) for x in self.axes)
        shape = tuple(x.size for x in self.axes)
        self.lattice = Lattice(shape, spacing, wraps)
        self.resolution = min(float(np.median(np.diff(x))) for x in density.axes)
        self._derivatives = [
            derivative(n, wrap) / h for n, h, wrap in zip(shape, spacing, wraps, strict=True)
        ]
        extents = np.multiply(shape, spacing)
        self.diameter = float(np.linalg.norm(extents + np.multiply(2, spacing)))
        if any(wraps):
            self.diameter = float(extents[list(wraps)].min() / 2)
        self.margin = 0.5 if density.quantum else self._margin(along_axes(self.resampling, some))
        self.weights = self._weights(self.margin)

    @property
    def points(self) -> Array:
        return np.stack(np.meshgrid(*self.axes, indexing="ij"), -1).reshape(self.weights.size, -1)

    @property
    def walls(self) -> Array:
        """The corners [2, dim] of the box that the density lives in."""
        margins = np.where(self.lattice.periodic, 0.5, self.margin) * self.lattice.spacing
        return np.array([[x[0], x[-1]] for x in self.axes]).T + np.outer([-1, 1], margins)

    def snapshots(self, start: int, stop: int) -> Array:
        return along_axes(self.resampling, self._density.snapshots(start, stop))

    def masses(self, u: Array) -> Array:
        """Return the integrals of u[j, *grid], given on the data's own axes."""
        return along_axes(self.resampling, u) @ self.weights

    def values(self, coefficients: Array) -> Array:
        return self.gather(coefficients)

    def gradients(self, coefficients: Array) -> Array:
        u = coefficients.reshape(-1, *self.lattice.shape)
        slopes = [along_axes([*[None] * a, d], u) for a, d in enumerate(self._derivatives)]
        return np.stack(slopes, axis=1)

    def spread(self, coefficients: Array) -> Array:
        return (coefficients * self.weights).reshape(-1, *self.lattice.shape)

    def sources(self, coefficients: Array) -> Array:
        return self.spread(coefficients)

    def gather(self, fields: Array) -> Array:
        return fields.reshape(len(fields), fields[0].size)

    def _weights(self, margin: float) -> Array:
        rules = [
            np.full(x.size, h) if wrap else sample_weights(x, margin * h)
            for x, h, wrap in zip(
                self.axes, self.lattice.spacing, self.lattice.periodic, strict=True
            )
        ]
        return reduce(np.multiply.outer, rules).ravel()

    def _margin(self, u: Array) -> float:
        """Return how many cells beyond the outermost points the walls stand: none, or a half.

        Nodal values end at the walls and cell centres do not. Only the right one conserves mass.
        """
        nodal, centred = (u @ self._weights(margin) for margin in (0.0, 0.5))
        return 0.5 if np.ptp(nodal) > 2 * np.ptp(centred) + 1e-7 * abs(nodal[0]) else 0.0


def along_axes(matrices: Sequence[Any], u: Array) -> Array:
    """Apply matrices[a], unless it is None, along axis a of u[j, *grid]. Return [j, point]."""
    for axis, matrix in enumerate(matrices, start=1):
        if matrix is not None:
            moved = np.moveaxis(u, axis, 0)
            product = matrix @ moved.reshape(len(moved), -1)
            u = np.moveaxis(product.reshape(-1, *moved.shape[1:]), 0, axis)
    return u.reshape(len(u), -1)


def _repeats(u: Array) -> bool:
    """Is the last slice of u[point, ...] a copy of the first, rather than its neighbour?"""
    return bool(np.abs(u[-1] - u[0]).max() < 1e-3 * np.abs(u[1] - u[0]).max())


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
