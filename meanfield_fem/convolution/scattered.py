"""Between scattered points and a lattice, by tensor-product B-splines.

`gather` is the transpose of `spread`, so a convolution through the lattice stays symmetric.
Weights are kept per axis: their products would take (degree + 1)ᵈ numbers a point.
"""

from typing import Any

import numba
import numpy as np
from scipy import fft, special

from ..core.types import Array, Kernel
from .lattice import Lattice

LANES = 8  # fields that go through the points together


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


class Scattered:
    """Points [n, dim], measured from the lower corner of the box that the lattice is `covering`."""

    def __init__(self, lattice: Lattice, points: Array) -> None:
        assert lattice.spline_degree is not None
        self.lattice = lattice
        order, count = lattice.spline_degree + 1, len(points)
        # One loop serves all dimensions: a missing axis has one node, of weight 1.
        self._nodes = [np.zeros((count, 1), np.uint32)] * (3 - lattice.dim)
        self._weights: list[Array] = [np.ones((count, 1))] * (3 - lattice.dim)
        self._orders = [(0,)] * (3 - lattice.dim) + [(0,) * order] * lattice.dim
        for axis, size in enumerate(lattice.shape):
            x = points[:, axis] / lattice.spacing[axis]
            first = np.floor(x) if lattice.periodic[axis] else np.floor(x).clip(0, size - order)
            nodes = (first.astype(np.int32)[:, None] + np.arange(order, dtype=np.int32)) % size
            self._nodes.append(nodes.view(np.uint32) * int(np.prod(lattice.shape[axis + 1 :])))
            self._weights.append(_splines(x - first, order))
        self._stencil: tuple[Any, ...] = (*self._nodes, *self._weights, *self._orders)
        self._count, self._size = count, int(np.prod(lattice.shape))

    def spread(self, masses: Array) -> Array:
        """Return the masses [j, *lattice] of point masses [j, point]."""
        spread = np.zeros((len(masses), self._size))
        _spread(np.ascontiguousarray(masses), spread, *self._stencil)
        return spread.reshape(len(masses), *self.lattice.shape)

    def gather(self, fields: Array) -> Array:
        """Return fields[j, *lattice] at the points, as [j, point]."""
        fields = fields.reshape(len(fields), self._size)
        values = np.empty((len(fields), self._count))
        lanes = LANES if len(fields) > 3 else max(len(fields), 1)
        block = np.zeros((self._size, lanes))
        for start in range(0, len(fields), lanes):
            part = fields[start : start + lanes]
            block[:, : len(part)] = part.T
            _gather(block.ravel(), values[start : start + lanes], (0,) * lanes, *self._stencil)
        return values


def _splines(t: Array, order: int) -> Array:
    """Return the uniform B-splines [n, order] that are not zero at t[n] in [0, 1]."""
    values = np.zeros((order, t.size))
    values[0] = 1
    for degree in range(1, order):
        rising = values[:degree] * (t + np.arange(degree - 1, -1, -1)[:, None]) / degree
        values[:degree] -= rising
        values[1 : degree + 1] += rising
    return np.ascontiguousarray(values.T)


# A tuple's length is part of its type, so the loops over `lanes` and the orders are unrolled.
type Unrolled = tuple[int, ...]


@numba.njit(cache=True, fastmath=True)
def _spread(
    masses: Array, out: Array,
    ix: np.ndarray, iy: np.ndarray, iz: np.ndarray,
    wx: Array, wy: Array, wz: Array,
    nx: Unrolled, ny: Unrolled, nz: Unrolled,
) -> None:  # fmt: skip
    for j in range(masses.shape[0]):
        for n in range(masses.shape[1]):
            for a in range(len(nx)):
                for b in range(len(ny)):
                    row, mass = ix[n, a] + iy[n, b], masses[j, n] * wx[n, a] * wy[n, b]
                    for c in range(len(nz)):
                        out[j, row + iz[n, c]] += mass * wz[n, c]


@numba.njit(cache=True, fastmath=True)
def _gather(
    fields: Array, out: Array, lanes: Unrolled,
    ix: np.ndarray, iy: np.ndarray, iz: np.ndarray,
    wx: Array, wy: Array, wz: Array,
    nx: Unrolled, ny: Unrolled, nz: Unrolled,
) -> None:  # fmt: skip
    total = np.zeros(len(lanes))
    for n in range(out.shape[1]):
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
            out[j, n] = total[j]
