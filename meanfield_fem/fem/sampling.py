"""What a density on a mesh offers a loss."""

from ..core.types import Array
from .density import MeshDensity
from .quadrature import Quadrature, Transfer

FINEST = (4096, 192, 48)  # lattice cells along the longest axis, by dimension


class MeshSampling:
    """The `Sampling` of a MeshDensity, at quadrature points of each rank's own cells.

    A snapshot is the vector of local dofs. Building one is collective.
    """

    def __init__(self, density: MeshDensity) -> None:
        domain, element = density.domain, density.space.element.basix_element
        p = max(element.degree, 1)
        self._density = density
        self._rule = Quadrature(domain, element, 4 * p + 8 if domain.dim == 1 else 2 * p + 3)
        self.comm, self.times, self.weights = domain.comm, density.times, self._rule.weights
        self.diameter = domain.reach(density.reach) or domain.diameter
        self.resolution = domain.typical_width() / p
        # A lattice finer than the quadrature would see its points rather than the density.
        spacing = max(1.5 * self.resolution, domain.extent.max() / FINEST[domain.dim - 1])
        self._transfer = Transfer(self._rule, spacing, 3 if domain.dim == 3 else 5)
        self.lattice = self._transfer.lattice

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

    def gather(self, fields: Array) -> Array:
        return self._transfer.gather(fields)
