"""From the coefficients of a simulation, or of its tangents, to this rank's observed points."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import Any

import dolfinx
import numpy as np
from scipy import sparse

from ... import parallel
from ...core.quadrature import lagrange
from ...core.types import Array
from ...fem.domain import NEAR
from .pieces import Pieces, portions
from .shares import GridShare, MeshShare


class Separable:
    """Products of functions of each axis on a grid, given matrices [x, function] for all of it.

    The first matrix may be sparse. Points at which a matrix has no entry are left out.
    """

    def __init__(self, share: GridShare, matrices: Sequence[Any]) -> None:
        matrices = [matrices[0][share.rows], *matrices[1:]]
        inside = [np.flatnonzero(abs(matrix).sum(axis=1)) for matrix in matrices]
        self._first, *self._others = (m[rows] for m, rows in zip(matrices, inside, strict=True))
        self._points = np.ravel_multi_index(np.ix_(*inside), share.shape)

    def __call__(self, coefficients: np.ndarray, units: Array | float = 1.0) -> Pieces:
        """Return the values [point, j] of coefficients[*function, j], times units[j]."""
        width, precision = coefficients.shape[-1], coefficients.dtype
        flat = coefficients.reshape(len(coefficients), -1)

        def mine() -> Iterator[tuple[np.ndarray, Array]]:
            slabs = portions(len(self._points), prod(self._points.shape[1:]) * width)
            for slab in slabs:
                first = self._first[slab] if len(slabs) > 1 else self._first  # slow, if sparse
                rows = first.astype(precision, copy=False) @ flat
                for matrix in self._others:
                    rows = matrix.astype(precision) @ rows.reshape(len(rows), matrix.shape[1], -1)
                    rows = rows.reshape(-1, rows.shape[-1])
                yield self._points[slab].ravel(), rows

        return Pieces(mine() if self._points.size else iter(()), width, units)


class OnGrid:
    """A Lagrange space on a `box` of even `cells`, seen from a grid. Calls are collective.

    The box has a bounded number of dofs, so every rank gets them all. A histogram measures the mean
    over each bin.
    """

    def __init__(
        self, share: GridShare, space: dolfinx.fem.FunctionSpace, box: Array, cells: Sequence[int]
    ) -> None:
        self._comm, self._owned = space.mesh.comm, space.dofmap.index_map.size_local
        nodes = np.unique(space.element.basix_element.points[:, 0].round(14))
        degree, dofs = nodes.size - 1, space.tabulate_dof_coordinates()[: self._owned]
        offsets = np.array([-1, 1]) / np.sqrt(12) if share.density.quantum else np.zeros(1)
        matrices, indices = [], []
        for axis, (x, count) in enumerate(zip(share.density.axes, cells, strict=True)):
            low, width = box[0, axis], np.ptp(box[:, axis]) / count
            shifted = (x + shift for shift in offsets * share.layout.spacing[axis])
            matrix = sum(_lagrange((at - low) / width, nodes, count) for at in shifted)
            matrices.append((matrix.toarray() if axis else matrix) / offsets.size)
            line = np.r_[np.add.outer(np.arange(count), nodes[:-1]).ravel(), count]
            indices.append(np.searchsorted(line[1:] + line[:-1], 2 * (dofs[:, axis] - low) / width))
        self._shape, self._indices = [degree * count + 1 for count in cells], tuple(indices)
        self._separable = Separable(share, matrices)

    def __call__(self, dofs: Array) -> Pieces:
        """Return the values [point, j] of the local dofs [j, dof]."""
        whole = np.zeros((*self._shape, len(dofs)))
        whole[self._indices] = dofs[:, : self._owned].T
        return self._separable(parallel.total(whole, self._comm))


class OnMesh:
    """A Lagrange space on the data's own mesh, seen from their dofs."""

    def __init__(self, share: MeshShare, space: dolfinx.fem.FunctionSpace) -> None:
        own, element = share.density.space, space.element.basix_element
        count = share.layout.places.size
        table = element.tabulate(0, own.element.basix_element.points)[0, :, :, 0]
        table[np.abs(table) < 1e-12] = 0
        # Any cell that holds a dof will do, a ghost too.
        first = np.unique(own.dofmap.list, return_index=True)[1][:count]
        cells, nodes = np.divmod(first, len(table))
        rows, dofs = element.dim * np.arange(count + 1), space.dofmap.index_map
        self._matrix = sparse.csr_array(
            (table[nodes].ravel(), space.dofmap.list[cells].ravel(), rows),
            (count, dofs.size_local + dofs.num_ghosts),
        )
        self._matrix.eliminate_zeros()

    def __call__(self, dofs: Array) -> Pieces:
        """Return the values [point, j] of the local dofs [j, dof]."""
        columns, parts = dofs.T.copy(), portions(self._matrix.shape[0], len(dofs))
        pieces = ((np.arange(p.start, p.stop), self._matrix[p] @ columns) for p in parts)
        return Pieces(pieces, len(dofs))


def _lagrange(at: Array, nodes: Array, count: int) -> sparse.csr_array:
    """Return the matrix [point, dof] for `count` cells of unit width, with 0 beyond their ends."""
    cells, inside = np.floor(at).clip(0, count - 1), np.abs(at - count / 2) <= count / 2 + NEAR
    weights = lagrange(nodes[None], (at - cells).clip(0, 1)) * inside[:, None]
    columns = (nodes.size - 1) * cells.astype(int)[:, None] + np.arange(nodes.size)
    rows, size = nodes.size * np.arange(at.size + 1), (nodes.size - 1) * count + 1
    return sparse.csr_array((weights.ravel(), columns.ravel(), rows), (at.size, size))
