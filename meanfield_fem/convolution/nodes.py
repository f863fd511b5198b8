"""The nodes at which data are given, and the way to them from a sampling's quadrature points."""

from typing import Any, Protocol

import numpy as np

from ..core.grid import GridDensity, is_even
from ..core.quadrature import interpolation
from ..core.types import Array
from .grid import GridSampling, along_axes
from .sampling import Sampling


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
    """The `Nodes` of a grid, whose walls are at its ends or, if `centred`, half a cell beyond."""

    def __init__(self, density: GridDensity, centred: bool) -> None:
        self._centred = centred
        super().__init__(density)
        self._full = tuple(x.size for x in density.axes)
        self._back = [
            None if is_even(x) else interpolation(even, x, 6)
            for x, even in zip(density.axes, self.axes, strict=True)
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

    def _margin(self) -> float:
        # These snapshots conserve no mass, so they cannot show where the walls stand.
        return 0.5 * self._centred
