"""The semi-discrete equation M u̇ + ν S u + D(u, K∗u + ∇V) = 0, where D(u, f) = ∫ u f·∇w."""

import basix
import dolfinx
import numpy as np
from petsc4py import PETSc

from ..core.terms import Potential, potential_values
from ..core.types import Array, Kernel
from ..parallel import together
from .domain import Domain
from .interaction import Interaction
from .unknowns import Unknowns


class Galerkin:
    """Continuous Lagrange elements for the mean-field equation. It knows no time stepper.

    States are blocks [unknown, j], and fields at the quadrature points are [j, point] or
    [j, dim, point]. They go in `out`, a contiguous array, if it is given. Calls are collective.
    """

    def __init__(
        self,
        domain: Domain,
        degree: int,
        kernel: Kernel,
        reach: float | None = None,
        potential: Potential | None = None,
    ) -> None:
        self.domain = domain
        self.space = dolfinx.fem.functionspace(domain.mesh, ("Lagrange", degree))
        self.element = self.space.element.basix_element
        self.unknowns = Unknowns(domain, self.space)
        self.interaction = Interaction(domain, self.element, kernel, reach)
        self.quadrature = self.interaction.quadrature
        self.volumes = self.test_values(np.ones((1, self.quadrature.weights.size)))[:, 0]
        """∫ w for each unknown: the mass of u is the sum over the ranks of volumes·u."""
        self.external: Array | float = 0.0 if potential is None else self.gradient_of(potential)
        """∇V [dim, point], or 0.0 without a potential."""

    def gradient_of(self, function: Potential) -> Array:
        """Return ∇f [dim, point], for f(x[3, n]), which is called only within the mesh.

        It is that of f's interpolant of degree p + 2, and so is exact to O(hᵖ⁺²).
        """
        domain, reference = self.domain, self.quadrature.reference
        family, variant = basix.ElementFamily.P, basix.LagrangeVariant.gll_warped
        finer = basix.create_element(family, domain.cell_type, self.element.degree + 2, variant)
        nodes = domain.positions(finer.points)
        with together(domain.comm):
            values = potential_values(function, nodes.reshape(-1, domain.dim))
        slopes = values.reshape(nodes.shape[:2]) @ finer.tabulate(1, reference)[1:, :, :, 0].mT
        inverse = np.linalg.inv(domain.jacobians(reference))
        gradients = np.einsum("cqri,rcq->icq", inverse, slopes)
        return gradients.reshape(domain.dim, self.quadrature.weights.size)

    def values(self, block: Array, out: Array | None = None) -> Array:
        """Return u [j, point]."""
        return self.quadrature.values(self.unknowns.cells(block), out)

    def gradients(self, block: Array) -> Array:
        """Return ∇u [j, dim, point]."""
        return self.quadrature.gradients(self.unknowns.cells(block))

    def test_values(self, values: Array) -> Array:
        """Return ∫ f w as [unknown, j], for f[j, point]."""
        return self.unknowns.assemble(self.quadrature.test_values(values))

    def test_gradients(self, fluxes: Array, u: Array | None = None) -> Array:
        """Return ∫ u f·∇w as [unknown, j], for f[j, dim, point], and u[j, point] or 1."""
        return self.unknowns.assemble(self.quadrature.test_gradients(fluxes, u))

    def forces(self, u: Array, out: Array | None = None) -> Array:
        """Return K∗u + ∇V as [j, dim, point], for u[j, point]."""
        forces = self.interaction.forces(u, out)
        if np.ndim(self.external):
            forces += self.external
        return forces

    def drift(self, u: Array, forces: Array | None = None) -> Array:
        """Return D(u, f) as [unknown, j], for u[j, point]. It leaves f = K∗u + ∇V in `forces`."""
        return self.test_gradients(self.forces(u, forces), u)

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
