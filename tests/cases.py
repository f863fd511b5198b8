"""Cases with a known kernel, an independent solver for them, and the measure of error.

Nothing here uses the package, so it can serve as the truth for tests and benchmarks.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import integrate, signal

DATA = Path(os.environ.get("MEANFIELD_FEM_DATA", Path(__file__).parents[2] / "shared" / "data"))


@dataclass(frozen=True)
class Case:
    kernel: Callable
    nu: float
    gaussians: list  # (centre, standard deviation)

    def initial(self, x):
        """The mean of the Gaussians at x[dim or more, ...]."""
        total = 0
        for centre, width in self.gaussians:
            centre = np.atleast_1d(centre)
            square = sum((x[a] - c) ** 2 for a, c in enumerate(centre))
            total += np.exp(-square / (2 * width**2)) / (2 * np.pi * width**2) ** (centre.size / 2)
        return total / len(self.gaussians)


def _repulsion(r):
    outside = np.maximum(r, 0.05)
    return (outside - outside**-1.5) * r / outside


CASES = {
    "cubic": Case(lambda r: 3 * r**2, 1.0, [(-1, 0.5), (1, 0.5)]),
    "opinion": Case(
        lambda r: np.select([r <= 3, r <= 4], [-r, 2 * r]), 0.1, [(-2, 1), (-4, 0.5), (2, 1)]
    ),
    "repulsion": Case(_repulsion, 0.01, [(2, 0.5), (-3, 1)]),
    "morse": Case(
        lambda r: 2 * r * np.exp(-(r**2) / 8) - 4 * r * np.exp(-(r**2)),
        0.2,
        [(2, 0.6), (-1.5, 0.8), (0, 0.4)],
    ),
    "ring2d": Case(
        lambda r: 3 * r * np.exp(-(r**2) / 3) - 6 * r * np.exp(-2 * r**2),
        0.1,
        [((-1.2, 0.3), 0.5), ((1, 0.8), 0.6), ((0.3, -1.1), 0.45)],
    ),
}


def solve_on_line(case, x, times, refine=3):
    """Return u[time, x] by Fourier collocation with a sampled kernel, for u that decays."""
    fine, h = np.linspace(x[0], x[-1], refine * (len(x) - 1) + 1, retstep=True)
    offsets = h * np.arange(1 - fine.size, fine.size)
    force = h * np.sign(offsets) * case.kernel(np.abs(offsets))
    # The trapezoidal rule's leading error at a jump of K at 0, by Euler–Maclaurin.
    jump = case.kernel(np.array([1e-12]))[0] * h / 12
    force[fine.size - 2 : fine.size + 1] += [-jump, 0, jump]
    k = 2j * np.pi * np.fft.rfftfreq(fine.size, h)

    def rate(_, u):
        flux = u * signal.fftconvolve(force, u, "valid")
        return np.fft.irfft(k * np.fft.rfft(flux) + case.nu * k**2 * np.fft.rfft(u), fine.size)

    span = times[0], times[-1]
    solution = integrate.solve_ivp(
        rate, span, case.initial([fine]), t_eval=times, rtol=1e-9, atol=1e-12
    )
    return solution.y.T[:, ::refine]


def distances(u, axes):
    """Return distances and their probabilities under ρ, by autocorrelation of u[time, ...]."""
    space = tuple(range(1, u.ndim))
    pairs = signal.fftconvolve(u, np.flip(u, space), axes=space).mean(axis=0).clip(0)
    offsets = [(x[1] - x[0]) * np.arange(1 - len(x), len(x)) for x in axes]
    if len(axes) == 1:
        r = (np.arange(10 * (len(axes[0]) - 1)) + 0.5) * (axes[0][1] - axes[0][0]) / 10
        pairs = np.interp(r, offsets[0], pairs)
    else:
        r = np.sqrt(sum(z**2 for z in np.meshgrid(*offsets, indexing="ij")))
    return r.ravel(), pairs.ravel() / pairs.sum()


def relative_error(estimate, truth, r, weights):
    """The relative error in L²(ρ), given distances and their probabilities."""
    return np.sqrt(weights @ (estimate(r) - truth(r)) ** 2 / (weights @ truth(r) ** 2))
