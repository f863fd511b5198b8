"""The semi-discrete equation M u̇ + ν S u + D(u, K∗u) = 0, where D(u, f) = ∫ u f·∇w."""

import dolfinx
import numpy as np
from petsc4py import PETSc

from ..core.types import Array, Kernel
from .domain import Domain
from .interaction import Interaction
from .unknowns import Unknowns


class Galerkin:
    """Continuous Lagrange elements for the mean-field equation. It knows no time stepper.

    States are blocks [unknown, j], and fields at the quadrature points are [j, point] or
    [j, dim, point]. Every call is collective.
    """

    def __init__(
        self, domain: Domain, degree: int, kernel: Kernel, reach: float | None = None
    ) -> None:
        self.domain = domain
        self.space = dolfinx.fem.functionspace(domain.mesh, ("Lagrange", degree))
        self.element = self.space.element.basix_element
        self.unknowns = Unknowns(domain, self.space)
        self.interaction = Interaction(domain, self.element, kernel, reach)
        self.quadrature = self.interaction.quadrature
        self.volumes = self.test_values(np.ones((1, self.quadrature.weights.size)))[:, 0]
        """∫ w for each unknown: the mass of u is the sum over the ranks of volumes·u."""

    def values(self, block: Array) -> Array:
        """Return u [j, point]."""
        return self.quadrature.values(self.unknowns.cells(block))

    def gradients(self, block: Array) -> Array:
        """Return ∇u [j, dim, point]."""
        return self.quadrature.gradients(self.unknowns.cells(block))

    def test_values(self, values: Array) -> Array:
        """Return ∫ f w as [unknown, j], for f[j, point]."""
        return self.unknowns.assemble(self.quadrature.test_values(values))

    def test_gradients(self, fluxes: Array) -> Array:
        """Return ∫ f·∇w as [unknown, j], for f[j, dim, point]."""
        return self.unknowns.assemble(self.quadrature.test_gradients(fluxes))

    def drift(self, block: Array) -> tuple[Array, Array]:
        """Return D(u, K∗u) as [unknown, j], and K∗u as [j, dim, point]."""
        u = self.values(block)
        forces = self.interaction.forces(u)
        return self.test_gradients(u[:, None] * forces), forces

    def matrix(self, cells: Array) -> PETSc.Mat:
        """Return the sum of cells[cell, node, node], such as `quadrature.mass` or `.stiffness`.

        All such matrices have one pattern, and take new cell values through `setValuesCOO`.
        """
        numbers = self.unknowns.numbers.astype(PETSc.IntType)
        nodes, sizes = numbers.shape[1], (self.unknowns.size, PETSc.DECIDE)
        matrix = PETSc.Mat().create(self.domain.comm)
        matrix.setSizes((sizes, sizes))
        matrix.setType(PETSc.Mat.Type.AIJ)
        matrix.setPreallocationCOO(np.repeat(numbers, nodes), np.tile(numbers, nodes).ravel())
        matrix.setValuesCOO(cells.ravel(), PETSc.InsertMode.INSERT_VALUES)
        return matrix
