"""Densities on a box as cosine series, which can hold a cloud of points as well as a smooth u.

Fields on the grid are [*point, j], and their modes are [j, *mode]. Every transform is then one
matrix product an axis, which for these short axes is several times faster than a padded FFT.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from ...convolution.lattice import Lattice, RadialSpectrum
from ...core.types import Array, Kernel

CHUNK = 2**20  # numbers held at a time


def analyse(fields: np.ndarray, matrices: Sequence[np.ndarray]) -> np.ndarray:
    """Return [j, *row] for fields[*column, j], given a matrix [row, column] for each axis."""
    for matrix in matrices:
        fields = fields.reshape(matrix.shape[1], -1).T @ matrix.T.astype(fields.dtype, copy=False)
    return fields.reshape(-1, *map(len, matrices))


def synthesise(modes: np.ndarray, matrices: Sequence[np.ndarray]) -> np.ndarray:
    """Return [*column, j] for modes[j, *row]: the transpose of `analyse`."""
    for matrix in matrices[::-1]:
        modes = matrix.T.astype(modes.dtype, copy=False) @ modes.reshape(-1, len(matrix)).T
    return modes.reshape(*(matrix.shape[1] for matrix in matrices), -1)


class Cosines:
    """A box of cubic cells, with as many cosines. Fields hold the mass in each cell."""

    def __init__(self, corner: Array, shape: tuple[int, ...], spacing: float) -> None:
        self.corner, self.shape, self.spacing, self.dim = corner, shape, spacing, len(shape)
        self.extent = spacing * np.array(shape)
        self.axes = [spacing * (np.arange(n) + 0.5) for n in shape]
        """The centres of the cells, from the corner."""
        self._k = [np.pi * np.arange(n) / (n * spacing) for n in shape]
        self.squares = reduce(np.add.outer, [k**2 for k in self._k])
        """|k|² of each mode."""
        self.edge = reduce(np.add.outer, [(np.arange(n) / n) ** 16 for n in shape])
        """How near each mode is to the end of the series, from 0 to about 1."""
        self.values = [_cosines(k, x) for k, x in zip(self._k, self.axes, strict=True)]
        """Orthogonal matrices [mode, cell], by axis."""
        slopes = [
            -k[:, None] * np.sin(np.outer(k, x)) * np.sqrt(2 / k.size)
            for k, x in zip(self._k, self.axes, strict=True)
        ]
        self.gradient = _gradient(self.values, slopes)

    def of_points(self, points: Array) -> Array:
        """Return the modes of a unit mass, shared equally by points[n, dim] in any order.

        Those outside the box count as on its walls.
        """
        points = (points[np.lexsort(points.T)] - self.corner).clip(0, self.extent)
        total = np.zeros(self.shape)
        widest = max(total[..., 0].size, *self.shape)
        for part in np.array_split(points, 1 + len(points) * widest // CHUNK):
            *first, last = (_cosines(k, x) for k, x in zip(self._k, part.T, strict=True))
            rows = np.ones((1, len(part)))
            for factor in first:
                rows = (rows[:, None] * factor).reshape(-1, len(part))
            total += (rows @ last.T).reshape(self.shape)
        return total / len(points)

    def density_at(self, axes: Sequence[Array], widths: Array) -> list[Array]:
        """Return matrices [mode, x] that give the mean density over bins, or 0 outside the box."""
        matrices = []
        for a, (k, x) in enumerate(zip(self._k, axes, strict=True)):
            means = np.sinc(k * widths[a] / (2 * np.pi))[:, None] / self.spacing
            inside = np.abs(x - self.corner[a] - self.extent[a] / 2) <= self.extent[a] / 2
            matrices.append(means * _cosines(k, x - self.corner[a]) * inside)
        return matrices

    def blurred(self, modes: Array, order: int) -> Array:
        """Return the field [*cell] of modes[*mode], smoothed over a cell, and not negative.

        Order 2 is a Gaussian. Order 4 keeps the height of peaks, and rings a little.
        """
        kept = np.exp(-((self.squares * self.spacing**2 / 2) ** (order // 2)))
        return synthesise(kept * modes, self.values)[..., 0].clip(0)


class Forces:
    """K∗u in open space, for kernels that are zero beyond breaks[-1], by their exact transforms.

    It keeps the share `band` of the grid's wavenumbers.
    """

    def __init__(self, box: Cosines, kernels: Kernel, breaks: Array, band: float) -> None:
        lattice = Lattice(box.shape, (box.spacing,) * box.dim, (False,) * box.dim)
        spectrum = RadialSpectrum(lattice, breaks[-1])
        self._waves: list[Array] = []
        slopes, picks = [], []
        for period, x in zip(spectrum.shape, box.axes, strict=True):
            # A constant, and then a sine and a cosine of each wavenumber.
            rows = np.arange(2 * int(band * period / 2) + 1)
            picks.append((rows + 1) // 2)
            k = 2 * np.pi * picks[-1][:, None] / (period * box.spacing)
            phases = k * x - np.pi / 2 * (rows[:, None] % 2)
            norms = np.sqrt(np.where(k > 0, 2, 1) / period)
            self._waves.append(norms * np.cos(phases))
            slopes.append(-norms * k * np.sin(phases))
        self._gradient = _gradient(self._waves, slopes)
        exact = spectrum.potentials(kernels, breaks)
        self.multipliers = exact[np.ix_(np.arange(len(exact)), *picks)]
        """Those of the potentials, as [kernel, *wave]."""

    def transform(self, fields: np.ndarray) -> np.ndarray:
        """Return the waves [j, *wave] of fields[*cell, j]."""
        return analyse(fields, self._waves)

    def gradient(self, potentials: np.ndarray) -> list[np.ndarray]:
        """Return a field [*cell, j] for each component, given potentials[j, *wave]."""
        return [synthesise(potentials, matrices) for matrices in self._gradient]


def _cosines(k: Array, x: Array) -> Array:
    # Chebyshev's recurrence gives the cosines of all the multiples from one.
    cosines = np.polynomial.chebyshev.chebvander(np.cos(k[1] * x), k.size - 1).T
    cosines *= np.sqrt(np.where(k > 0, 2, 1) / k.size)[:, None]
    return cosines


def _gradient(values: list[Array], slopes: list[Array]) -> list[list[Array]]:
    """Return the matrices of each partial derivative."""
    return [[*values[:a], slope, *values[a + 1 :]] for a, slope in enumerate(slopes)]
