"""The independent values of a Lagrange function: its dofs, with periodic images made one."""

import dolfinx
import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ..core.errors import InputError
from ..core.types import Array
from ..parallel import Comm, total
from ..parts import Route, dividers, fetcher, starts, swap
from .domain import Domain


class Unknowns:
    """A numbering in which each rank owns `size` unknowns, one after the other.

    Blocks are [unknown, j], and their cell coefficients [j, cell, node]. Calls are collective.
    """

    def __init__(self, domain: Domain, space: dolfinx.fem.FunctionSpace) -> None:
        self._comm = comm = domain.comm
        numbers, first, stop = _numbers(domain, space)
        self.size = int(stop - first)

        # Other ranks' unknowns follow this rank's own, in order, and so grouped by their owner.
        own = (first <= numbers) & (numbers < stop)
        ghosts = np.unique(numbers[~own])
        self._dofs = np.where(own, numbers - first, self.size + np.searchsorted(ghosts, numbers))
        ends = np.searchsorted(ghosts, comm.allgather(stop))
        asked = comm.alltoall(np.split(ghosts, ends[:-1]))
        self._lent = np.concatenate(asked) - first
        self._lent_counts = np.array([len(part) for part in asked])
        self._ghost_counts = np.diff(ends, prepend=0)

        dofmap = space.dofmap.list[: domain.cells]
        self.numbers = numbers[dofmap]
        """The global number [cell, node] of each cell's unknowns."""
        self._cells = self._dofs[dofmap]
        self._sum = sparse.csr_array(
            (np.ones(dofmap.size), (self._cells.ravel(), np.arange(dofmap.size))),
            shape=(self.size + ghosts.size, dofmap.size),
        )
        self._sharing = self.assemble(np.ones((1, *dofmap.shape)))

    def dofs(self, block: Array) -> Array:
        """Return the space's local dofs, ghosts included, as [j, dof]."""
        return self._with_ghosts(block).T.take(self._dofs, axis=1)

    def cells(self, block: Array) -> Array:
        """Return the coefficients [j, cell, node]."""
        return self._with_ghosts(block).T.take(self._cells, axis=1)

    def assemble(self, cells: Array) -> Array:
        """Return the sums [unknown, j] of cells[j, cell, node]: the transpose of `cells`."""
        return self._to_owners(self._sum @ cells.reshape(len(cells), self._cells.size).T, np.add)

    def average(self, cells: Array) -> Array:
        """Return the means [unknown, j] of cells[j, cell, node]: the inverse of `cells`."""
        return self.assemble(cells) / self._sharing

    def largest(self, cells: Array) -> Array:
        """Return the maxima [unknown, j] of cells[j, cell, node]."""
        maxima = np.full((len(cells), self._sum.shape[0]), -np.inf)
        for row, values in zip(maxima, cells, strict=True):
            np.maximum.at(
                row, self._cells.ravel(), np.broadcast_to(values, self._cells.shape).ravel()
            )
        return self._to_owners(maxima.T, np.maximum)

    def _with_ghosts(self, block: Array) -> Array:
        if self._comm.size == 1:
            return block
        return np.vstack(
            [block, swap(block[self._lent], self._lent_counts, self._ghost_counts, self._comm)]
        )

    def _to_owners(self, block: Array, combine: np.ufunc) -> Array:
        if self._comm.size > 1:
            returned = swap(block[self.size :], self._ghost_counts, self._lent_counts, self._comm)
            combine.at(block, self._lent, returned)
        return block[: self.size]


def _numbers(domain: Domain, space: dolfinx.fem.FunctionSpace) -> tuple[np.ndarray, int, int]:
    """Return the unknown of each local dof, and the range of this rank's own. Collective."""
    comm, dofs = domain.comm, space.dofmap.index_map
    if not any(domain.periodic):
        return np.r_[np.arange(*dofs.local_range), dofs.ghosts], *dofs.local_range
    x = space.tabulate_dof_coordinates()[: dofs.size_local, : domain.dim]
    x = (x - domain.box[0]) / domain.extent
    tolerance = max(1e-9, 100 * float(np.finfo(space.mesh.geometry.x.dtype).eps))
    upper, lower = (x > 1 - tolerance) & domain.periodic, (x < tolerance) & domain.periodic
    image = upper.any(axis=1)
    original = lower.any(axis=1) & ~image
    first, stop = starts(int((~image).sum()), comm)[comm.rank : comm.rank + 2]
    numbers = first + np.cumsum(~image) - 1
    numbers[image] = _matched(
        x[image] - upper[image], x[original], numbers[original], 10 * tolerance, comm
    )
    uppers, lowers = total(np.array([upper.sum(axis=0), lower.sum(axis=0)]), comm)
    too_few = uppers[list(domain.periodic)].min() < 2 ** (domain.dim - 1)
    if total(int((numbers < 0).sum()), comm) or too_few or (uppers != lowers).any():
        raise InputError(
            "periodic needs a box whose opposite faces are meshed alike, but this mesh's nodes do "
            "not match there. Use create_rectangle or create_box, or Gmsh's Periodic command."
        )
    return np.r_[numbers, fetcher(dofs.ghosts, dofs.size_local, comm)(numbers)], first, stop


def _matched(points: Array, x: Array, numbers: np.ndarray, gap: float, comm: Comm) -> np.ndarray:
    """Return the number of the nearest of all ranks' x, or −1 if none is within `gap`. Collective.

    They meet in slabs, slanted so that no face lies in one. An x near a cut goes to both sides.
    """
    normal = np.sqrt([1 / 2, 1 / 3, 1 / 7])[: x.shape[1]]  # shorter than 1
    heights = x @ normal
    cuts = dividers(heights, comm)
    low, high = cuts.searchsorted(heights - gap), cuts.searchsorted(heights + gap)
    copies = np.repeat(np.arange(len(x)), high - low + 1)
    offer = Route(low[copies] + np.arange(copies.size) - copies.searchsorted(copies), comm)
    ask = Route(cuts.searchsorted(points @ normal), comm)
    _, nearest = KDTree(offer.send(x[copies])).query(ask.send(points), distance_upper_bound=gap)
    return ask.answer(np.r_[offer.send(numbers[copies]), -1][nearest])
