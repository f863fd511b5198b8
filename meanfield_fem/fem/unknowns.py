"""The independent values of a Lagrange function: its dofs, with periodic images made one."""

import dolfinx
import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ..core.errors import InputError
from ..core.types import Array
from .domain import Domain


class Unknowns:
    """A numbering in which each rank owns `size` unknowns, one after the other.

    Blocks are [unknown, j], and their cell coefficients [j, cell, node]. Calls are collective.
    """

    def __init__(self, domain: Domain, space: dolfinx.fem.FunctionSpace) -> None:
        self._comm = comm = domain.comm
        dofs = space.dofmap.index_map
        local = np.arange(dofs.size_local + dofs.num_ghosts, dtype=np.int32)
        numbers = dofs.local_to_global(local)
        images, originals = _periodic_pairs(domain, space, numbers[: dofs.size_local])
        if images.size:
            where = np.searchsorted(images, numbers).clip(max=images.size - 1)
            numbers = np.where(images[where] == numbers, originals[where], numbers)
            numbers -= np.searchsorted(images, numbers)
        first, stop = np.array(dofs.local_range) - np.searchsorted(images, dofs.local_range)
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
            [block, self._swap(block[self._lent], self._lent_counts, self._ghost_counts)]
        )

    def _to_owners(self, block: Array, combine: np.ufunc) -> Array:
        if self._comm.size > 1:
            returned = self._swap(block[self.size :], self._ghost_counts, self._lent_counts)
            combine.at(block, self._lent, returned)
        return block[: self.size]

    def _swap(self, rows: Array, sent: np.ndarray, received: np.ndarray) -> Array:
        width = rows.shape[1]
        out = np.empty((received.sum(), width))
        self._comm.Alltoallv([np.ascontiguousarray(rows), sent * width], [out, received * width])
        return out


def _periodic_pairs(
    domain: Domain, space: dolfinx.fem.FunctionSpace, owned: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the dofs on upper periodic faces, sorted, and those that they repeat. Collective."""
    if not any(domain.periodic):
        return np.zeros(0, int), np.zeros(0, int)
    x = (
        space.tabulate_dof_coordinates()[: owned.size, : domain.dim] - domain.box[0]
    ) / domain.extent
    tolerance = max(1e-9, 100 * float(np.finfo(space.mesh.geometry.x.dtype).eps))
    on_face = ((np.abs(x - 0.5) > 0.5 - tolerance) & domain.periodic).any(axis=1)
    x = np.concatenate(domain.comm.allgather(x[on_face]))
    numbers = np.concatenate(domain.comm.allgather(owned[on_face]))
    upper, lower = (x > 1 - tolerance) & domain.periodic, (x < tolerance) & domain.periodic
    image = upper.any(axis=1)
    gaps, nearest = KDTree(x).query((x - upper)[image])
    too_few = upper.sum(axis=0)[list(domain.periodic)].min() < 2 ** (domain.dim - 1)
    if too_few or gaps.max() > 10 * tolerance or (upper.sum(axis=0) != lower.sum(axis=0)).any():
        raise InputError(
            "periodic needs a box whose opposite faces are meshed alike, but this mesh's nodes do "
            "not match there. Use create_rectangle or create_box, or Gmsh's Periodic command."
        )
    return numbers[image], numbers[nearest]
