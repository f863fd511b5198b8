"""Between scattered points and a lattice, by tensor-product B-splines.

`gather` is the transpose of `spread`, so a convolution through the lattice stays symmetric.
Weights are kept per axis: their products would take (degree + 1)ᵈ numbers a point.
"""

from collections.abc import Iterator
from math import factorial, prod
from typing import Any

import numba
import numpy as np
from scipy import fft, special

from ..core.types import Array, Kernel
from .lattice import Lattice
from .slabs import Box, within

LANES = 8  # fields that go through the points together
KEPT = 2**22  # points of all ranks, beyond which their weights are made anew at each use
BLOCK = 2**13


def covering(box: Array, spacing: float, periodic: tuple[bool, ...], degree: int) -> Lattice:
    """Return a lattice, no coarser than `spacing`, for B-splines of odd degree in box[2, dim]."""
    shape, steps = [], []
    for extent, wraps in zip(box[1] - box[0], periodic, strict=True):
        cells = int(np.ceil(extent / spacing - 1e-6))
        cells = fft.next_fast_len(cells, real=True) if wraps else cells
        shape.append(cells if wraps else cells + degree)
        steps.append(float(extent / cells if wraps else spacing))
    return Lattice(tuple(shape), tuple(steps), periodic, degree)


def faded(kernel: Kernel, diameter: float, lattice: Lattice) -> tuple[Kernel, float]:
    """Return the kernel, faded out smoothly beyond `diameter`, and the distance where it ends.

    No pair feels the difference, whereas the jump of a plain cut would ring across the lattice.
    """
    width = 2 * max(lattice.spacing)
    return lambda r: kernel(r) * special.ndtr(6 - (r - diameter) / width), diameter + 12 * width


def spline_nodes(lattice: Lattice) -> Iterator[tuple[Array, Array]]:
    """Yield, by axis, the knots xₙ in the box and the B-spline coefficients [n, node] of the Lₙ.

    Lₙ is the spline that is 1 at xₙ and 0 at the other knots.
    """
    for size, h, wraps in zip(lattice.shape, lattice.spacing, lattice.periodic, strict=True):
        degree = lattice.spline_degree or 1
        x = h * np.arange(size if wraps else size - degree + 1)
        # A B-spline at its knots is a high difference of a truncated power.
        bell = np.diff(np.arange(-degree, degree + 1).clip(0) ** degree, degree + 1)
        conditions, knots = np.zeros((x.size, size)), np.arange(x.size)[:, None]
        np.add.at(conditions, (knots, (knots + np.arange(degree)) % size), bell / factorial(degree))
        if not wraps:  # the highest derivative has no jump at the knots nearest the ends
            jumps, ends = np.diff(np.eye(size), degree + 1, axis=0), degree // 2
            conditions = np.vstack([conditions, jumps[:ends], jumps[len(jumps) - ends :]])
        yield x, np.linalg.pinv(conditions).T[: x.size]


