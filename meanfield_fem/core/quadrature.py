"""Quadrature and local polynomial interpolation in one variable."""

from functools import cache

import numpy as np
from scipy import sparse

from .checks import kernel_values
from .types import Array, Kernel

_legendre = cache(np.polynomial.legendre.leggauss)


def gauss(breaks: Array, points: int, longest: float = np.inf) -> tuple[Array, Array]:
    """Return nodes and weights of Gauss rules between `breaks`, on panels of at most `longest`."""
    lengths = np.diff(breaks)
    pieces = np.maximum(np.ceil(lengths / longest), 1).astype(int)
    width = np.repeat(lengths / pieces, pieces)
    within = np.arange(width.size) - np.repeat(np.cumsum(pieces) - pieces, pieces)
    left = np.repeat(breaks[:-1], pieces) + within * width
    nodes, weights = _legendre(points)
    return (
        (left[:, None] + width[:, None] * (nodes + 1) / 2).ravel(),
        (width[:, None] * weights / 2).ravel(),
    )


def adaptive_breaks(kernel: Kernel, reach: float, name: str = "kernel") -> Array:
    """Return breaks in [0, reach] between which φ is smooth.

    They close in on jumps, on kinks and on a singularity at 0, where φ is never evaluated.
    """
    nodes, _ = _legendre(8)
    # Lobatto-like checks next to the ends see a jump that all the Gauss nodes would miss.
    checked = np.array([-1 + 1e-9, -0.65, 0.0, 0.65, 1 - 1e-9])
    predict = lagrange(nodes[None], checked)
    where = (np.concatenate([nodes, checked]) + 1) / 2
    found = [np.linspace(0, reach, 129)]
    left, width = found[0][:-1], reach / 128
    scale = None
    for _ in range(40):
        values = kernel_values(kernel, (left[:, None] + width * where).ravel(), name)
        values = values.reshape(left.size, -1)
        scale = np.abs(values[:, :8]).mean() * reach if scale is None else scale
        error = np.abs(values[:, :8] @ predict.T - values[:, 8:]).max(axis=1)
        left = left[error * width > 1e-12 * scale]
        if not 0 < left.size <= 4096:  # a table of many kinks is resolved well enough by now
            break
        width /= 2
        found.append(left + width)
        left = np.concatenate([left, left + width])
    return np.unique(np.concatenate(found))


def lagrange(stencils: Array, x: Array) -> Array:
    """Return weights [n, m] that interpolate at x[n] from the points stencils[n or 1, m]."""
    gaps = stencils.T[:, None] - stencils.T
    gaps[np.diag_indices(len(gaps))] = 1
    return (_all_but_one(x - stencils.T) / gaps.prod(axis=1)).T


def _all_but_one(factors: Array) -> Array:
    """Return the products of factors[m, n] over the first axis, leaving out each in turn."""
    products, after = np.ones(factors.shape, factors.dtype), factors[-1]
    for k in range(1, len(factors)):
        np.multiply(products[k - 1], factors[k - 1], out=products[k])
    for k in range(len(factors) - 2, -1, -1):
        products[k] *= after
        after = after * factors[k]
    return products


def interpolation(grid: Array, x: Array, points: int) -> sparse.csr_array:
    """Return the matrix [x, grid] of interpolation through the nearest `points` of the grid."""
    points = min(points, grid.size)
    first = np.clip(np.searchsorted(grid, x) - points // 2, 0, grid.size - points)
    columns = first[:, None] + np.arange(points)
    unit = (grid[-1] - grid[0]) / (grid.size - 1)
    even = np.ptp(np.diff(grid)) < 1e-14 * (grid[-1] - grid[0])  # one stencil then serves all x
    stencils = np.arange(points, dtype=float)[None] if even else (grid / unit)[columns.T].T
    weights = lagrange(stencils, (x - grid[first]) / unit if even else x / unit)
    rows = points * np.arange(x.size + 1)
    return sparse.csr_array((weights.ravel(), columns.ravel(), rows), shape=(x.size, grid.size))


def sample_weights(grid: Array, margin: float = 0.0) -> Array:
    """Return positive weights that integrate samples on an increasing grid, to sixth order.

    The order drops where the grid is too uneven for positive weights. The range of integration
    extends `margin` beyond both ends; extrapolating there, the rule keeps to fourth order.
    """
    nodes, weights = gauss(np.r_[grid[0] - margin, grid, grid[-1] + margin], 3)
    for points in (4, 2) if margin else (6, 4, 2):
        rule = weights @ interpolation(grid, nodes, points)
        if rule.min() > 0:
            break
    return rule


def spread(count: int, most: int) -> np.ndarray:
    """Return at most `most` indices below `count`, evenly spaced from the first to the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
