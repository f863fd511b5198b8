"""A lattice finer than a grid, for convolutions of values that do not vanish at the walls.

A wall costs the lattice its order, whereas interpolation keeps its own right up to the wall.
"""

from collections.abc import Sequence
from functools import reduce
from math import prod

import numpy as np
from scipy import sparse

from ..core.quadrature import interpolation, sample_weights
from ..core.types import Array
from .grid import along_axes
from .lattice import Lattice

AFFORDABLE = (640, 6400, 8000)  # points, by dimension, up to which a lattice is refined
ROUGH = 0.5  # sixth differences, relative to u, beyond which interpolation does harm


class Refinement:
    """From a grid's even `axes` to a lattice that ends on the `walls` [2, dim], and back.

    It is `finer` times as fine between walls, and its interpolation has that `order` at a wall.
    """

    def __init__(
        self, axes: Sequence[Array], periodic: Sequence[bool], walls: Array, finer: int, order: int
    ) -> None:
        self._shape, self._there, self._back = tuple(map(len, axes)), [], []
        spacing, rules = [], []
        for x, wraps, (low, high) in zip(axes, periodic, walls.T, strict=True):
            h = x[1] - x[0]
            fine = x if wraps else np.linspace(low, high, finer * round((high - low) / h) + 1)
            self._there.append(None if wraps else _tapered(x, fine, order))
            self._back.append(None if wraps else interpolation(fine, x, order))
            spacing.append(float(fine[1] - fine[0]))
            rules.append(np.full(x.size, h) if wraps else sample_weights(fine))
        self._weights = reduce(np.multiply.outer, rules)
        self.lattice = Lattice(self._weights.shape, tuple(spacing), tuple(periodic))

    def spread(self, values: Array) -> Array:
        """Return the masses [j, *lattice] of v dx, for v[j, point]."""
        fine = along_axes(self._there, values.reshape(-1, *self._shape))
        return fine.reshape(-1, *self.lattice.shape) * self._weights

    def gather(self, fields: Array) -> Array:
        """Return fields[j, *lattice] as [j, point]."""
        return along_axes(self._back, fields)


def affordable(lattice: Lattice) -> int:
    """Return by what factor the lattice can be refined between its walls, at little cost."""
    room = AFFORDABLE[lattice.dim - 1] / prod(lattice.shape)
    return int(np.clip(room ** (1 / max(lattice.periodic.count(False), 1)), 1, 16))


def is_smooth(u: Array, periodic: Sequence[bool]) -> bool:
    """Can u[*grid] be interpolated along the axes that have walls?"""
    most = ROUGH * u.std() + 1e-9 * np.abs(u).max()
    return all(
        np.mean(np.diff(u, min(6, u.shape[axis] - 1), axis) ** 2) <= most**2
        for axis, wraps in enumerate(periodic)
        if not wraps
    )


def _tapered(x: Array, fine: Array, order: int) -> sparse.csr_array:
    """Return an interpolation whose stencils widen, as far as they can stay central."""
    right = np.searchsorted(x, fine)
    widths = (2 * np.minimum(right, x.size - right)).clip(order, 2 * order)
    return sum(
        sparse.diags_array(1.0 * (widths == n)) @ interpolation(x, fine, n)
        for n in np.unique(widths)
    )
