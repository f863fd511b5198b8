"""The nodes at which data are given, and the way to them from a sampling's quadrature points."""

from math import prod
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from ..core.grid import GridDensity, is_even
from ..core.quadrature import interpolation
from ..core.types import Array
from .grid import GridSampling, along_axes, even_axis
from .sampling import Sampling

AFFORDABLE = (640, 6400, 8000)  # points, by dimension, up to which a lattice is refined


class Nodes(Sampling, Protocol):
    """A `Sampling` that also knows this rank's nodes, of which it owns the first `owned`."""

    owned: int
    neighbours: np.ndarray
    """Pairs [2, n] of adjacent nodes."""

    @property
    def walls(self) -> Array:
        """The corners [2, dim] of the box around the domain."""

    def spread_values(self, values: Array) -> Array:
        """Return the masses [j, *lattice] of v dx, for v[j, point]. Collective."""

    def at_nodes(self, values: Array) -> Array:
        """Return values[j, point] as [j, node]. Collective."""

    def read(self, field: Any, k: int) -> Array:
        """Return snapshot k of a density on the same nodes, as [node]."""

    def wrap(self, values: Array) -> Any:
        """Return values[snapshot, node] as a density like the one sampled. Collective."""


class GridNodes(GridSampling):
    """The `Nodes` of a grid, whose walls are at its ends or, if `centred`, half a cell beyond.

    A wall costs the lattice its order, so between walls u is interpolated to as fine a lattice as
    is cheap. A `rival` errs differently: it is twice as fine, and of lower order at the walls.
    """

    def __init__(self, density: GridDensity, centred: bool, rival: bool = False) -> None:
        self._centred, self._order = centred, 6 if rival else 8
        room = AFFORDABLE[density.dim - 1] / prod(even_axis(x).size for x in density.axes)
        walled = max(density.periodic.count(False), 1)
        self._fineness = int(np.clip(room ** (1 / walled), 1, 16)) * (1 + rival)
        super().__init__(density)
        self._full = tuple(x.size for x in density.axes)
        self._back = [
            None if there is None or (wraps and is_even(x)) else interpolation(axis, x, 6)
            for x, axis, wraps, there in zip(
                density.axes, self.axes, density.periodic, self.resampling, strict=True
            )
        ]
        self.owned = int(np.prod(self._full))
        index = np.arange(self.owned).reshape(self._full)
        lines = [np.moveaxis(index, axis, 0) for axis in range(density.dim)]
        self.neighbours = np.hstack([[line[:-1].ravel(), line[1:].ravel()] for line in lines])

    def spread_values(self, values: Array) -> Array:
        return self.spread(values)

    def at_nodes(self, values: Array) -> Array:
        sizes = [
            n if back is None else back.shape[0]
            for n, back in zip(self.lattice.shape, self._back, strict=True)
        ]
        values = along_axes(self._back, values.reshape(-1, *self.lattice.shape)).reshape(-1, *sizes)
        repeats = [(0, full - n) for full, n in zip(self._full, sizes, strict=True)]
        return np.pad(values, [(0, 0), *repeats], "wrap").reshape(len(values), -1)

    def read(self, field: GridDensity, k: int) -> Array:
        return field.snapshots(k, k + 1).ravel()

    def wrap(self, values: Array) -> GridDensity:
        like = self._density
        return GridDensity(
            values.reshape(-1, *self._full), like.axes, like.times, periodic=like.periodic
        )

    def _resampled(self, x: Array, periodic: bool, repeats: bool) -> tuple[Array, Any]:
        if periodic or self._fineness == 1:
            return super()._resampled(x, periodic, repeats)
        even = even_axis(x)
        beyond, cells = self._centred * (even[1] - even[0]) / 2, even.size - 1 + self._centred
        axis = np.linspace(x[0] - beyond, x[-1] + beyond, cells * self._fineness + 1)
        if not is_even(x):
            return axis, interpolation(x, axis, self._order - 2)
        # Stencils widen away from the walls, as far as they can stay central.
        right = np.searchsorted(x, axis)
        widths = (2 * np.minimum(right, x.size - right)).clip(self._order, 2 * self._order)
        return axis, sum(
            sparse.diags_array(1.0 * (widths == n)) @ interpolation(x, axis, n, even=True)
            for n in np.unique(widths)
        ).tocsr()

    def _margin(self) -> float:
        # These snapshots conserve no mass, so they cannot show where the walls stand.
        return 0.5 * (self._centred and self._fineness == 1)
