"""K∗u and Φ∗u at the quadrature points of a mesh, in O(n log n)."""

from collections.abc import Callable
from functools import partial

import basix
import numpy as np

from ..convolution.lattice import Convolution
from ..convolution.scattered import faded
from ..core.checks import kernel_values
from ..core.errors import InputError
from ..core.quadrature import adaptive_breaks, gauss
from ..core.types import Array, Kernel
from ..parallel import together
from .domain import Domain
from .quadrature import Quadrature, Transfer, lattice_for


class Interaction:
    """A kernel that acts on an element's functions, accurately enough to keep the element's order.

    The rule integrates every wave that the lattice carries, so that a singular kernel sees a
    density and not point masses. All calls are collective.
    """

    def __init__(
        self,
        domain: Domain,
        element: basix.finite_element.FiniteElement,
        kernel: Kernel,
        reach: float | None = None,
    ) -> None:
        if not callable(kernel):
            raise InputError(f"kernel must be a function φ(r), but is {kernel!r}.")
        self._domain, p, dim = domain, element.degree, domain.dim
        width = domain.typical_width()
        # Lattice cells to a mesh cell. Beyond 1D, a rule for as many as p would be too dear.
        waves = p if dim == 1 else (p + 1) / 2
        waves = np.clip(12 * width / domain.extent.max(), waves, waves + 1)  # for coarse meshes
        exactness = round((6 * waves + 5, 4 * waves + 2 * (p > 2), 4 * waves - 1)[dim - 1])
        self.quadrature = Quadrature(domain, element, exactness)
        spline_degree = max((7, 5, 3)[dim - 1], p + 1 + p % 2 if p > 2 else 0)
        lattice = lattice_for(self.quadrature, float(width / waves), spline_degree)
        self.transfer = Transfer(domain, lattice, self.quadrature.points, self.quadrature.weights)
        reach = domain.reach(reach)
        self.kernel = kernel = partial(kernel_values, kernel)
        self._cut: Kernel
        self._cut, end = (kernel, reach) if reach else faded(kernel, domain.diameter, lattice)
        with together(domain.comm):
            self.strength, self.power = _core(kernel, domain)
            """φ ≈ strength × r^power near 0."""
            self._breaks = adaptive_breaks(kernel, end)
            self._convolution = Convolution(lattice, self._cut, self._breaks, self.transfer.slabs)

    def forces(self, values: Array, out: Array | None = None) -> Array:
        """Return K∗u [j, dim, point], for u[j, point], in `out` if that is given."""
        fields = self._convolution.forces(self.transfer.sources(values))
        count, _, dim, *window = fields.shape
        forces = self.transfer.gather(fields.reshape(count * dim, *window), out)
        return forces.reshape(count, dim, values.shape[1])

    def potentials(self, values: Array) -> Array:
        """Return Φ∗u [j, point], for u[j, point]. Φ vanishes at the reach, or beyond the domain."""
        fields = self._convolution.potentials(self.transfer.sources(values))
        return self.transfer.gather(fields[:, 0])

    def between(self, points: Array) -> Callable[[Array], Array]:
        """Return the map from masses [j, point] at this rank's points[n, dim] to Φ∗u there."""
        lattice = self.transfer.lattice
        transfer = Transfer(self._domain, lattice, points, np.ones(len(points)))
        convolution = Convolution(lattice, self._cut, self._breaks, transfer.slabs)
        return lambda masses: transfer.gather(
            convolution.potentials(transfer.sources(masses))[:, 0]
        )

    def far_potential(self) -> float:
        """Return what `potentials` leaves out of Φ = ∫₀ʳ φ, or of ∫₁ʳ φ if that is infinite."""
        end = self._breaks[-1]
        if self.power > -0.999:
            r, weights = gauss(self._breaks, 8)
            return float(weights @ kernel_values(self._cut, r))
        # ∫₁ᵉ φ = ∫ₐᵉ φ − ∫ₐ¹ φ, from a point a below both.
        start = min(1.0, end) / 2
        ends = np.union1d(self._breaks, np.geomspace(start, max(1.0, end), 64))
        r, weights = gauss(np.union1d(ends[ends >= start], 1.0), 8)
        inner = kernel_values(self._cut, r) * (r < end) - kernel_values(self.kernel, r) * (r < 1)
        return float(weights @ inner)


def _core(kernel: Kernel, domain: Domain) -> tuple[float, float]:
    """Return c and a such that φ ≈ c rᵃ near 0. A kernel that vanishes there has c = 0."""
    r = domain.diameter * np.array([1e-9, 1e-8])
    inner, outer = kernel_values(kernel, r)
    if np.sign(inner) * np.sign(outer) <= 0:
        return 0.0, 1.0
    power = float(np.clip(np.log10(outer / inner), -10, 10))
    if power < -domain.dim - 0.99:  # not even a principal value exists
        raise InputError(
            f"kernel grows like r^{power:.2g} towards 0, so K∗u is infinite in {domain.dim}D. "
            "Soften it below some small distance."
        )
    return float(inner / r[0] ** power), power
