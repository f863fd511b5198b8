"""Fourier transforms of balls, summed over many radii or over many wavenumbers.

G(k, r) = ∫ 1[|x| < r] e^(−ik·x) dx oscillates no faster than k in r, and than r in k. So it is
tabulated on even grids in both, and interpolated from there.
"""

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
            self._radii = self._waves * (step / self._waves[STENCIL // 2 + 1])  # for symmetry
            self._volumes = 2 ** (k.ndim - 1) * np.pi * self._radii**k.ndim
            parts = np.array_split(distinct, 1 + distinct.size // 2**12)  # that fit in the cache
            self._to_modes = sparse.vstack(
                [interpolation(self._waves, part, STENCIL) for part in parts], "csr"
            )

    def combine(self, r: Array, weights: Array, comm: Comm = SELF) -> Array:
        """Return Σₙ weights[n, j] G(k, r[n]), as a table [j, wave] for `at_modes`. Collective."""
        weights = interpolation(self._radii, r, STENCIL).T @ weights
        if len(self.shape) == 1:
            wrapped = np.zeros((weights.shape[1], self._samples))
            for start in range(0, len(weights), self._samples):
                part = slice(start, start + self._samples)
                wrapped[:, self._wrap()[part]] += weights[part].T
            sines = -fft.rfft(wrapped)[:, 1 : self._k.size].imag
            return 2 * np.column_stack([self._radii @ weights, sines / self._k[1:]])
        return total(self._unit_balls(self._volumes[:, None] * weights, comm).T.copy(), comm)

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
            table = self._volumes * self._unit_balls(merged, comm)
        return interpolation(self._radii, r, STENCIL) @ total(table, comm)

    def _wrap(self) -> np.ndarray:
        return (np.arange(self._radii.size) - STENCIL // 2) % self._samples

    def _unit_balls(self, weights: Array, comm: Comm) -> Array:
        """Return this rank's share of S @ weights, where G[wave, radius] = S × volumes.

        S depends on kr alone, and so is symmetric: only half of it is made, a few rows at a time.
        """
        product = np.zeros(weights.shape)
        for start in range(0, self._waves.size, 16)[comm.rank :: comm.size]:
            rows, rest = slice(start, start + 16), slice(start + 16, None)
            z = np.maximum(np.abs(self._waves[rows, None] * self._radii[start:]), 1e-30)
            block = (special.j1(z) if len(self.shape) == 2 else special.spherical_jn(1, z)) / z
            product[rows] += block @ weights[start:]
            product[rest] += block[:, 16:].T @ weights[rows]
        return product


def _table(end: float, step: float) -> Array:
    """Return multiples of `step` that overhang [0, end] by half a stencil on both sides."""
    return step * np.arange(-STENCIL // 2, int(end / step) + STENCIL // 2 + 2)
