"""A Lagrange element in the Bernstein basis, whose coefficients bound the function."""

from itertools import permutations, product

import basix
import numpy as np
from scipy import special

from ..core.types import Array


class Bernstein:
    """Changes of basis on the reference cell. Each acts on a last axis, as `coefficients @ map`.

    The polynomials are positive and sum to 1. They are numbered like the Lagrange nodes, so that
    neighbouring cells agree on the coefficients that they share.
    """

    def __init__(self, element: basix.finite_element.FiniteElement, simplex: bool) -> None:
        self._degree, self._simplex = element.degree, simplex
        even = basix.create_element(
            basix.ElementFamily.P, element.cell_type, self._degree, basix.LagrangeVariant.equispaced
        )
        self._powers = np.rint(self._degree * even.points)
        nodes = element.points.astype(float)
        self.to_nodal = self.tabulate(nodes).T
        self.from_nodal = np.linalg.inv(self.to_nodal)
        pieces = _pieces(nodes, simplex, 1 if self._degree == 1 else (8, 4, 2)[nodes.shape[1] - 1])
        self.to_pieces = np.hstack([self.tabulate(piece).T @ self.from_nodal for piece in pieces])
        """To the coefficients on small pieces of the cell, which bound it more tightly."""

    def tabulate(self, reference: Array) -> Array:
        """Return the polynomials [point, node] at reference[point, dim]."""
        p, powers, x = self._degree, self._powers, reference[:, None]
        if not self._simplex:
            return (special.comb(p, powers) * x**powers * (1 - x) ** (p - powers)).prod(axis=2)
        powers = np.column_stack([powers, p - powers.sum(axis=1)])
        x = np.concatenate([x, 1 - x.sum(axis=2, keepdims=True)], axis=2)
        return special.factorial(p) * (x**powers / special.factorial(powers)).prod(axis=2)


def _pieces(points: Array, simplex: bool, splits: int) -> list[Array]:
    """Return the images of points[n, dim] in each of splitsᵈ pieces of the reference cell."""
    dim = points.shape[1]
    corners = list(product(range(splits), repeat=dim))
    if not simplex:
        return [(points + corner) / splits for corner in corners]
    # In cumulative coordinates the cell is x₁ ≤ … ≤ x_d ≤ 1, and Kuhn's simplices tile it.
    ordered = np.cumsum(points, axis=1)
    tiles = [ordered[:, order] + corner for corner in corners for order in permutations(range(dim))]
    inside = [tile for tile in tiles if (np.diff(tile.mean(axis=0)) > 0).all()]
    return [np.diff(tile, axis=1, prepend=0) / splits for tile in inside]
