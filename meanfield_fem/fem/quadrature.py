"""A Lagrange element at the quadrature points of a rank's cells, with no matrix assembled."""

from functools import cached_property

import basix
import numpy as np

from ..convolution.scattered import Scattered, covering
from ..core.types import Array
from ..parallel import total
from .domain import Domain


class Quadrature:
    """Maps between cell coefficients [j, cell, node] and values [j, point]. Not collective.

    The rule is exact to `degree`. Points are numbered cell by cell.
    """

    def __init__(
        self, domain: Domain, element: basix.finite_element.FiniteElement, degree: int
    ) -> None:
        self.domain = domain
        self.reference, weights = basix.make_quadrature(domain.cell_type, degree)
        if weights.min() <= 0:  # a negative weight would make sums of squares indefinite
            self.reference, weights = basix.make_quadrature(domain.cell_type, degree + 1)
        table = element.tabulate(1, self.reference.astype(element.dtype))[..., 0].astype(float)
        self.basis, self._slopes = table[0], table[1:]  # [point, node], [dim, point, node]
        jacobians = domain.jacobians(self.reference)
        self.cell_weights = np.abs(np.linalg.det(jacobians)) * weights
        self.weights = self.cell_weights.ravel()
        self._inverse = np.linalg.inv(jacobians).transpose(2, 3, 0, 1).copy()  # ∂ξᵣ/∂xᵢ

    @property
    def points(self) -> Array:
        """The points, as [point, dim]."""
        return self.domain.positions(self.reference).reshape(-1, self.domain.dim)

    def values(self, cells: Array) -> Array:
        """Return u [j, point]."""
        return (cells @ self.basis.T).reshape(len(cells), self.weights.size)

    def gradients(self, cells: Array) -> Array:
        """Return ∇u [j, dim, point]."""
        slopes = cells[:, None] @ self._slopes.transpose(0, 2, 1)
        gradients = np.einsum("ricq,jrcq->jicq", self._inverse, slopes)
        return gradients.reshape(len(cells), self.domain.dim, self.weights.size)

    def test_values(self, values: Array) -> Array:
        """Return ∫ f w over each cell, for f[j, point] and each basis function w."""
        return (
            values.reshape(len(values), *self.cell_weights.shape) * self.cell_weights
        ) @ self.basis

    def test_gradients(self, fluxes: Array) -> Array:
        """Return ∫ f·∇w over each cell, for f[j, dim, point] and each basis function w."""
        fluxes = (fluxes * self.weights).reshape(*fluxes.shape[:2], *self.cell_weights.shape)
        return (np.einsum("ricq,jicq->jrcq", self._inverse, fluxes) @ self._slopes).sum(axis=1)

    def transport(self, forces: Array) -> Array:
        """Return ∫ v f·∇w over each cell, as [cell, w, v], for f[dim, point]."""
        fluxes = (forces * self.weights).reshape(len(forces), *self.cell_weights.shape)
        fluxes = np.einsum("ricq,icq->crq", self._inverse, fluxes)
        return _products(fluxes[:, :, None], self._slopes, self.basis[None])

    @cached_property
    def mass(self) -> Array:
        """∫ v w over each cell, as [cell, node, node]."""
        return _products(self.cell_weights[:, None, None], self.basis[None], self.basis[None])

    @cached_property
    def stiffness(self) -> Array:
        """∫ ∇v·∇w over each cell, as [cell, node, node]."""
        metric = np.einsum("ricq,sicq->crsq", self._inverse, self._inverse)
        return _products(metric * self.cell_weights[:, None, None], self._slopes, self._slopes)


def _products(weights: Array, left: Array, right: Array) -> Array:
    """Return Σ weights[cell, r, s, q] left[r, q, a] right[s, q, b], as [cell, a, b]."""
    nodes = left.shape[2]
    if len(left) * right.size * nodes < 2**18:  # one product, with a table that fits in the cache
        return np.tensordot(weights, np.einsum("rqa,sqb->rsqab", left, right), 3)
    left, right = left.transpose(0, 2, 1).copy(), right.reshape(-1, nodes)
    products = np.empty((len(weights), nodes, nodes))
    for cell, out in zip(weights, products, strict=True):
        np.matmul(np.einsum("rsq,raq->asq", cell, left).reshape(nodes, -1), right, out=out)
    return products


class Transfer:
    """From quadrature points to a lattice, which is whole on every rank, and back."""

    def __init__(self, quadrature: Quadrature, spacing: float, spline_degree: int) -> None:
        domain = quadrature.domain
        # Thin or strongly graded meshes would ask for a lattice that is far larger than they are.
        # The kernel's transform is taken once, on a lattice padded by the diameter.
        points = max(total(quadrature.weights.size, domain.comm), 2**17)
        padded = domain.extent + np.where(domain.periodic, 0, domain.diameter)
        finest = max(domain.extent.prod() / (4 * points), padded.prod() / (64 * points))
        spacing = max(spacing, float(finest ** (1 / domain.dim)))
        self.lattice = covering(domain.box, spacing, domain.periodic, spline_degree)
        self._points = Scattered(self.lattice, quadrature.points - domain.box[0])
        self._weights, self._comm = quadrature.weights, domain.comm

    def spread(self, values: Array) -> Array:
        """Return the masses [j, *lattice] of u dx, for u[j, point]. Collective."""
        return total(self._points.spread(values * self._weights), self._comm)

    def gather(self, fields: Array) -> Array:
        """Return fields[j, *lattice] at the points, as [j, point]."""
        return self._points.gather(fields)
