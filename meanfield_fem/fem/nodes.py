"""From a mesh's quadrature points back to its dofs."""

import numpy as np
from dolfinx import la
from scipy import sparse

from ..core.types import Array
from .density import MeshDensity
from .sampling import MeshSampling


class MeshNodes(MeshSampling):
    """The `Nodes` of a MeshDensity. A dof takes the mean of its cells' L² projections."""

    def __init__(self, density: MeshDensity) -> None:
        super().__init__(density)
        dofs, self._map = density.dofmap, density.space.dofmap.index_map
        self.walls = density.domain.box
        self.convolved, self.convolved_slabs = self.lattice, self.slabs
        self.owned = self._map.size_local
        # A cell's first two dofs are at vertices. Piecewise constants pair up by their numbers.
        self.neighbours = (
            dofs[:, :2].T if dofs.shape[1] > 1 else np.array([dofs[:-1, 0], dofs[1:, 0]])
        )
        entries = np.ones(dofs.size), (dofs.ravel(), np.arange(dofs.size))
        self._scatter = sparse.csr_array(entries, shape=(density.u.shape[1], dofs.size))
        self._inverse_mass = np.linalg.inv(self._rule.mass)
        self._cells = self._summed(np.ones((dofs.size, 1))).clip(1)

    @property
    def coordinates(self) -> Array:
        return self._density.space.tabulate_dof_coordinates()[:, : self._density.dim]

    def spread_values(self, values: Array) -> Array:
        return self.spread_to_rows(values)

    def at_nodes(self, values: Array) -> Array:
        local = self._inverse_mass @ self._rule.test_values(values).transpose(1, 2, 0)
        return self._summed(local.reshape(-1, len(values))) / self._cells

    def from_nodes(self, values: Array) -> Array:
        return values

    def read(self, field: MeshDensity, k: int) -> Array:
        return field.u[k]

    def wrap(self, values: Array) -> MeshDensity:
        like = self._density
        return MeshDensity(like.space, values, like.times, periodic=like.periodic)

    def _summed(self, local: Array) -> Array:
        """Return the sums [j, dof] of local[cell's node, j] over the cells of all ranks."""
        vector = la.vector(self._map, local.shape[1])
        vector.array[:] = (self._scatter @ local).ravel()
        vector.scatter_reverse(la.InsertMode.add)
        vector.scatter_forward()
        return vector.array.reshape(-1, local.shape[1]).T.copy()
