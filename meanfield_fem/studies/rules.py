"""The probabilistic loss on a line by low-order rules, and random draws for Monte Carlo."""

import numpy as np
from scipy import fft
from scipy.integrate import cumulative_trapezoid
from scipy.signal import fftconvolve

from ..core.bases import BSplines
from ..core.types import Array


def summed(
    u: Array, dx: float, dt: float, nu: float, basis: BSplines, order: int
) -> tuple[Array, Array]:
    """Return A and b from u[time, x], which is 0 at the walls, with kernels sampled on its grid.

    Order 1 has left Riemann sums and forward differences; order 2, trapezoids and central ones.
    """
    weights = np.full(len(u), dx / (len(u) - 1))
    if order == 1:
        weights[-1] = 0
        rates, slopes = np.diff(u, axis=0, append=0) / dt, np.diff(u, axis=1, append=0) / dx
    else:
        weights[[0, -1]] /= 2
        rates, slopes = np.gradient(u, dt, axis=0), np.gradient(u, dx, axis=1)
    points = u.shape[1]
    lags = min(int(basis.reach / dx), points - 1)
    offsets = dx * np.arange(-lags, lags + 1)
    integrals, change = basis.antiderivative()
    forces = dx * np.sign(offsets) * basis(np.abs(offsets)).T
    potentials = dx * (integrals(np.abs(offsets)) @ change).T
    gained = weights @ fftconvolve(rates, u[:, ::-1], axes=1)
    A = np.zeros((basis.size, basis.size))
    b = -potentials @ gained[points - 1 - lags : points + lags]
    length = fft.next_fast_len(points + lags, real=True)
    transforms = fft.rfft(forces, length)
    for snapshot, slope, weight in zip(u, slopes, weights, strict=True):
        fields = fft.irfft(transforms * fft.rfft(snapshot, length), length)[:, lags : lags + points]
        A += weight * (fields * snapshot) @ fields.T
        b -= weight * nu * fields @ slope
    return A, b


def drawn(u: Array, x: Array, count: int, rng: np.random.Generator) -> Array:
    """Return independent draws [time, count] from each of the densities u[time, x]."""
    masses = cumulative_trapezoid(u.clip(0), x, initial=0)
    return np.array([np.interp(mass[-1] * rng.random(count), mass, x) for mass in masses])
