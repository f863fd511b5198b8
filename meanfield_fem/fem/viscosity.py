"""Viscosity for the cells, and only those, in which a front is too steep for the mesh."""

import numpy as np

from ..core.types import Array
from .domain import largest
from .galerkin import Galerkin

SENSITIVITY = 8.0
FLOOR = 1e-2  # of the peak: kinks in lower tails are measured against this height


class Viscosity:
    """ν is raised to min(1, c × roughness) × |K∗u| h/2p, whose last factor is that of upwinding.

    Roughness is the jump in ∇u between cells, times h/p, over the height of u nearby. It is
    O(hᵖ⁺¹) where u is smooth, so the order is kept, and nothing is added where ν suffices.
    """

    def __init__(self, galerkin: Galerkin, nu: float) -> None:
        self._galerkin, self._nu = galerkin, nu
        element, domain = galerkin.element, galerkin.domain
        self._spacing = domain.widths / element.degree
        self._slopes = element.tabulate(1, element.points)[1:, :, :, 0].transpose(0, 2, 1)
        self._inverse = np.linalg.inv(domain.jacobians(element.points.astype(float)))

    def __call__(self, u: Array, forces: Array, peak: float) -> tuple[Array | None, float]:
        """Return the viscosity [cell] to add, or None, and the height of the kinks that need it.

        `forces` is K∗u [dim, point]. Collective.
        """
        unknowns, comm = self._galerkin.unknowns, self._galerkin.domain.comm
        squares = (forces**2).sum(axis=0).reshape(self._galerkin.quadrature.cell_weights.shape)
        upwind = np.sqrt(squares.max(axis=1)) * self._spacing / 2
        if largest(upwind, comm) <= self._nu:
            return None, 0.0
        cells = unknowns.cells(u[:, None])[0]
        gradients = np.einsum("cari,rca->ica", self._inverse, cells @ self._slopes)
        jumps = gradients - unknowns.cells(unknowns.average(gradients))
        kinks = np.sqrt((jumps**2).sum(axis=0).max(axis=1)) * self._spacing
        # Spreading both over the neighbours puts the viscosity ahead of a moving front.
        both = np.stack([kinks, np.abs(cells).max(axis=1)])[:, :, None]
        kinks, heights = unknowns.cells(unknowns.largest(both)).max(axis=2)
        roughness = kinks / (heights + FLOOR * peak)
        added = (upwind * np.minimum(SENSITIVITY * roughness, 1) - self._nu).clip(0)
        height = largest(kinks[added > 0], comm)
        return (added, height) if height > 0 else (None, 0.0)
