"""The nodes at which data are given, and the way to them from a sampling's quadrature points."""

from math import prod
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from ..core.grid import GridDensity, is_even
from ..core.quadrature import interpolation
from ..core.types import Array
from ..parallel import Comm, together
from .grid import GridSampling
from .lattice import Lattice
from .reading import read
from .refinement import Refinement, affordable, is_smooth, overhanging
from .sampling import Sampling
from .slabs import Slabs, along, flat


class Nodes(Sampling, Protocol):
    """A `Sampling` that also knows this rank's nodes, of which it owns the first `owned`.

    Its `gather` is collective.
    """

    owned: int
    neighbours: np.ndarray
    """Pairs [2, n] of adjacent nodes."""
    convolved: Lattice
    """The lattice of `spread_values` and `gather`."""
    convolved_slabs: Slabs
    """How the ranks share that out."""

    @property
    def walls(self) -> Array:
        """The corners [2, dim] of the box around the domain."""

    @property
    def coordinates(self) -> Array:
        """x [node, dim]."""

    def spread_values(self, values: Array) -> Array:
        """Return the masses [j, *rows] of v dx, for v[j, point]. Collective."""

    def at_nodes(self, values: Array) -> Array:
        """Return values[j, point] as [j, node]. Collective."""

    def from_nodes(self, values: Array) -> Array:
        """Return values[j, node] as coefficients. Collective."""

    def read(self, field: Any, k: int) -> Array:
        """Return snapshot k of a density on the same nodes, as [node]. Not collective."""

    def wrap(self, values: Array) -> Any:
        """Return values[snapshot, node] as a density like the one sampled. Collective."""


class GridNodes(GridSampling):
    """The `Nodes` of a grid, whose walls are at its ends or, if `centred`, half a cell beyond.

    If there are walls and the snapshots are `smooth`, convolutions use a finer lattice. Those of a
    `rival` err differently: it is twice as fine again, and of lower order at the walls. A rank's
    nodes are its own rows of the grid and the next one. Building one is collective.
    """

    def __init__(
        self,
        density: GridDensity,
        comm: Comm,
        centred: bool,
        smooth: bool | None = None,
        rival: bool = False,
    ) -> None:
        self._centred = centred
        super().__init__(density, comm)
        if smooth is None:
            smooth = not all(density.periodic) and all(map(self._is_smooth, range(self.times.size)))
        self.smooth, finer = smooth, affordable(self.lattice) * (1 + rival)
        self._fine, self.convolved, self.convolved_slabs = None, self.lattice, self.slabs
        if smooth and finer > 1:
            order, wraps = 6 if rival else 8, density.periodic
            self._fine = Refinement(self.slabs, self.axes, wraps, self.walls, finer, order)
            self.convolved, self.convolved_slabs = self._fine.lattice, self._fine.slabs
        self._back = [_back(even, x) for even, x in zip(self.axes, density.axes, strict=True)]
        self._nodes = overhanging(Slabs(tuple(map(len, density.axes)), comm), 1)
        self._own, held = tuple(map(len, self._nodes.rows)), self._nodes.window
        self._held, self.owned = slice(held[0].start, held[0].stop), prod(self._own)
        index = np.arange(prod(map(len, held))).reshape([*map(len, held)])
        lines = [index, *(np.moveaxis(index[: self._own[0]], a, 0) for a in range(1, density.dim))]
        self.neighbours = np.hstack([[line[:-1].ravel(), line[1:].ravel()] for line in lines])

    @property
    def coordinates(self) -> Array:
        first, *rest = self._density.axes
        return flat(np.array(np.meshgrid(first[self._held], *rest, indexing="ij"))).T

    def spread_values(self, values: Array) -> Array:
        return self._fine.spread(values) if self._fine else self.spread(values)

    def gather(self, fields: Array) -> Array:
        return self._fine.gather(fields) if self._fine else super().gather(fields)

    def at_nodes(self, values: Array) -> Array:
        rows = along(self._back, values.reshape(len(values), *self._shape), self.comm)
        return flat(self._nodes.to_window(np.ascontiguousarray(rows, float)))

    def from_nodes(self, values: Array) -> Array:
        return flat(along(self.resampling, self._own_rows(values), self.comm))

    def read(self, field: GridDensity, k: int) -> Array:
        return read(field, k, k + 1, self._held).ravel()

    def wrap(self, values: Array) -> GridDensity:
        like, u = self._density, self._own_rows(values)
        u = np.concatenate(self.comm.allgather(u), axis=1) if self.comm.size > 1 else u
        return GridDensity(u, like.axes, like.times, periodic=like.periodic)

    def _own_rows(self, values: Array) -> Array:
        return values[:, : self.owned].reshape(len(values), *self._own)

    def _is_smooth(self, k: int) -> bool:
        with together(self.comm):
            u = self.snapshots(k, k + 1)
        return is_smooth(u.reshape(self._shape), self.lattice.periodic, self.slabs)

    def _margin(self) -> float:
        # These snapshots conserve no mass, so they cannot show where the walls stand.
        return 0.5 * self._centred


def _back(even: Array, x: Array) -> sparse.csr_array | None:
    """Return the matrix, if one is needed, from a lattice's axis to the data's own."""
    if not is_even(x):
        return interpolation(even, x, 6)
    if x.size == even.size:
        return None
    return sparse.eye_array(even.size, format="csr")[np.arange(x.size) % even.size]