class Scattered:
    """Points [n, dim], measured from the lower corner of the box that the lattice is `covering`.

    If `windowed`, masses are on the least `window` of the lattice that the points touch. They are
    one of that many `shares` of all points.
    """

    def __init__(
        self, lattice: Lattice, points: Array, windowed: bool = False, shares: int = 1
    ) -> None:
        assert lattice.spline_degree is not None
        self.lattice, self._order, self._count = lattice, lattice.spline_degree + 1, len(points)
        self._points = np.divide(points.T, np.array(lattice.spacing)[:, None], order="C")
        self.window: Box = tuple(
            self._touched(axis) if windowed else range(n) for axis, n in enumerate(lattice.shape)
        )
        self._shape = tuple(map(len, self.window))
        self._kept = [(0, self._stencil(slice(None)))] if shares * self._count <= KEPT else []
        if self._kept:
            del self._points

    def spread(self, masses: Array) -> Array:
        """Return the masses [j, *window] of point masses [j, point]."""
        spread, masses = np.zeros((len(masses), prod(self._shape))), np.ascontiguousarray(masses)
        for first, stencil in self._stencils():
            _spread(masses, spread, first, *stencil)
        return spread.reshape(len(masses), *self._shape)

    def gather(self, fields: Array) -> Array:
        """Return fields[j, *window], or fields[j, *lattice], at the points, as [j, point]."""
        if fields.shape[1:] == self.lattice.shape:
            fields = fields[within(self.window)]
        fields = fields.reshape(len(fields), prod(self._shape))
        values = np.empty((len(fields), self._count))
        lanes = LANES if len(fields) > 3 else max(len(fields), 1)
        block = np.zeros((fields.shape[1], lanes))
        for start in range(0, len(fields), lanes):
            part, out = fields[start : start + lanes], values[start : start + lanes]
            block[:, : len(part)] = part.T
            for first, stencil in self._stencils():
                _gather(block.ravel(), out, first, (0,) * lanes, *stencil)
        return values

    def _touched(self, axis: int) -> range:
        x, size, order = self._points[axis], self.lattice.shape[axis], self._order
        if not x.size:
            return range(0)
        low, high = int(np.floor(x.min())), int(np.floor(x.max()))
        if self.lattice.periodic[axis] and (low < 0 or high + order > size):
            return range(size)
        return range(min(max(low, 0), size - order), min(max(high, 0) + order, size))

    def _stencils(self) -> Iterator[tuple[int, tuple[Any, ...]]]:
        """Yield the first point of each block, and its nodes, weights and orders by axis."""
        yield from self._kept
        for first in range(0, 0 if self._kept else self._count, BLOCK):
            yield first, self._stencil(slice(first, first + BLOCK))

    def _stencil(self, part: slice) -> tuple[Any, ...]:
        lattice, count = self.lattice, len(range(self._count)[part])
        # One loop serves all dimensions: a missing axis has one node, of weight 1.
        orders = [(0,)] * (3 - lattice.dim) + [(0,) * self._order] * lattice.dim
        nodes = [np.zeros((count, len(order)), np.uint32) for order in orders]
        weights = [np.ones((count, len(order))) for order in orders]
        for a in range(-lattice.dim, 0):
            stride = prod(self._shape[lattice.dim + a + 1 :])
            axis = lattice.shape[a], lattice.periodic[a], self.window[a].start, stride
            _splines(self._points[a, part], nodes[a], weights[a], orders[a], *axis)
        return (*nodes, *weights, *orders)


# A tuple's length is part of its type, so the loops over `lanes` and the orders are unrolled.
type Unrolled = tuple[int, ...]


@numba.njit(cache=True, fastmath=True)
def _splines(
    x: Array, nodes: np.ndarray, weights: Array, order: Unrolled,
    size: int, periodic: bool, start: int, stride: int,
) -> None:  # fmt: skip
    """Fill in the uniform B-splines that are not zero at each x, and their places in a window."""
    for n in range(x.size):
        first = int(np.floor(x[n]))
        if not periodic:
            first = min(max(first, 0), size - len(order))
        t = x[n] - first
        weights[n, 0] = 1
        for degree in range(1, len(order)):
            carried = 0.0
            for i in range(degree):
                rising = weights[n, i] * (t + degree - 1 - i) * (1 / degree)
                weights[n, i] += carried - rising
                carried = rising
            weights[n, degree] = carried
        for i in range(len(order)):
            nodes[n, i] = (((first + i) % size if periodic else first + i) - start) * stride


@numba.njit(cache=True, fastmath=True)
def _spread(
    masses: Array, out: Array, first: int,
    ix: np.ndarray, iy: np.ndarray, iz: np.ndarray,
    wx: Array, wy: Array, wz: Array,
    nx: Unrolled, ny: Unrolled, nz: Unrolled,
) -> None:  # fmt: skip
    for j in range(masses.shape[0]):
        for n in range(len(ix)):
            for a in range(len(nx)):
                for b in range(len(ny)):
                    row, mass = ix[n, a] + iy[n, b], masses[j, first + n] * wx[n, a] * wy[n, b]
                    for c in range(len(nz)):
                        out[j, row + iz[n, c]] += mass * wz[n, c]


@numba.njit(cache=True, fastmath=True)
def _gather(
    fields: Array, out: Array, first: int, lanes: Unrolled,
    ix: np.ndarray, iy: np.ndarray, iz: np.ndarray,
    wx: Array, wy: Array, wz: Array,
    nx: Unrolled, ny: Unrolled, nz: Unrolled,
) -> None:  # fmt: skip
    total = np.zeros(len(lanes))
    for n in range(len(ix)):
        for j in range(len(lanes)):
            total[j] = 0
        for a in range(len(nx)):
            for b in range(len(ny)):
                row, weight = ix[n, a] + iy[n, b], wx[n, a] * wy[n, b]
                for c in range(len(nz)):
                    node, w = (row + iz[n, c]) * np.uint64(len(lanes)), weight * wz[n, c]
                    for j in range(len(lanes)):
                        total[j] += w * fields[node + np.uint64(j)]
        for j in range(out.shape[0]):
            out[j, first + n] = total[j]
