"""Compactly supported functions of space: products of uniform B-splines, at a density's points."""

from functools import cached_property, reduce

import numpy as np
from scipy import sparse

from .. import parallel
from ..core.bases import BSplines
from ..core.types import Array
from .snapshots import Series


class Bumps:
    """Functions ψₛ with knots about `spacing` apart, that sum to 1. Collective.

    They wrap around periodic axes and do not vanish at walls. Only those that meet the points
    flagged in `where` are kept, and the spacing grows until these are at most `most`.
    """

    def __init__(self, series: Series, spacing: float, where: np.ndarray, most: int) -> None:
        self._sampling = sampling = series.sampling
        self._points, lattice, comm = sampling.points, sampling.lattice, sampling.comm
        self._degree = 3 if lattice.dim == 3 else 5
        self._low = -parallel.greatest(-self._points.min(axis=0, initial=np.inf), comm)
        high = parallel.greatest(self._points.max(axis=0, initial=-np.inf), comm)
        periods = np.multiply(lattice.shape, lattice.spacing)
        self._extent = np.where(lattice.periodic, periods, high - self._low)
        self.spacing = min(spacing, self._extent.max() / 6)
        while True:
            self._cells = np.maximum(self._extent / self.spacing, 1).round().astype(int)
            values = self._matrix()
            shares = parallel.total(values @ (sampling.weights * where), comm)
            self._kept = np.flatnonzero(shares > 1e-3 * shares.max())
            if self._kept.size <= most:
                break
            self.spacing *= 1.05 * (self._kept.size / most) ** (1 / lattice.dim)
        self.size = self._kept.size
        self.values = values[self._kept]
        """ψ [bump, point]."""

    @cached_property
    def slopes(self) -> list[sparse.csc_array]:
        """∂ψ/∂x along each axis."""
        return [self._matrix(axis, 1)[self._kept] for axis in range(len(self._cells))]

    @cached_property
    def laplacians(self) -> sparse.csc_array:
        return sum(self._matrix(axis, 2)[self._kept] for axis in range(len(self._cells)))

    def moments(self, u: Array) -> Array:
        """Return this rank's part of ∫ ψ u dx, as [j, bump], for u[j, point]."""
        return self._integrals(self.values, u)

    def outflows(self, fluxes: Array) -> Array:
        """Return this rank's part of ∫ ∇ψ·J dx, as [j, bump], for J[j, dim, point]."""
        return reduce(np.add, map(self._integrals, self.slopes, fluxes.swapaxes(0, 1)))

    def gram(self, functions: sparse.csc_array, density: Array | float = 1.0) -> Array:
        """Return ∫ fₛ fₜ density dx, for functions[bump, point]. Collective."""
        weighted = functions.copy()
        weighted.data *= np.repeat(self._sampling.weights * density, np.diff(functions.indptr))
        return parallel.total((weighted @ functions.T).toarray(), self._sampling.comm)

    def _integrals(self, functions: sparse.csc_array, u: Array) -> Array:
        # In any other order, the sparse product would copy it.
        return (functions @ np.multiply(u.T, self._sampling.weights[:, None], order="C")).T

    def _matrix(self, along: int = 0, order: int = 0) -> sparse.csc_array:
        count, p = len(self._points), self._degree
        rows, values, size = np.zeros((count, 1), np.int32), np.ones((count, 1)), 1
        for axis, cells in enumerate(self._cells):
            x, wraps = (
                self._points[:, axis] - self._low[axis],
                self._sampling.lattice.periodic[axis],
            )
            local, indices, length = uniform_splines(
                x, self._extent[axis], cells, wraps, p, order * (axis == along)
            )
            shape = count, (p + 1) ** (axis + 1)
            rows = (length * rows[:, :, None] + indices[:, None]).reshape(shape)
            values, size = (values[:, :, None] * local[:, None]).reshape(shape), size * length
        starts = rows.shape[1] * np.arange(count + 1)
        return sparse.csc_array((values.ravel(), rows.ravel(), starts), (size, count))


def uniform_splines(
    x: Array, extent: float, cells: int, periodic: bool, degree: int, order: int
) -> tuple[Array, np.ndarray, int]:
    """Return derivatives [x, degree + 1] of B-splines on [0, extent], their indices, and count."""
    width = extent / cells
    cell = (x / width).astype(np.int32).clip(0, cells - 1)
    # The middle interval of these splines is far enough from the ends to be uniform.
    splines = BSplines.on(np.arange(2.0 * degree + 2), degree - order)
    local = splines.matrix(degree + (x / width - cell).clip(0, 1 - 1e-12)).data
    local = local.reshape(x.size, splines.degree + 1)
    for _ in range(order):
        local = -np.diff(local, prepend=0, append=0) / width
    count = int(cells if periodic else cells + degree)
    return local, (cell[:, None] + np.arange(degree + 1, dtype=np.int32)) % count, count
