"""Convolution of point masses on a lattice with radial kernels, through exact transforms.

A kernel that is cut at its reach R has the potential Φ(x) = −∫₀ᴿ φ(r) 1[|x| < r] dr, a sum of
balls. So Φ̂ is a sum of balls' transforms, and K̂ = ik Φ̂: only φ is ever evaluated.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from math import prod

import numpy as np
from scipy import fft

from ..core.quadrature import gauss
from ..core.types import Array, Kernel
from ..parallel import Comm
from .balls import BallTransform
from .slabs import Slabs


@dataclass(frozen=True)
class Lattice:
    """Evenly spaced points. A periodic axis has the period shape × spacing.

    Masses that were spread to the lattice by B-splines of degree `spline_degree`, and fields that
    will be gathered by them, are corrected for that smoothing.
    """

    shape: tuple[int, ...]
    spacing: tuple[float, ...]
    periodic: tuple[bool, ...]
    spline_degree: int | None = None

    @property
    def dim(self) -> int:
        return len(self.shape)

    def padded(self, reach: float) -> tuple[int, ...]:
        """Return an FFT shape, even along walled axes, in which `reach` does not wrap around."""
        return tuple(
            n if wraps else 2 * fft.next_fast_len(int(n + reach / h + 2) // 2 + 1, real=True)
            for n, h, wraps in zip(self.shape, self.spacing, self.periodic, strict=True)
        )

    def wavenumbers(self, shape: tuple[int, ...]) -> list[Array]:
        """Return k along each axis of a real FFT of that shape, ready to broadcast."""
        axes = [2 * np.pi * fft.fftfreq(n, h) for n, h in zip(shape, self.spacing, strict=True)]
        axes[-1] = np.abs(axes[-1][: shape[-1] // 2 + 1])
        return list(np.meshgrid(*axes, indexing="ij", sparse=True))


class RadialSpectrum:
    """The lattice's Fourier modes, padded so that balls of radius up to `reach` do not wrap.

    With `slabs` it holds only this rank's modes, and all but building one is collective.
    """

    def __init__(self, lattice: Lattice, reach: float, slabs: Slabs | None = None) -> None:
        self.lattice, self.slabs = lattice, slabs or Slabs(lattice.shape)
        self.shape = lattice.padded(reach)
        self.k = lattice.wavenumbers(self.shape)
        highest = float(np.sqrt(sum((k**2).max() for k in self.k)))
        self.k[-1] = self.k[-1][..., self.slabs.modes(self.shape)[-1]]
        period = self.shape[0] * lattice.spacing[0]
        self.balls = BallTransform(np.sqrt(sum(k**2 for k in self.k)), reach, period, highest)
        self._factor: Array | float = 1 / np.prod(lattice.spacing)
        if lattice.spline_degree is not None:
            sincs = [
                np.sinc(k * h / (2 * np.pi)) for k, h in zip(self.k, lattice.spacing, strict=True)
            ]
            self._factor /= reduce(np.multiply, sincs) ** (2 * lattice.spline_degree + 2)

    def tabulate(self, r: Array, heights: Array) -> Array:
        """Return a table of the transforms of sums of balls, given r[n] and heights[n, kernel]."""
        return self.balls.combine(r, heights, self.slabs.comm)

    def multipliers(self, table: Array) -> Iterator[Array]:
        """Yield the multiplier [*modes] of each kernel in such a table. Not collective."""
        return (self.balls.at_modes(row) * self._factor for row in table)

    def weighted(self, kernels: Kernel, breaks: Array) -> tuple[Array, Array]:
        """Return a rule's radii r[n], and φ dr as [n, kernel]. Not collective."""
        r, weights = gauss(breaks, 8, longest=self.balls.panel)
        return r, weights[:, None] * np.reshape(kernels(r), (r.size, -1))

    def potentials(self, kernels: Kernel, breaks: Array) -> Array:
        """Return the multipliers [kernel, *modes] of the potentials that vanish at breaks[-1]."""
        return -np.array([*self.multipliers(self.tabulate(*self.weighted(kernels, breaks)))])

    def laplacian(self, potential: Array, spike: float) -> Array:
        """Return the multiplier of ΔΦ − spike δ, given that of Φ."""
        return -sum(k**2 for k in self.k) * potential - spike * self._factor

    def power(self, masses: Array) -> Array:
        """Return the sum over j of the power spectra of masses[j, *lattice]."""
        power, step = np.zeros(self.balls.shape), max(1, 2**19 // prod(self.shape))
        for j in range(0, len(masses), step):
            parts = self.slabs.transform(masses[j : j + step], self.shape)
            power += np.einsum("j...,j...->...", parts.real, parts.real)
            power += np.einsum("j...,j...->...", parts.imag, parts.imag)
        return power

    def pairs_within(self, power: Array, r: Array, comm: Comm | None = None) -> Array:
        """Return C(r) = ∫∫ u(x) u(y) 1[|x − y| < r] dx dy, given the power spectrum of u.

        That is the sum of the `power` of all ranks of `comm`, by default those of the slabs.
        """
        last = np.array(self.slabs.modes(self.shape)[-1])
        copies = np.where((last == 0) | (2 * last == self.shape[-1]), 1, 2)  # a real FFT has half
        weights = power * (copies / prod(self.shape)) * self._factor
        return self.balls.overlap(weights, r, comm or self.slabs.comm)


class Convolution:
    """Kᵢ∗u and Φᵢ∗u on a lattice, for kernels that are zero beyond breaks[-1].

    `kernels` maps r[n] to φ[n] or to φ[n, kernel], and is smooth between the `breaks`, which start
    at 0. Along periodic axes every image within reach acts. With `slabs`, masses and fields are
    on this rank's part in place of the lattice, and all but building one is collective.
    """

    def __init__(
        self, lattice: Lattice, kernels: Kernel, breaks: Array, slabs: Slabs | None = None
    ) -> None:
        self.lattice, self._kernels, self._breaks = lattice, kernels, breaks
        self._spectrum = RadialSpectrum(lattice, breaks[-1], slabs)
        self._slabs = self._spectrum.slabs
        self.window = tuple(map(len, self._slabs.window))
        self._radii, self._heights = self._spectrum.weighted(kernels, breaks)
        self.size = self._heights.shape[1]
        # No two points are further apart along an axis than its extent, whatever the reach.
        self._shape = tuple(
            min(wide, lattice.padded(lattice.shape[a] * lattice.spacing[a])[a])
            for a, wide in enumerate(self._spectrum.shape)
        )

    def forces(self, masses: Array, out: Array | None = None) -> Array:
        """Return Kᵢ∗u, as [j, kernel, dim, *lattice], for masses[j, *lattice].

        `out` is a contiguous array of that size, to put it in.
        """
        fields = self._apply(masses, self._force_multipliers, 1j, out)
        return fields.reshape(len(masses), self.size, self.lattice.dim, *self.window)

    def potentials(self, masses: Array) -> Array:
        """Return Φᵢ∗u, as [j, kernel, *lattice]. Each Φᵢ vanishes at the reach."""
        return self._apply(masses, self._potential_multipliers)

    def values(self, masses: Array) -> Array:
        """Return φᵢ(|·|)∗u, as [j, kernel, *lattice]."""
        return self._apply(masses, self._value_multipliers)

    def divergences(self, masses: Array) -> Array:
        """Return ∇·(Kᵢ∗u) − spikes[i] u, as [j, kernel, *lattice]."""
        return self._apply(masses, self._divergence_multipliers)

    @cached_property
    def spikes(self) -> Array:
        """The weights of the δ in ∇·Kᵢ, which a lattice would blur at a wall: 2φᵢ(0) on a line."""
        return 2.0 * (self.lattice.dim == 1) * np.ravel(self._kernels(1e-9 * self._breaks[1:2]))

    def _apply(
        self, masses: Array, multipliers: Array, phase: complex = 1, out: Array | None = None
    ) -> Array:
        shape = (len(masses), len(multipliers), *self.window)
        fields = np.empty(shape) if out is None else out.reshape(shape)
        # Transforms that fit in the cache together. More of them make for fewer messages.
        ranks = self._slabs.comm.size
        batch = max(1, (2**16 if ranks == 1 else 2**18 * ranks) // prod(self._shape))
        rows = max(1, batch // len(multipliers))
        for j in range(0, len(masses), rows):
            spectra = self._slabs.transform(masses[j : j + rows], self._shape)[:, None]
            spectra *= phase
            for i in range(0, len(multipliers), batch):
                part = fields[j : j + rows, i : i + batch]
                self._slabs.restore(spectra, multipliers[i : i + batch], self._shape, part)
        return fields

    @cached_property
    def _potentials(self) -> Array:
        return self._spectrum.tabulate(self._radii, -self._heights)

    @cached_property
    def _value_multipliers(self) -> Array:
        """φ(|x|) itself is a sum of thin shells."""
        spectrum, r, half = self._spectrum, self._radii, 1e-4 * self._spectrum.balls.panel
        heights = np.vstack([self._heights, -self._heights]) / (2 * half)
        shells = spectrum.tabulate(np.r_[r + half, r - half], heights)
        return self._cropped(spectrum.multipliers(shells))

    @cached_property
    def _divergence_multipliers(self) -> Array:
        potentials = self._spectrum.multipliers(self._potentials)
        return self._cropped(map(self._spectrum.laplacian, potentials, self.spikes))

    @cached_property
    def _force_multipliers(self) -> Array:
        """Return K̂/i, which is real, as [kernel × dim, *modes]."""
        # The highest mode of an even FFT has no sign, so it has no derivative.
        slopes = [
            np.where(np.isclose(np.abs(k) * h, np.pi, rtol=1e-12, atol=0), 0, k)
            for k, h in zip(self._spectrum.k, self.lattice.spacing, strict=True)
        ]
        potentials = self._spectrum.multipliers(self._potentials)
        exact = (k * potential for potential in potentials for k in slopes)
        return self._cropped(exact, len(slopes), 1j)

    @cached_property
    def _potential_multipliers(self) -> Array:
        return self._cropped(self._spectrum.multipliers(self._potentials))

    def _cropped(self, exact: Iterable[Array], each: int = 1, phase: complex = 1) -> Array:
        """Return the multipliers at the smaller padding. Times `phase`, they are real kernels'."""
        cropped = np.empty((self.size * each, *map(len, self._slabs.modes(self._shape))))
        for out, multiplier in zip(cropped, exact, strict=True):
            if self._shape == self._spectrum.shape:
                out[:] = multiplier
            else:
                narrow = self._slabs.crop(phase * multiplier, self._spectrum.shape, self._shape)
                out[:] = narrow.real if phase == 1 else narrow.imag
        return cropped
