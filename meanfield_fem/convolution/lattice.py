"""Convolution of point masses on a lattice with radial kernels, through exact transforms.

A kernel that is cut at its reach R has the potential Φ(x) = −∫₀ᴿ φ(r) 1[|x| < r] dr, a sum of
balls. So Φ̂ is a sum of balls' transforms, and K̂ = ik Φ̂: only φ is ever evaluated.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, reduce
from math import prod

import numpy as np
from scipy import fft

from ..core.quadrature import gauss
from ..core.types import Array, Kernel
from ..parallel import SELF, Comm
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

    With `slabs` it holds only this rank's modes, and serves only to make multipliers.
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

    def potentials(self, kernels: Kernel, breaks: Array) -> Array:
        """Return the multipliers [kernel, *modes] of the potentials that vanish at breaks[-1]."""
        r, weights = gauss(breaks, 8, longest=self.balls.panel)
        values = np.reshape(kernels(r), (r.size, -1))
        multipliers = self.balls.combine(r, -weights[:, None] * values)
        multipliers *= self._factor
        return multipliers

    def values(self, kernels: Kernel, breaks: Array) -> Array:
        """Return the multipliers [kernel, *modes] of φ(|x|) itself, a sum of thin shells."""
        r, weights = gauss(breaks, 8, longest=self.balls.panel)
        half = 1e-4 * self.balls.panel
        heights = weights[:, None] * np.reshape(kernels(r), (r.size, -1)) / (2 * half)
        shells = self.balls.combine(np.r_[r + half, r - half], np.vstack([heights, -heights]))
        return shells * self._factor

    def laplacian(self, potential: Array, spike: float) -> Array:
        """Return the multiplier of ΔΦ − spike δ, given that of Φ."""
        return -sum(k**2 for k in self.k) * potential - spike * self._factor

    def power(self, masses: Array) -> Array:
        """Return the sum over j of the power spectra of masses[j, *lattice]."""
        power = np.zeros(self.balls.shape)
        for block in np.array_split(masses, 1 + len(masses) * power.size // 2**18):
            spectrum = self.slabs.transform(block, self.shape)
            power += (spectrum.real**2 + spectrum.imag**2).sum(axis=0)
        return power

    def pairs_within(self, power: Array, r: Array, comm: Comm = SELF) -> Array:
        """Return C(r) = ∫∫ u(x) u(y) 1[|x − y| < r] dx dy, given the power spectrum of u.

        The ranks of `comm`, which all hold it whole, share the work.
        """
        copies = np.full(power.shape[-1], 2.0)  # a real FFT holds half of the modes
        copies[0] = 1
        copies[-1] -= self.shape[-1] % 2 == 0
        return self.balls.overlap(power * copies * self._factor / np.prod(self.shape), r, comm)


class Convolution:
    """Kᵢ∗u and Φᵢ∗u on a lattice, for kernels that are zero beyond breaks[-1].

    `kernels` maps r[n] to φ[n] or to φ[n, kernel], and is smooth between the `breaks`, which start
    at 0. Along periodic axes every image within reach acts. With `slabs`, masses and fields are
    on this rank's window in place of the lattice, and all but building one is collective.
    """

    def __init__(
        self, lattice: Lattice, kernels: Kernel, breaks: Array, slabs: Slabs | None = None
    ) -> None:
        self.lattice, self._kernels, self._breaks = lattice, kernels, breaks
        self._spectrum = RadialSpectrum(lattice, breaks[-1], slabs)
        self._slabs = self._spectrum.slabs
        self.window = tuple(map(len, self._slabs.window))
        self._exact = self._spectrum.potentials(kernels, breaks)
        self.size = len(self._exact)
        # No two points are further apart along an axis than its extent, whatever the reach.
        self._shape = tuple(
            min(wide, lattice.padded(lattice.shape[a] * lattice.spacing[a])[a])
            for a, wide in enumerate(self._spectrum.shape)
        )

    def forces(self, masses: Array) -> Array:
        """Return Kᵢ∗u, as [j, kernel, dim, *lattice], for masses[j, *lattice]."""
        spectra = 1j * self._slabs.transform(masses, self._shape)
        fields = self._apply(spectra, self._force_multipliers)
        return fields.reshape(len(masses), self.size, self.lattice.dim, *self.window)

    def potentials(self, masses: Array) -> Array:
        """Return Φᵢ∗u, as [j, kernel, *lattice]. Each Φᵢ vanishes at the reach."""
        return self._apply(self._slabs.transform(masses, self._shape), self._potential_multipliers)

    def values(self, masses: Array) -> Array:
        """Return φᵢ(|·|)∗u, as [j, kernel, *lattice]."""
        return self._apply(self._slabs.transform(masses, self._shape), self._value_multipliers)

    def divergences(self, masses: Array) -> Array:
        """Return ∇·(Kᵢ∗u) − spikes[i] u, as [j, kernel, *lattice]."""
        spectra = self._slabs.transform(masses, self._shape)
        return self._apply(spectra, self._divergence_multipliers)

    @cached_property
    def spikes(self) -> Array:
        """The weights of the δ in ∇·Kᵢ, which a lattice would blur at a wall: 2φᵢ(0) on a line."""
        return 2.0 * (self.lattice.dim == 1) * np.ravel(self._kernels(1e-9 * self._breaks[1:2]))

    @cached_property
    def _value_multipliers(self) -> Array:
        exact = self._spectrum.values(self._kernels, self._breaks)
        return self._cropped(exact)

    @cached_property
    def _divergence_multipliers(self) -> Array:
        exact = map(self._spectrum.laplacian, self._exact, self.spikes)
        return self._cropped(exact)

    def _apply(self, spectra: np.ndarray, multipliers: Array) -> Array:
        fields = np.empty((len(spectra), len(multipliers), *self.window))
        # Transforms that fit in the cache together. More of them make for fewer messages.
        ranks = self._slabs.comm.size
        batch = max(1, (2**16 if ranks == 1 else 2**19 * ranks) // prod(self._shape))
        rows = max(1, batch // len(multipliers))
        for j in range(0, len(spectra), rows):
            for i in range(0, len(multipliers), batch):
                product = spectra[j : j + rows, None] * multipliers[i : i + batch]
                fields[j : j + rows, i : i + batch] = self._slabs.restore(product, self._shape)
        return fields

    @cached_property
    def _force_multipliers(self) -> Array:
        """Return K̂/i, which is real, as [kernel × dim, *modes]."""
        # The highest mode of an even FFT has no sign, so it has no derivative.
        slopes = [
            np.where(np.isclose(np.abs(k) * h, np.pi, rtol=1e-12, atol=0), 0, k)
            for k, h in zip(self._spectrum.k, self.lattice.spacing, strict=True)
        ]
        exact = (k * potential for potential in self._exact for k in slopes)
        return self._cropped(exact, len(slopes), 1j)

    @cached_property
    def _potential_multipliers(self) -> Array:
        return self._cropped(self._exact)

    def _cropped(self, exact: Iterable[Array], each: int = 1, phase: complex = 1) -> Array:
        """Return the multipliers at the smaller padding. Times `phase`, they are real kernels'."""
        cropped = np.empty((self.size * each, *map(len, self._slabs.modes(self._shape))))
        for out, multiplier in zip(cropped, exact, strict=True):
            narrow = self._slabs.crop(phase * multiplier, self._spectrum.shape, self._shape)
            out[:] = narrow.real if phase == 1 else narrow.imag
        return cropped
