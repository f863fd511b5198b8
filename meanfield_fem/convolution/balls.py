"""Fourier transforms of balls, summed over many radii or over many wavenumbers.

G(k, r) = ∫ 1[|x| < r] e^(−ik·x) dx oscillates no faster than k in r, and than r in k. So it is
tabulated on even grids in both, and interpolated from there.
"""

from collections.abc import Iterator

import numpy as np
from scipy import fft, sparse, special

from ..core.quadrature import interpolation
from ..core.types import Array
from ..parallel import SELF, Comm, total

STENCIL = 16  # with four samples per half wave, interpolation is good to about 1e-8 at the worst
OVERSAMPLING = 4


class BallTransform:
    """G(|k|, r) at the wavenumbers k[*modes], none above `highest`, and at radii up to `reach`.

    In one dimension the wavenumbers are those of a real FFT of length `period`, and the sums are
    FFTs too. The cost is linear in the number of modes, up to a logarithm.
    """

    def __init__(self, k: Array, reach: float, period: float, highest: float) -> None:
        self.shape, self._k = k.shape, k
        self.panel = 3 / highest  # what an 8-point Gauss rule spans
        step = np.pi / (OVERSAMPLING * highest)
        if k.ndim == 1:
            self._samples = fft.next_fast_len(int(period / step) + 1, real=True)
            step = period / self._samples
        self._radii = _table(reach, step)
        if k.ndim > 1:
            distinct, self._copies = np.unique(k.ravel(), return_inverse=True)
            self._waves = _table(highest, np.pi / (OVERSAMPLING * self._radii[-1]))
            parts = np.array_split(distinct, 1 + distinct.size // 2**12)  # that fit in the cache
            self._to_modes = sparse.vstack(
                [interpolation(self._waves, part, STENCIL, even=True) for part in parts], "csr"
            )

    def combine(self, r: Array, weights: Array, comm: Comm = SELF) -> Array:
        """Return Σₙ weights[n, j] G(k, r[n]), as a table [j, wave] for `at_modes`. Collective."""
        weights = interpolation(self._radii, r, STENCIL, even=True).T @ weights
        if len(self.shape) == 1:
            wrapped = np.zeros((weights.shape[1], self._samples))
            for start in range(0, len(weights), self._samples):
                part = slice(start, start + self._samples)
                wrapped[:, self._wrap()[part]] += weights[part].T
            sines = -fft.rfft(wrapped)[:, 1 : self._k.size].imag
            return 2 * np.column_stack([self._radii @ weights, sines / self._k[1:]])
        table = np.zeros((weights.shape[1], self._waves.size))
        for rows, block in self._blocks(comm):
            table[:, rows] = (block @ weights).T
        return total(table, comm)

    def at_modes(self, table: Array) -> Array:
        """Return a row of such a table as [*modes]."""
        if len(self.shape) == 1:
            return table
        return (self._to_modes @ table).take(self._copies).reshape(self.shape)

    def overlap(self, weights: Array, r: Array, comm: Comm = SELF) -> Array:
        """Return Σₖ weights[*modes] G(k, r) for each r, summed over the ranks. Collective."""
        if len(self.shape) == 1:
            sines = fft.irfft(np.r_[0, -1j * weights[1:] / self._k[1:]], self._samples)
            table = 2 * weights[0] * self._radii + self._samples * sines[self._wrap()]
        else:
            merged = total(np.bincount(self._copies, weights.ravel()) @ self._to_modes, comm)
            parts = (merged[rows] @ block for rows, block in self._blocks(comm))
            table = sum(parts, np.zeros(self._radii.size))
        return interpolation(self._radii, r, STENCIL, even=True) @ total(table, comm)

    def _wrap(self) -> np.ndarray:
        return (np.arange(self._radii.size) - STENCIL // 2) % self._samples

    def _blocks(self, comm: Comm) -> Iterator[tuple[slice, Array]]:
        """Yield this rank's share of the table G[wave, radius], a few rows at a time."""
        r = self._radii
        for start in range(0, self._waves.size, 16)[comm.rank :: comm.size]:
            rows = slice(start, start + 16)
            z = np.maximum(np.abs(self._waves[rows, None] * r), 1e-30)
            if len(self.shape) == 2:
                yield rows, 2 * np.pi * r**2 * special.j1(z) / z
            else:
                yield rows, 4 * np.pi * r**3 * special.spherical_jn(1, z) / z


def _table(end: float, step: float) -> Array:
    """Return multiples of `step` that overhang [0, end] by half a stencil on both sides."""
    return step * np.arange(-STENCIL // 2, int(end / step) + STENCIL // 2 + 2)
