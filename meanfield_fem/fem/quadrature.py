"""A Lagrange element at the quadrature points of a rank's cells, with no matrix assembled."""

from collections.abc import Callable, Iterator
from functools import partial

import basix
import numba
import numpy as np

from ..convolution.lattice import Lattice
from ..convolution.scattered import Scattered, covering
from ..convolution.slabs import Slabs, worth_sharing
from ..core.snapshots import slices
from ..core.types import Array
from ..parallel import total
from .domain import Domain

KEPT = 2**25  # entries of cell matrices, beyond which they are made anew at each use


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
        self._transport = _Products(self._slopes, self.basis[None])
        self._kept: dict[str, Array] = {}

    @property
    def points(self) -> Array:
        """The points, as [point, dim]."""
        return self.domain.positions(self.reference).reshape(-1, self.domain.dim)

    def values(self, cells: Array, out: Array | None = None) -> Array:
        """Return u [j, point], in `out` if that is given."""
        out = None if out is None else out.reshape(len(cells), *self.cell_weights.shape)
        return np.matmul(cells, self.basis.T, out=out).reshape(len(cells), self.weights.size)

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

    def test_gradients(self, fluxes: Array, u: Array | None = None) -> Array:
        """Return ∫ u f·∇w over each cell, for f[j, dim, point], u[j, point] or 1, and each w."""
        nodes = self.basis.shape[1]
        tested = np.empty((len(fluxes), len(self.cell_weights), nodes))
        for part, pulled in self._pulled(fluxes, u):
            rows = pulled.reshape(*pulled.shape[:2], self._slopes.size // nodes)
            np.matmul(rows, self._slopes.reshape(-1, nodes), out=tested[:, part])
        return tested

    def transport(self, forces: Array, out: Array | None = None) -> Array:
        """Return ∫ v f·∇w over each cell, as [cell, w, v], for f[dim, point]."""
        nodes = self.basis.shape[1]
        out = np.empty((len(self.cell_weights), nodes, nodes)) if out is None else out
        for part, pulled in self._pulled(forces[None]):
            self._transport(pulled[0, :, :, None], out[part])
        return out

    @property
    def mass(self) -> Array:
        """∫ v w over each cell, as [cell, node, node]."""
        return self._keeping("mass", partial(self._matrices, self.basis[None], self.weights))

    @property
    def stiffness(self) -> Array:
        """∫ ∇v·∇w over each cell, as [cell, node, node]."""
        return self._keeping("stiffness", partial(self.mobility, 1.0))

    def mobility(self, u: Array | float) -> Array:
        """Return ∫ u ∇v·∇w over each cell, as [cell, node, node], for u[point]."""
        return self._matrices(self._slopes, u * self.weights)

    def _runs(self, count: int = 1) -> Iterator[slice]:
        """Yield runs of cells, on which that many fields fit in the cache."""
        cells, points = self.cell_weights.shape
        return slices(range(cells), max(64, 2**15 // (max(count, 1) * points)))

    def _pulled(self, fluxes: Array, u: Array | None = None) -> Iterator[tuple[slice, Array]]:
        """Yield runs of cells, with u f·∇ξᵣ dx as [j, cell, r, point]."""
        (cells, points), count = self.cell_weights.shape, len(fluxes)
        fluxes = np.ascontiguousarray(fluxes).reshape(count, self.domain.dim, cells, points)
        u = None if u is None else np.ascontiguousarray(u).reshape(len(u), cells, points)
        for run in self._runs(count):
            pulled = np.zeros((count, run.stop - run.start, self.domain.dim, points))
            _pull(fluxes, u, self.cell_weights, self._inverse, run.start, pulled)
            yield run, pulled

    def _matrices(self, table: Array, weights: Array) -> Array:
        """Return the cells' weighted products of the basis or of its slopes, [r, point, node]."""
        products, nodes = _Products(table, table), self.basis.shape[1]
        weights = weights.reshape(self.cell_weights.shape)[:, None, None]
        cells = np.empty((len(weights), nodes, nodes))
        for run in self._runs():
            part = self._inverse[:, :, run]
            metric = np.einsum("ricq,sicq->crsq", part, part) if table is self._slopes else 1
            products(metric * weights[run], cells[run])
        return cells

    def _keeping(self, name: str, make: Callable[[], Array]) -> Array:
        cells = self._kept[name] if name in self._kept else make()
        if cells.size <= KEPT:
            self._kept[name] = cells
        return cells


@numba.njit(cache=True, fastmath=True)
def _pull(
    fluxes: Array, u: Array | None, weights: Array, inverse: Array, start: int, out: Array
) -> None:
    count, cells, dim, points = out.shape
    curved = inverse.shape[3] > 1
    for j in range(count):
        for k in range(cells):
            c = np.uint64(start + k)
            for r in range(dim):
                for i in range(dim):
                    for q in range(points):
                        weight = weights[c, q] * inverse[r, i, c, q if curved else 0]
                        if u is not None:
                            weight *= u[min(j, len(u) - 1), c, q]
                        out[j, k, r, q] += weight * fluxes[j, i, c, q]


class _Products:
    """Puts Σ weights[cell, r, s, q] left[r, q, a] right[s, q, b] in out[cell, a, b]."""

    def __init__(self, left: Array, right: Array) -> None:
        self._nodes = nodes = left.shape[2]
        self._left, self._right = left.transpose(0, 2, 1).copy(), right.reshape(-1, nodes)
        self._table = None
        if len(left) * right.size * nodes < 2**18:  # one product, with a table that fits the cache
            self._table = np.einsum("rqa,sqb->rsqab", left, right).reshape(-1, nodes**2)

    def __call__(self, weights: Array, out: Array) -> None:
        nodes, table = self._nodes, self._table
        if table is not None:
            np.matmul(weights.reshape(-1, len(table)), table, out=out.reshape(-1, nodes**2))
            return
        for cell, product in zip(weights, out, strict=True):
            left = np.einsum("rsq,raq->asq", cell, self._left).reshape(nodes, -1)
            np.matmul(left, self._right, out=product)


def lattice_for(quadrature: Quadrature, spacing: float, spline_degree: int) -> Lattice:
    """Return a lattice over the mesh, of about that spacing. Collective."""
    domain = quadrature.domain
    # Thin or strongly graded meshes would ask for a lattice that is far larger than they are.
    # The kernel's transform is taken once, on a lattice padded by the diameter.
    points = max(total(quadrature.weights.size, domain.comm), 2**17)
    padded = domain.extent + np.where(domain.periodic, 0, domain.diameter)
    finest = max(domain.extent.prod() / (4 * points), padded.prod() / (64 * points))
    spacing = max(spacing, float(finest ** (1 / domain.dim)))
    return covering(domain.box, spacing, domain.periodic, spline_degree)


class Transfer:
    """From this rank's weighted points [n, dim] of a domain to a lattice, and back. Collective.

    A large lattice is shared out in `slabs`, and a small one is whole on every rank.
    """

    def __init__(self, domain: Domain, lattice: Lattice, points: Array, weights: Array) -> None:
        self.lattice, self._weights, self._comm = lattice, weights, domain.comm
        shared = worth_sharing(lattice.shape, domain.comm)
        self._points = Scattered(lattice, points - domain.box[0], shared)
        self.slabs = Slabs(lattice.shape, domain.comm, self._points.window) if shared else None

    def sources(self, values: Array) -> Array:
        """Return the masses [j, *window] of u dx, for u[j, point], as a convolution takes them."""
        masses = self._points.spread(values, self._weights)
        return masses if self.slabs else total(masses, self._comm)

    def gather(self, fields: Array, out: Array | None = None) -> Array:
        """Return fields[j, *lattice], or those on the window, as [j, point]. Not collective."""
        return self._points.gather(fields, out)
