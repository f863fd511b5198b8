"""Between scattered points and a lattice, by tensor-product B-splines.

`gather` is the transpose of `spread`, so a convolution through the lattice stays symmetric.
The splines' values are made anew at each use, which is faster than reading them from memory.
"""

from collections.abc import Iterator
from functools import cache
from math import comb, factorial, prod
from typing import Any

import numba
import numpy as np
from scipy import fft, special

from ..core.types import Array, Kernel
from ..lanes import add_scaled, horner, plus_scaled
from .lattice import Lattice
from .slabs import Box, within

LANES = 8  # fields that go through the points together


def covering(box: Array, spacing: float, periodic: tuple[bool, ...], degree: int) -> Lattice:
    """Return a lattice, no coarser than `spacing`, for B-splines of odd degree in box[2, dim]."""
    shape, steps = [], []
    for extent, wraps in zip(box[1] - box[0], periodic, strict=True):
        cells = max(1, int(np.ceil(extent / spacing - 1e-6)))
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

    If `windowed`, masses are on the least `window` of the lattice that the points touch.
    """

    def __init__(self, lattice: Lattice, points: Array, windowed: bool = False) -> None:
        assert lattice.spline_degree is not None
        self.lattice, order = lattice, lattice.spline_degree + 1
        x = np.divide(points.T, np.array(lattice.spacing)[:, None], order="C")
        self.window: Box = tuple(
            _touched(*axis, order) if windowed else range(axis[1])
            for axis in zip(x, lattice.shape, lattice.periodic, strict=True)
        )
        # A window that wraps around is continued past its end, so that a point's nodes adjoin.
        self._padding = [(0, 0)]
        for row, nodes, size, wraps in zip(
            x, self.window, lattice.shape, lattice.periodic, strict=True
        ):
            row[:] = row % size if wraps else row
            row -= nodes.start
            self._padding.append((0, (order - 1) * (wraps and len(nodes) == size)))
        self._shape = tuple(
            len(nodes) + more
            for nodes, (_, more) in zip(self.window, self._padding[1:], strict=True)
        )
        # One loop serves all dimensions: a missing axis has one node, of weight 1.
        missing = 3 - lattice.dim
        orders = [(0.0,)] * missing + [(0.0,) * order] * lattice.dim
        self._points = x, _pieces(order), (1,) * missing + self._shape, *orders
        self._count = len(points)

    def spread(self, values: Array, weights: Array) -> Array:
        """Return the masses [j, *window] of the point masses values[j, point] × weights[point]."""
        spread = np.zeros((len(values), *self._shape))
        _spread(np.ascontiguousarray(values), weights, spread.reshape(-1), *self._points)
        for axis, nodes in enumerate(self.window, start=1):
            if self._padding[axis][1]:
                spread, *laps = np.split(spread, range(0, spread.shape[axis], len(nodes))[1:], axis)
                for lap in laps:
                    spread[tuple(map(slice, lap.shape))] += lap
        return spread

    def gather(self, fields: Array, out: Array | None = None) -> Array:
        """Return fields[j, *window], or fields[j, *lattice], at the points, as [j, point].

        `out` is a contiguous array of that size, to put them in.
        """
        if fields.shape[1:] == self.lattice.shape:
            fields = fields[within(self.window)]
        if fields.shape[1:] != self._shape:
            fields = np.pad(fields, self._padding, "wrap")
        shape = len(fields), self._count
        values = np.empty(shape) if out is None else out.reshape(shape)
        flat = np.ascontiguousarray(fields, float).reshape(len(fields) * prod(self._shape))
        _gather(flat, values, *self._points)
        return values


def _touched(x: Array, size: int, periodic: bool, order: int) -> range:
    if not x.size:
        return range(0)
    low, high = int(np.floor(x.min())), int(np.floor(x.max()))
    if periodic and (low < 0 or high + order > size):
        return range(size)
    return range(min(max(low, 0), size - order), min(max(high, 0) + order, size))


@cache
def _pieces(order: int) -> Array:
    """Return the uniform B-splines that cover [0, 1] as polynomials [power, spline]."""
    p = order - 1

    def coefficient(power: int, spline: int) -> float:
        knots = range(order - spline)  # of the truncated powers that have begun
        terms = ((-1) ** k * comb(order, k) * (p - spline - k) ** (p - power) for k in knots)
        return comb(p, power) * sum(terms) / factorial(p)

    return np.array([[coefficient(k, i) for i in range(order)] for k in range(order)])


# A tuple's length is part of its type, so the loops over the orders are unrolled.
type Zeros = tuple[float, ...]

_ONE = np.ones(1)
_loop = numba.njit(cache=True, _nrt=False, fastmath=True)  # type: ignore[call-overload]


@numba.njit(inline="always")
def _splines(x: Array, axis: int, n: int, pieces: Array, size: int, order: Zeros) -> Any:
    """Return point n's first node along an axis, and its weights."""
    if len(order) == 1:
        return 0, horner(_ONE, 0, 0.0, order)
    place = x[len(x) + axis, n]
    first = min(max(int(place), 0), size - len(order))
    return first, horner(pieces, 0, place - first, order)


@_loop
def _spread(
    values: Array, weights: Array, out: Array,
    x: Array, pieces: Array, shape: tuple[int, int, int], nx: Zeros, ny: Zeros, nz: Zeros,
) -> None:  # fmt: skip
    for start in range(0, len(values), LANES):
        for n in range(x.shape[1]):
            ix, wx = _splines(x, -3, n, pieces, shape[0], nx)
            iy, wy = _splines(x, -2, n, pieces, shape[1], ny)
            iz, wz = _splines(x, -1, n, pieces, shape[2], nz)
            for j in range(start, min(start + LANES, len(values))):
                mass = values[j, n] * weights[n]
                for a in range(len(nx)):
                    for b in range(len(ny)):
                        row = ((j * shape[0] + ix + a) * shape[1] + iy + b) * shape[2]
                        add_scaled(out, row + iz, mass * wx[a] * wy[b], wz)


@_loop
def _gather(
    fields: Array, out: Array,
    x: Array, pieces: Array, shape: tuple[int, int, int], nx: Zeros, ny: Zeros, nz: Zeros,
) -> None:  # fmt: skip
    for start in range(0, len(out), LANES):
        for n in range(x.shape[1]):
            ix, wx = _splines(x, -3, n, pieces, shape[0], nx)
            iy, wy = _splines(x, -2, n, pieces, shape[1], ny)
            iz, wz = _splines(x, -1, n, pieces, shape[2], nz)
            for j in range(start, min(start + LANES, len(out))):
                sums, value = nz, 0.0
                for a in range(len(nx)):
                    for b in range(len(ny)):
                        row = ((j * shape[0] + ix + a) * shape[1] + iy + b) * shape[2]
                        sums = plus_scaled(fields, row + iz, wx[a] * wy[b], sums)
                for c in range(len(nz)):
                    value += sums[c] * wz[c]
                out[j, n] = value
