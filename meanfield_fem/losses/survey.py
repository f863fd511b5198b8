"""What a few snapshots tell of them all: their noise, their width, and where their mass lies."""

from functools import reduce
from itertools import product

import numpy as np
from scipy import sparse

from .. import parallel
from ..convolution.grid import GridSampling
from ..convolution.reading import read
from ..convolution.slabs import Slabs, along
from ..core.errors import InputError
from ..core.quadrature import interpolation, spread
from ..core.types import Array
from .snapshots import Chunk, Series

SNAPSHOTS = 16
RUN = 4  # consecutive snapshots, whose difference cancels what is smooth in time


class Survey:
    """Snapshots spread evenly over the series, and what follows from them. Collective.

    The noise ε is taken to be independent from sample to sample, so that ∫ f ε dx has the variance
    ∫ f² `power` dx. `support` is true on the lattice's rows where u ever stands out from it.
    """

    def __init__(self, series: Series) -> None:
        sampling, count = series.sampling, series.times.size
        self._sampling = sampling
        picks = spread(count, SNAPSHOTS)
        self.snapshots = series.pick(picks)
        if isinstance(sampling, GridSampling):
            with parallel.together(series.across):
                variance, self.power = _grid_noise(series, sampling, picks)
        else:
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
        self.support = _support(masses, self.mass_deviation, sampling.slabs)
        peaks = np.abs(self.u).max(axis=0)
        self.inside = sampling.gather(sampling.slabs.to_window(1.0 * self.support[None]))[0] > 0.5
        """The same at the points, less those where u is negligible."""
        self.inside &= peaks >= 1e-6 * parallel.greatest(peaks.max(initial=0), sampling.comm)
        self.width = _width(masses, sampling.lattice.spacing, sampling.slabs)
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

    def noise(self, count: int) -> Array:
        """Return draws [count, *rows] of the noise in those masses, the same on any ranks."""
        slabs, random = self._sampling.slabs, np.random.default_rng(0)
        draws = np.empty((count, *self.support.shape))
        for draw, rank in product(draws, range(slabs.comm.size)):
            rows = len(parallel.part(slabs.shape[0], rank, slabs.comm.size))
            slab = random.standard_normal((rows, *slabs.shape[1:]))
            if rank == slabs.comm.rank:
                draw[:] = self.mass_deviation * self.support * slab
        return draws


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
    comm, mine = sampling.comm, parallel.share(density.axes[0].size, sampling.comm)
    rows, differences = slice(mine.start, mine.stop), [_differences(x, 7) for x in density.axes]
    widths = list(map(np.gradient, density.axes))
    cells = reduce(np.multiply.outer, widths[1:], widths[0][rows])
    rough = np.empty((starts.size, *cells.shape))
    with parallel.together(comm):
        for row, k in zip(rough, starts, strict=True):
            t = series.times[k : k + run]
            weights = 1 / ((t[:, None] - t) / np.ptp(t) + np.eye(run)).prod(axis=1)
            weights /= np.linalg.norm(weights)
            row[:] = np.tensordot(weights, read(density, k, k + run, rows), 1)
    variance = (along(differences, rough, comm) ** 2).mean(axis=0)
    carry = [interpolation(x, even, 2) for x, even in zip(density.axes, sampling.axes, strict=True)]
    power = along(carry, (variance * cells)[None], comm).ravel()
    return float(parallel.total(variance.sum(), comm) / np.prod(density.u.shape[1:])), power.clip(0)


def _mesh_noise(snapshots: Array, comm: parallel.Comm) -> float:
    """Return the variance that the floor of the snapshots' singular values shows."""
    size = parallel.total(snapshots.shape[1], comm)
    squares = np.linalg.eigvalsh(parallel.total(snapshots @ snapshots.T, comm))
    return max(float(squares[len(squares) // 3 - (len(squares) == 3)]) / size, 0.0)


def _support(masses: Array, deviation: float, slabs: Slabs) -> np.ndarray:
    """Return where local means are five standard errors from zero, and a margin around that."""
    radius = (4, 2, 1)[masses.ndim - 2]
    boxes = [
        sparse.diags_array([1.0] * (2 * k + 1), offsets=range(-k, k + 1), shape=(n, n))
        for n, k in ((n, min(radius, n - 1)) for n in slabs.shape)
    ]
    error = deviation * (2 * radius + 1) ** ((masses.ndim - 1) / 2)
    sums = along(boxes, masses, slabs.comm)
    seen = (sums.max(axis=0) > 5 * error) | (sums.mean(axis=0) > 4 * error / np.sqrt(len(sums)))
    seen = along(boxes, 1.0 * seen[None], slabs.comm)[0] > 0
    return seen if parallel.total(seen.sum(), slabs.comm) else ~seen


def _width(masses: Array, spacing: tuple[float, ...], slabs: Slabs) -> float:
    """Compare the autocorrelations at one and two steps, neither of which white noise enters."""
    curvature = 0.0
    for axis, (n, h) in enumerate(zip(slabs.shape, spacing, strict=True)):
        shift = [*[None] * axis, sparse.eye_array(n, format="csr")[np.arange(-1, n - 1)]]
        once = along(shift, masses, slabs.comm)
        near = parallel.total(np.vdot(masses, once), slabs.comm)
        far = parallel.total(np.vdot(masses, along(shift, once, slabs.comm)), slabs.comm)
        curvature += np.log(near / far) / h**2 if near > far > 0 else 0.0
    return float(np.sqrt(0.75 * len(spacing) / max(curvature, 1e-300)))
