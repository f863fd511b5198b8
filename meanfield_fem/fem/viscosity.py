"""Dissipation for fronts that are too steep for the mesh. It keeps the order where u is smooth.

Both kinds are measured against upwinding, whose viscosity is |K∗u| h/2p, and by the kinks in u:
the gap between ∇u and its average over the cells at a node, which is O(hᵖ) if u is smooth.
"""

from dataclasses import dataclass

import numpy as np

from ..core.types import Array
from .domain import largest
from .galerkin import Galerkin

SENSITIVITY = 12.0  # full upwinding once kinks are 1/12 of the height of u nearby
FLOOR = 1e-2  # of the peak: kinks in lower tails are measured against this height
DAMPING = 0.2  # of upwinding: much more would make fronts overshoot
FRONT = 0.15  # a kink of this fraction of the range of u, over p², is a front


@dataclass(frozen=True)
class Dissipation:
    """What one step adds to ν, for each cell."""

    viscosity: Array
    """Acts on ∇u, and smears a front over a few nodes."""
    damping: Array
    """Acts on the kinks alone, and removes the ripples that a front sheds."""
    front: float
    """The height of the largest kink that is smeared, or 0 if none is."""


class Viscosity:
    """Finds the dissipation that a state needs. Calls are collective."""

    def __init__(self, galerkin: Galerkin, nu: float) -> None:
        self._galerkin, self.nu = galerkin, nu
        element, domain = galerkin.element, galerkin.domain
        self._spacing = domain.widths / element.degree
        self._slopes = element.tabulate(1, element.points)[1:, :, :, 0].astype(float)
        inverse = np.linalg.inv(domain.jacobians(element.points.astype(float)))
        self._inverse = inverse.transpose(2, 3, 0, 1).copy()
        self._volumes = np.einsum("caa->ca", galerkin.quadrature.mass).copy()
        # ∫∇w = ∮wn vanishes but on walls, and so gives the cells there an outward normal.
        units = np.eye(domain.dim)[:, :, None] * np.ones(galerkin.quadrature.weights.size)
        normals = galerkin.unknowns.cells(galerkin.test_gradients(units)).sum(axis=2)
        self._normals = normals * (np.abs(normals) > 1e-4 * domain.widths ** (domain.dim - 1))

    def needed(
        self, u: Array, forces: Array, rough: bool, before: Dissipation | None
    ) -> Dissipation | None:
        """Return what u[unknown] needs under K∗u = forces[dim, point], or None if ν suffices.

        Nothing is smeared until there is a front, unless u is known to be `rough`. `before` is
        what the previous step had.
        """
        unknowns, comm = self._galerkin.unknowns, self._galerkin.domain.comm
        squares = np.einsum("in,in->n", forces, forces)
        if largest(np.sqrt(squares.max(initial=0)) * self._spacing / 2, comm) <= self.nu:
            return None  # by a bound, which costs a tenth as much as the cells' own speeds
        squares = squares.reshape(self._galerkin.quadrature.cell_weights.shape)
        upwind = np.sqrt((squares.mean(axis=1) + squares.max(axis=1)) / 2) * self._spacing / 2
        if largest(upwind, comm) <= self.nu:
            return None
        cells, peak = unknowns.cells(u[:, None])[0], largest(u, comm)
        kinks = self._kinks(cells, self._volumes)
        kinks = np.sqrt((kinks**2).sum(axis=0).max(axis=1)) * self._spacing
        # Spreading both over the neighbours puts the viscosity ahead of a moving front.
        both = np.stack([kinks, np.abs(cells).max(axis=1)])[:, :, None]
        kinks, heights = unknowns.cells(unknowns.largest(both)).max(axis=2)
        roughness = kinks / (heights + FLOOR * peak)
        # A layer against a wall is monotone only if it is a cell wide, which takes p times more.
        degree = self._galerkin.element.degree
        mean = forces.reshape(len(forces), *squares.shape).mean(axis=2)
        pressed = (mean * self._normals).sum(axis=0) < 0
        full = upwind * np.where(pressed, degree, 1)
        added = (full * np.minimum(SENSITIVITY * roughness, 1) - self.nu).clip(0)
        front = largest(kinks[added > 0], comm)
        if before:  # such a layer would sharpen again as soon as it were let go
            added = np.maximum(added, pressed * np.minimum(before.viscosity, full))
        if not front:
            return None
        if not rough and front * degree**2 < FRONT * largest(peak - u, comm):
            added, front = np.zeros_like(added), 0.0
        return Dissipation(added, DAMPING * (upwind - self.nu).clip(0), front)

    def damp(self, u: Array, damping: Array) -> Array:
        """Return ∫ damping × kinks(u)·∇w, as [unknown]. It is symmetric, and conserves mass."""
        unknowns, weights = self._galerkin.unknowns, self._volumes * damping[:, None]
        kinks = self._kinks(unknowns.cells(u[:, None])[0], weights) * weights
        tested = np.einsum("rica,ica->rca", self._inverse, kinks) @ self._slopes
        return unknowns.assemble(tested.sum(axis=0, keepdims=True))[:, 0]

    def _kinks(self, cells: Array, weights: Array) -> Array:
        """Return ∇u less its average with weights[cell, node], as [dim, cell, node]."""
        unknowns = self._galerkin.unknowns
        slopes = cells @ self._slopes.transpose(0, 2, 1)
        gradients = np.einsum("rica,rca->ica", self._inverse, slopes)
        sums = unknowns.assemble(np.concatenate([gradients * weights, weights[None]]))
        return gradients - unknowns.cells(sums[:, :-1] / sums[:, -1:].clip(np.finfo(float).tiny))
