"""What a density on a mesh offers a loss."""

from collections.abc import Callable

import basix
import numpy as np

from .. import parallel
from ..convolution.scattered import spline_nodes
from ..convolution.slabs import Slabs, along, flat
from ..core.errors import InputError
from ..core.types import Array
from .density import MeshDensity
from .quadrature import Quadrature, Transfer, lattice_for

FINEST = (4096, 192, 48)  # lattice cells along the longest axis, by dimension
# Past this many quadrature points in 2D, or 8 times as many in 3D, a loss is summed on the lattice.
CROWDED = 2**15
MOST_POINTWISE = 2**20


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
        self.slabs, self.size = _summed(self._transfer), density.u.shape[1]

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
        return self.spread_to_rows(self.values(coefficients))

    def spread_to_rows(self, values: Array) -> Array:
        """Return the masses [j, *rows] of v dx, for v[j, point]."""
        return self.slabs.to_rows(self._transfer.sources(values))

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
        self.lattice, self.size, self.snapshots = fine.lattice, fine.size, fine.snapshots
        self.resolution = max(fine.resolution, min(self.lattice.spacing) / 1.5)
        axes, self._cardinals = zip(*spline_nodes(self.lattice), strict=True)
        rows = parallel.share(axes[0].size, self.comm)
        self._rows = slice(rows.start, rows.stop)
        nodes = flat(np.array(np.meshgrid(axes[0][self._rows], *axes[1:], indexing="ij"))).T
        self.points = density.domain.box[0] + nodes
        self.weights = np.full(len(nodes), np.prod(self.lattice.spacing))
        self._transfer = Transfer(density.domain, self.lattice, self.points, self.weights)
        self.slabs = _summed(self._transfer)

    def values(self, coefficients: Array) -> Array:
        return self._at_nodes(self.spread(coefficients))

    def gradients(self, coefficients: Array) -> Array:
        def gradient(u: Array) -> Array:
            return self._at_nodes(self.fine.spread_to_rows(self.fine.gradients(u)[0]))[None]

        return _one_by_one(gradient, coefficients)

    def spread(self, coefficients: Array) -> Array:
        return _one_by_one(self.fine.spread, coefficients)

    def gather(self, fields: Array) -> Array:
        return self._transfer.gather(fields)

    def _at_nodes(self, masses: Array) -> Array:
        nodes = along(self._cardinals, masses, self.slabs.comm)
        return flat(nodes if self.slabs.comm.size > 1 else nodes[:, self._rows]) / self.weights


def sample(density: MeshDensity, pointwise: bool) -> MeshSampling | CondensedSampling:
    """Return the sampling that suits the mesh's size, whatever the ranks. Collective.

    It holds u itself if that is needed `pointwise`.
    """
    domain = density.domain
    rule = basix.make_quadrature(domain.cell_type, _exactness(density))[1]
    points = rule.size * parallel.total(domain.cells, domain.comm) * (domain.dim > 1)
    if pointwise and points > MOST_POINTWISE:
        raise InputError(
            'The mesh is too large for method="strong". Use "probabilistic" or "weak".'
        )
    crowded = not pointwise and points > CROWDED * 8 ** (domain.dim - 2)
    return CondensedSampling(density) if crowded else MeshSampling(density)


def _summed(transfer: Transfer) -> Slabs:
    """Return slabs that take masses on their rows, and give fields on the transfer's window."""
    shared, shape = transfer.slabs, transfer.lattice.shape
    return Slabs(shape, shared.comm, shared.window, summed=True) if shared else Slabs(shape)


def _degree(density: MeshDensity) -> int:
    return max(density.space.element.basix_element.degree, 1)


def _exactness(density: MeshDensity) -> int:
    return 4 * _degree(density) + 8 if density.dim == 1 else 2 * _degree(density) + 3


def _one_by_one(work: Callable[[Array], Array], coefficients: Array) -> Array:
    """Hold only one snapshot at a time at the quadrature points."""
    return np.concatenate([work(u[None]) for u in coefficients])
