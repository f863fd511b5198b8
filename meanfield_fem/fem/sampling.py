"""What a density on a mesh offers a loss."""

from collections.abc import Callable

import basix
import numpy as np

from .. import parallel
from ..convolution.grid import along_axes
from ..convolution.scattered import spline_nodes
from ..core.types import Array
from .density import MeshDensity
from .quadrature import Quadrature, Transfer, lattice_for

FINEST = (4096, 192, 48)  # lattice cells along the longest axis, by dimension
CROWDED = 2**20  # quadrature points, beyond which a loss is summed at the lattice's nodes instead


class MeshSampling:
    """The `Sampling` of a MeshDensity, at quadrature points of each rank's own cells.

    A snapshot is the vector of local dofs. Building one is collective.
    """

    def __init__(self, density: MeshDensity, exactness: int | None = None) -> None:
        domain, element = density.domain, density.space.element.basix_element
        self._density = density
        self._rule = Quadrature(domain, element, exactness or _exactness(density))
        self.comm, self.times, self.weights = domain.comm, density.times, self._rule.weights
        self.diameter = domain.reach(density.reach) or domain.diameter
        self.resolution = domain.typical_width() / _degree(density)
        # A lattice finer than the quadrature would see its points rather than the density.
        spacing = max(1.5 * self.resolution, domain.extent.max() / FINEST[domain.dim - 1])
        self.lattice = lattice_for(self._rule, spacing, 3 if domain.dim == 3 else 5)
        self._transfer = Transfer(domain, self.lattice, self.points, self.weights)
        self.slabs = self._transfer.slabs

    @property
    def points(self) -> Array:
        return self._rule.points

    def snapshots(self, start: int, stop: int) -> Array:
        return self._density.u[start:stop]

    def values(self, coefficients: Array) -> Array:
        return self._rule.values(coefficients.take(self._density.dofmap, axis=1))

    def gradients(self, coefficients: Array) -> Array:
        return self._rule.gradients(coefficients.take(self._density.dofmap, axis=1))

    def spread(self, coefficients: Array) -> Array:
        return self._transfer.spread(self.values(coefficients))

    def sources(self, coefficients: Array) -> Array:
        return self._transfer.sources(self.values(coefficients))

    def gather(self, fields: Array) -> Array:
        return self._transfer.gather(fields)


class CondensedSampling:
    """The `Sampling` of a mesh with far more quadrature points than its lattice has nodes.

    What a loss integrates against u and ∇u is smooth on the lattice's scale, so a spline through
    the nodes stands in for it: ∫ g u dx = Σₙ g(xₙ) ∫ Lₙ u dx. The points are this rank's share of
    the nodes, and the values ∫ Lₙ u dx over the weights. These ring where a wall cuts through the
    box, so whatever is not linear in u belongs on the `fine` sampling. Calls are collective.
    """

    def __init__(self, density: MeshDensity) -> None:
        self.fine = fine = MeshSampling(density, 2 * _degree(density))
        self.comm, self.times, self.diameter = fine.comm, fine.times, fine.diameter
        self.lattice, self.snapshots = fine.lattice, fine.snapshots
        self.resolution = max(fine.resolution, min(self.lattice.spacing) / 1.5)
        axes, self._cardinals = zip(*spline_nodes(self.lattice), strict=True)
        shape = [x.size for x in axes]
        self._mine = parallel.share(int(np.prod(shape)), self.comm)
        index = np.unravel_index(np.array(self._mine, int), shape)
        nodes = np.column_stack([x[i] for x, i in zip(axes, index, strict=True)])
        self.points = density.domain.box[0] + nodes
        self.weights = np.full(len(nodes), np.prod(self.lattice.spacing))
        self._transfer = Transfer(density.domain, self.lattice, self.points, self.weights)
        self.slabs = self._transfer.slabs

    def values(self, coefficients: Array) -> Array:
        return self._at_nodes(self.spread(coefficients))

    def gradients(self, coefficients: Array) -> Array:
        def gradient(u: Array) -> Array:
            return self._at_nodes(self.fine._transfer.spread(self.fine.gradients(u)[0]))[None]

        return _one_by_one(gradient, coefficients)

    def spread(self, coefficients: Array) -> Array:
        return _one_by_one(self.fine.spread, coefficients)

    def sources(self, coefficients: Array) -> Array:
        masses = self.spread(coefficients)
        return self.slabs.part(masses) if self.slabs else masses

    def gather(self, fields: Array) -> Array:
        return self._transfer.gather(fields)

    def _at_nodes(self, masses: Array) -> Array:
        mine = slice(self._mine.start, self._mine.stop)
        return along_axes(self._cardinals, masses)[:, mine] / self.weights


def sample(density: MeshDensity) -> MeshSampling | CondensedSampling:
    """Return the sampling that suits the mesh's size, whatever the ranks. Collective."""
    domain = density.domain
    rule = basix.make_quadrature(domain.cell_type, _exactness(density))[1]
    points = rule.size * parallel.total(domain.cells, domain.comm)
    crowded = domain.dim > 1 and points > CROWDED
    return CondensedSampling(density) if crowded else MeshSampling(density)


def _degree(density: MeshDensity) -> int:
    return max(density.space.element.basix_element.degree, 1)


def _exactness(density: MeshDensity) -> int:
    return 4 * _degree(density) + 8 if density.dim == 1 else 2 * _degree(density) + 3


def _one_by_one(work: Callable[[Array], Array], coefficients: Array) -> Array:
    """Hold only one snapshot at a time at the quadrature points."""
    return np.concatenate([work(u[None]) for u in coefficients])
