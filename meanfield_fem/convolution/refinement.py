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
from ..parallel import greatest, total
from .lattice import Lattice
from .slabs import Slabs, along, flat

AFFORDABLE = (640, 6400, 8000)  # points, by dimension, up to which a lattice is refined
ROUGH = 0.5  # sixth differences, relative to u, beyond which interpolation does harm


class Refinement:
    """From a grid's even `axes` to a lattice that ends on the `walls` [2, dim], and back.

    It is `finer` times as fine between walls, and its interpolation has that `order` at a wall.
    The ranks share out the lattice as they do the `grid`, and calls are collective.
    """

    def __init__(
        self,
        grid: Slabs,
        axes: Sequence[Array],
        periodic: Sequence[bool],
        walls: Array,
        finer: int,
        order: int,
    ) -> None:
        self._shape, self._there, self._back = tuple(map(len, grid.rows)), [], []
        spacing, rules = [], []
        for x, wraps, (low, high) in zip(axes, periodic, walls.T, strict=True):
            h = x[1] - x[0]
            fine = x if wraps else np.linspace(low, high, finer * round((high - low) / h) + 1)
            self._there.append(None if wraps else _tapered(x, fine, order))
            self._back.append(None if wraps else interpolation(fine, x, order))
            spacing.append(float(fine[1] - fine[0]))
            rules.append(np.full(x.size, h) if wraps else sample_weights(fine))
        self.lattice = Lattice(tuple(map(len, rules)), tuple(spacing), tuple(periodic))
        self.slabs = Slabs(self.lattice.shape, grid.comm)
        self._weights = reduce(np.multiply.outer, rules[1:], rules[0][self.slabs.rows[0]])

    def spread(self, values: Array) -> Array:
        """Return the masses [j, *rows] of v dx, for v[j, point]."""
        grid = values.reshape(len(values), *self._shape)
        return along(self._there, grid, self.slabs.comm) * self._weights

    def gather(self, fields: Array) -> Array:
        """Return fields[j, *rows] as [j, point]."""
        return flat(along(self._back, fields, self.slabs.comm))


def affordable(lattice: Lattice) -> int:
    """Return by what factor the lattice can be refined between its walls, at little cost."""
    room = AFFORDABLE[lattice.dim - 1] / prod(lattice.shape)
    return int(np.clip(room ** (1 / max(lattice.periodic.count(False), 1)), 1, 16))


def overhanging(slabs: Slabs, rows: int) -> Slabs:
    """Return slabs whose windows are a rank's own rows and that many more. Collective."""
    mine, *rest = slabs.rows
    stop = min(mine.stop + rows, slabs.shape[0]) if mine else mine.start
    return Slabs(slabs.shape, slabs.comm, (range(mine.start, stop), *rest))


def is_smooth(u: Array, periodic: Sequence[bool], slabs: Slabs) -> bool:
    """Can u[*rows] be interpolated along the axes that have walls? Collective."""
    comm, count = slabs.comm, prod(slabs.shape)
    variance = total(np.sum((u - total(u.sum(), comm) / count) ** 2), comm) / count
    most = ROUGH * np.sqrt(variance) + 1e-9 * greatest(np.abs(u).max(initial=0), comm)

    def roughness(axis: int) -> float:
        order = min(6, slabs.shape[axis] - 1)
        steps = np.diff(u if axis else overhanging(slabs, order).to_window(u), order, axis)
        return total(np.sum(steps**2), comm) / total(steps.size, comm)

    return all(roughness(axis) <= most**2 for axis, wraps in enumerate(periodic) if not wraps)


def _tapered(x: Array, fine: Array, order: int) -> sparse.csr_array:
    """Return an interpolation whose stencils widen, as far as they can stay central."""
    right = np.searchsorted(x, fine)
    widths = (2 * np.minimum(right, x.size - right)).clip(order, 2 * order)
    return sum(
        sparse.diags_array(1.0 * (widths == n)) @ interpolation(x, fine, n)
        for n in np.unique(widths)
    )
