"""The estimator that the theory is about: least squares for ψ = φ/r, on even splines.

A particle with N − 1 neighbours touches few of the hundreds of splines, so the normal equations
are summed sparsely, at a cost that does not grow with their number.
"""

import numba
import numpy as np

from ..core.bases import BSplines
from ..core.trajectories import Trajectories
from ..core.types import Array, Kernel


def least_squares(paths: Trajectories, smoothness: int, constant: float, idle: float) -> Kernel:
    """Return φ = rψ, with ψ in `BSplines.for_runs` up to the largest distance. Not collective.

    The theory bounds ψ. Here each spline is given one pair that feels no force for the time `idle`,
    or else a spline that the farthest pair barely touches could take any value.
    """
    x = np.asarray(paths.positions)
    basis = BSplines.for_runs(_diameter(x), len(x), smoothness, constant)
    degree, width = basis.degree, basis.breaks[1]
    A, b = _sums(x, np.diff(paths.times), width, basis.size, degree)
    ends = width * np.arange(1, basis.size + 1)
    ridge = idle * (ends / x.shape[2]) ** 2
    c = np.linalg.solve(A + A.T + np.diag(ridge), b)
    # Unclamped splines span the same space: take them from the middle of a longer basis.
    longer = BSplines(basis.reach + 2 * degree * width, basis.size + 2 * degree, degree)
    c = np.pad(c, degree)
    return lambda r: r * (r <= basis.reach) * (longer.matrix(r + degree * width) @ c)


@numba.njit(cache=True, fastmath=True)
def _diameter(x: Array) -> float:
    largest = 0.0
    for run, frame in np.ndindex(x.shape[:2]):
        for i in range(x.shape[2]):
            for j in range(i):
                square = 0.0
                for d in range(x.shape[3]):
                    square += (x[run, frame, j, d] - x[run, frame, i, d]) ** 2
                largest = max(largest, square)
    return np.sqrt(largest)


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _sums(x: Array, steps: Array, width: float, size: int, degree: int) -> tuple[Array, Array]:
    """Return H and b, where (H + Hᵀ) c = b are the normal equations of Itô's sums."""
    runs, frames, count, dim = x.shape
    H, b, values = np.zeros((size, size)), np.zeros(size), np.zeros(degree + 1)
    columns = np.zeros(count * (degree + 1), np.uint64)
    forces, offset = np.zeros((dim, columns.size)), np.zeros(dim)
    products = np.zeros(columns.size)
    for run, t, i in np.ndindex(runs, frames - 1, count):
        used = 0
        for j in range(count):
            if j == i:
                continue
            square = 0.0
            for d in range(dim):
                offset[d] = x[run, t, j, d] - x[run, t, i, d]
                square += offset[d] ** 2
            place = np.sqrt(square) / width
            cell = min(int(place), size - degree - 1)
            u, values[0] = place - cell, 1 / count
            for p in range(1, degree + 1):  # Cox and de Boor's recursion, on even knots
                carried = 0.0
                for k in range(p):
                    part = values[k] / p
                    values[k], carried = carried + (k + 1 - u) * part, (u + p - 1 - k) * part
                values[p] = carried
            for k in range(degree + 1):
                columns[used] = cell + k
                for d in range(dim):
                    forces[d, used] = values[k] * offset[d]
                used += 1
        for k in range(used):
            for m in range(k + 1):
                products[m] = 0.0
            for d in range(dim):
                b[columns[k]] += forces[d, k] * (x[run, t + 1, i, d] - x[run, t, i, d])
                weighted = steps[t] * forces[d, k]
                for m in range(k + 1):
                    products[m] += weighted * forces[d, m]
            products[k] /= 2
            for m in range(k + 1):
                H[columns[k], columns[m]] += products[m]
    return H, b
