"""What a few snapshots tell of them all: their noise, their width, and where their mass lies."""

from functools import reduce

import numpy as np
from scipy import sparse

from .. import parallel
from ..convolution.grid import GridSampling, along_axes
from ..core.errors import InputError
from ..core.quadrature import interpolation
from ..core.types import Array
from .snapshots import Chunk, Series

SNAPSHOTS = 16
RUN = 4  # consecutive snapshots, whose difference cancels what is smooth in time


class Survey:
    """Snapshots spread evenly over the series, and what follows from them. Collective.

    The noise ε is taken to be independent from sample to sample, so that ∫ f ε dx has the variance
    ∫ f² `power` dx. `support` is true on the lattice wherever u ever stands out from it.
    """

    def __init__(self, series: Series) -> None:
        sampling, count = series.sampling, series.times.size
        self._sampling = sampling
        picks = np.unique(np.linspace(0, count - 1, SNAPSHOTS).round().astype(int))
        with parallel.together(series.comm):
            self.snapshots = np.concatenate([sampling.snapshots(k, k + 1) for k in picks])
            if isinstance(sampling, GridSampling):
                variance, self.power = _grid_noise(series, sampling, picks)
        if not isinstance(sampling, GridSampling):
            variance = _mesh_noise(self.snapshots, sampling.comm)
            cell = sampling.resolution**sampling.lattice.dim
            self.power = np.full(sampling.weights.size, variance * cell)
        self._deviation = np.sqrt(variance)
        self._samples = parallel.total(self.snapshots.shape[1], sampling.comm)
        self.u = sampling.values(self.snapshots)
        check_sign(series, self.u[[0, -1]])
        volume = series.integral(np.ones_like(self.power))
        square = series.integral(self.u**2).mean() / volume
        self.noise_level = float(np.sqrt(variance / max(float(square), 1e-300)))
        masses = sampling.spread(self.snapshots)
        cell = float(np.prod(sampling.lattice.spacing))
        self.mass_deviation = float(np.sqrt(series.integral(self.power) / volume * cell))
        """The typical noise in the mass at a point of the lattice."""
        self.support = _support(masses, self.mass_deviation)
        peaks = np.abs(self.u).max(axis=0)
        self.inside = sampling.gather(self.support[None].astype(float))[0] > 0.5
        """The same at the points, less those where u is negligible."""
        self.inside &= peaks >= 1e-6 * max(sampling.comm.allgather(peaks.max(initial=0)))
        self.width = _width(masses, sampling.lattice.spacing)
        """The standard deviation of a Gaussian that is as sharp as u."""

    def denoised(self, chunk: Chunk) -> tuple[Array, Array]:
        """Return the chunk's amplitudes and modes, less those that noise alone would give."""
        count = len(chunk.indices)
        left, sizes, right = np.linalg.svd(chunk.amplitudes, full_matrices=False)
        edge = self._deviation * (np.sqrt(count) + np.sqrt(self._samples))
        rank = max(int(np.count_nonzero(sizes > edge)), 1)
        return left[:, :rank] * sizes[:rank], right[:rank] @ chunk.modes

    def masses(self, coefficients: Array) -> Array:
        """Spread u to the lattice, less the noise in empty space, which a long kernel amplifies."""
        return self._sampling.spread(coefficients) * self.support


def check_sign(series: Series, u: Array) -> Array:
    """Refuse u[first and last, point] if empty or clearly negative. Return ½∫|u| dx. Collective."""
    mass, half = series.integral(u), series.integral(np.abs(u)) / 2
    if (mass <= -half).any():
        raise InputError(
            f"The first and last snapshots have masses {mass[0]:g} and {mass[1]:g}, but a density "
            "has positive mass. Drop empty snapshots, and check the sign and the background of u."
        )
    return half


def _differences(x: Array, points: int) -> sparse.csr_array:
    """Return the divided differences around each x, scaled to keep the variance of white noise."""
    points = min(points, x.size)
    columns = (np.arange(x.size) - points // 2).clip(0, x.size - points)[:, None] + np.arange(
        points
    )
    stencils = x[columns] / np.ptp(x[columns], axis=1)[:, None]
    weights = 1 / (stencils[:, :, None] - stencils[:, None] + np.eye(points)).prod(axis=2)
    weights /= np.linalg.norm(weights, axis=1)[:, None]
    return sparse.csr_array((weights.ravel(), columns.ravel(), points * np.arange(x.size + 1)))


def _grid_noise(series: Series, sampling: GridSampling, picks: Array) -> tuple[float, Array]:
    """Return the mean variance, and the power, from high differences in space and time at once."""
    density, run = series.density, min(RUN, series.times.size)
    starts = np.unique((picks - run // 2).clip(0, series.times.size - run))
    rough = np.empty((starts.size, *map(len, density.axes)))
    for row, k in zip(rough, starts, strict=True):
        t = series.times[k : k + run]
        weights = 1 / ((t[:, None] - t) / np.ptp(t) + np.eye(run)).prod(axis=1)
        row[:] = np.tensordot(weights / np.linalg.norm(weights), density.snapshots(k, k + run), 1)
    variance = (along_axes([_differences(x, 7) for x in density.axes], rough) ** 2).mean(axis=0)
    cells = reduce(np.multiply.outer, map(np.gradient, density.axes))
    carry = [interpolation(x, even, 2) for x, even in zip(density.axes, sampling.axes, strict=True)]
    power = along_axes(carry, variance.reshape(1, *cells.shape) * cells)[0]
    return float(variance.mean()), power.clip(0)


def _mesh_noise(snapshots: Array, comm: parallel.Comm) -> float:
    """Return the variance that the floor of the snapshots' singular values shows."""
    size = parallel.total(snapshots.shape[1], comm)
    squares = np.linalg.eigvalsh(parallel.total(snapshots @ snapshots.T, comm))
    return max(float(squares[len(squares) // 3 - (len(squares) == 3)]) / size, 0.0)


def _support(masses: Array, deviation: float) -> np.ndarray:
    """Return where local means are five standard errors from zero, and a margin around that."""
    radius = (4, 2, 1)[masses.ndim - 2]
    boxes = [
        sparse.diags_array([1.0] * (2 * k + 1), offsets=range(-k, k + 1), shape=(n, n))
        for n, k in ((n, min(radius, n - 1)) for n in masses.shape[1:])
    ]
    error = deviation * (2 * radius + 1) ** ((masses.ndim - 1) / 2)
    sums = along_axes(boxes, masses)
    seen = (sums.max(axis=0) > 5 * error) | (sums.mean(axis=0) > 4 * error / np.sqrt(len(sums)))
    seen = along_axes(boxes, seen.reshape(1, *masses.shape[1:]).astype(float)) > 0
    return (seen if seen.any() else ~seen).reshape(masses.shape[1:])


def _width(masses: Array, spacing: tuple[float, ...]) -> float:
    """Compare the autocorrelations at one and two steps, neither of which white noise enters."""
    curvature = 0.0
    for axis, h in enumerate(spacing, start=1):
        near, far = (np.vdot(masses, np.roll(masses, k, axis)) for k in (1, 2))
        curvature += np.log(near / far) / h**2 if near > far > 0 else 0.0
    return float(np.sqrt(0.75 * len(spacing) / max(curvature, 1e-300)))
