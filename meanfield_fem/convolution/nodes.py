"""The nodes at which data are given, and the way to them from a sampling's quadrature points."""

from typing import Any, Protocol

import numpy as np

from ..core.grid import GridDensity, is_even
from ..core.quadrature import interpolation
from ..core.types import Array
from .grid import GridSampling, along_axes
from .lattice import Lattice
from .refinement import Refinement, affordable, is_smooth
from .sampling import Sampling


class Nodes(Sampling, Protocol):
    """A `Sampling` that also knows this rank's nodes, of which it owns the first `owned`."""

    owned: int
    neighbours: np.ndarray
    """Pairs [2, n] of adjacent nodes."""
    convolved: Lattice
    """The lattice of `spread_values` and `gather`."""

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

    If there are walls and the snapshots are `smooth`, convolutions use a finer lattice. Those of a
    `rival` err differently: it is twice as fine again, and of lower order at the walls.
    """

    def __init__(
        self, density: GridDensity, centred: bool, smooth: bool | None = None, rival: bool = False
    ) -> None:
        self._centred = centred
        super().__init__(density)
        if smooth is None:
            snapshots = (self.snapshots(k, k + 1) for k in range(self.times.size))
            smooth = not all(density.periodic) and all(
                is_smooth(u.reshape(self._shape), density.periodic) for u in snapshots
            )
        self.smooth, finer = smooth, affordable(self.lattice) * (1 + rival)
        self._fine, self.convolved = None, self.lattice
        if smooth and finer > 1:
            order = 6 if rival else 8
            self._fine = Refinement(self.axes, density.periodic, self.walls, finer, order)
            self.convolved = self._fine.lattice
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
        return self._fine.spread(values) if self._fine else self.spread(values)

    def gather(self, fields: Array) -> Array:
        return self._fine.gather(fields) if self._fine else super().gather(fields)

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
