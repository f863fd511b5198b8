"""The Wasserstein distance of snapshots from a simulation of them."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, sparse
from scipy.spatial import Delaunay

from ...core.errors import InputError
from ...core.grid import GridDensity
from ...core.types import Array
from .misfit import Likelihood, variances
from .observations import Observations
from .pieces import Pieces
from .problem import shared_squares
from .transport import Quantiles, Sinkhorn

CELLS = (48, 20)  # along each axis of Sinkhorn's lattice, by dimension
BACKGROUND = 0.02  # the least that is added to both densities, relative to the snapshot's peak
PROBES = 32  # draws of noise that set the scale
FINER = 3  # empirical: the modes that determine φ are less noisy than the smoothest ones

type Transport = Quantiles | Sinkhorn


class Wasserstein:
    """Σ W₂²(observed, simulated)/scale + (difference in mass)²/variance, over the snapshots.

    Both densities are dropped where neither stands out, raised by an even background that keeps
    noisy samples positive without clipping them, and scaled to unit mass.

    Noise gives the transport a covariance C that a few smooth modes dominate. Each snapshot's scale
    is a fixed fraction of their variance, tr C²/tr C.
    """

    def __init__(self, observations: Observations, simulated: Array) -> None:
        if observations.dim > 2:
            raise InputError('method="wasserstein" takes 1D and 2D data. Use method="likelihood".')
        window, volumes = _window(observations, simulated), _volumes(observations)
        self._bins, transport = _cells(observations, window.max(axis=0))
        self._weights, self._simulated = window * volumes, simulated
        noise = np.sqrt(observations.noise.background)
        levels = np.maximum(4 * noise, BACKGROUND * np.abs(observations.smooth).max(axis=1))
        self._background = np.outer(levels.clip(1e-6 * observations.rms), self._bins @ volumes)
        self._observed = np.sum(self._weights * observations.values, axis=1)
        self._transports = {
            k: transport(self._masses(k, observations.values[k])[0])
            for k in np.flatnonzero(window.any(axis=1)).tolist()
        }
        self._models = {
            k: each.model(self._masses(k, simulated[k])[0]) for k, each in self._transports.items()
        }

        u = np.maximum(simulated, observations.smooth / 2)
        deviations = np.sqrt(variances(observations, u) / observations.counts.clip(1))
        draws = np.random.default_rng(0).standard_normal((volumes.size, PROBES))
        scales, excess = np.ones(len(simulated)), []
        for k, (_, residual) in self._models.items():
            moved = self._jacobian(k, deviations[k, :, None] * draws)
            gram = moved.T @ moved
            trace = gram.diagonal().mean()
            scales[k] = np.mean(gram[np.triu_indices(PROBES, 1)] ** 2) / trace
            excess.append(residual @ residual / trace)
        self.inflation = max(Likelihood(observations, simulated).inflation, float(np.mean(excess)))
        self._scales = self.inflation * scales / FINER
        self._mass_variances = self.inflation * np.sum((self._weights * deviations) ** 2, axis=1)

    def __call__(self, simulated: Array) -> float:
        return sum(
            transport(self._masses(k, simulated[k])[0]) / self._scales[k]
            + self._missing(k, simulated[k]) ** 2 / self._mass_variances[k]
            for k, transport in self._transports.items()
        )

    def squares(self, k: int, tangents: Pieces) -> Array:
        return shared_squares(*self.linearize(k, tangents.whole()), tangents.comm)

    def linearize(self, k: int, tangents: Array) -> tuple[Array, Array]:
        """Return J and r, given tangents[point, j]."""
        if k not in self._models:
            return tangents[:0], np.zeros(0)
        root, deviation = np.sqrt(self._scales[k]), np.sqrt(self._mass_variances[k])
        J = np.vstack([self._jacobian(k, tangents) / root, self._weights[k] @ tangents / deviation])
        return J, np.r_[self._models[k][1] / root, self._missing(k, self._simulated[k]) / deviation]

    def _missing(self, k: int, u: Array) -> float:
        return float(self._observed[k] - self._weights[k] @ u)

    def _masses(self, k: int, u: Array) -> tuple[Array, Array]:
        """Return each cell's share of the mass, and 1/total in the cells that were not clipped."""
        raised = self._bins @ (self._weights[k] * u) + self._background[k]
        masses = np.maximum(raised, self._background[k] / 10)
        return masses / masses.sum(), (masses == raised) / masses.sum()

    def _jacobian(self, k: int, tangents: Array) -> Array:
        shares, slopes = self._masses(k, self._simulated[k])
        changes = slopes[:, None] * (self._bins @ (self._weights[k, :, None] * tangents))
        return self._models[k][0](changes - np.outer(shares, changes.sum(axis=0)))


def _window(observations: Observations, simulated: Array) -> NDArray[np.bool_]:
    """Return which samples [time, point] lie at or near observed or simulated mass."""
    found = observations.significant > 1e-4 * observations.significant.max()
    near = ndimage.maximum_filter(found, (1, *[7] * observations.dim), mode="nearest")
    lattice = np.rint(observations.on_lattice(observations.points)).astype(int)
    present = np.abs(simulated) >= 1e-3 * np.abs(simulated).max(axis=1, keepdims=True)
    return (near[:, *lattice] | present) & (observations.counts > 0)


def _edges(x: Array) -> Array:
    """Return the edges of the cells about increasing points."""
    return np.r_[1.5 * x[0] - x[1] / 2, (x[1:] + x[:-1]) / 2, 1.5 * x[-1] - x[-2] / 2]


def _volumes(observations: Observations) -> Array:
    """Return the length or area that each sample stands for."""
    points, density = observations.points, observations.density
    if isinstance(density, GridDensity) or observations.dim == 1:
        axes = density.axes if observations.dim > 1 else points.T
        return reduce(np.multiply.outer, [np.diff(_edges(x)) for x in axes]).ravel()
    triangles = Delaunay(points).simplices
    sides = points[triangles] - points[np.roll(triangles, 1, axis=1)]
    gaps = np.linalg.norm(points - points[observations.neighbours], axis=1)
    # Long triangles span holes and bays of the mesh.
    inside = np.linalg.norm(sides, axis=2).max(axis=1) < 5 * gaps[triangles].max(axis=1)
    areas = inside * np.abs(np.linalg.det(sides[:, :2])) / 6
    return np.maximum(np.bincount(triangles.ravel(), areas.repeat(3), len(points)), gaps**2 / 8)


def _cells(
    observations: Observations, used: NDArray[np.bool_]
) -> tuple[sparse.csr_array, Callable[[Array], Transport]]:
    """Return the shares [cell, point] of the samples, and the transport between those cells."""
    points, wraps = observations.points, np.array(observations.periodic)
    if observations.dim == 1 and not wraps.any():
        return sparse.eye_array(len(points), format="csr"), partial(Quantiles, _edges(points[:, 0]))
    low = np.where(wraps, observations.box[0], points[used].min(axis=0))
    extent = np.where(wraps, observations.box[1], points[used].max(axis=0)) - low
    width = max(extent.max() / (CELLS[observations.dim - 1] - 1), observations.spacing.max())
    spans = np.rint(extent / width).clip(1).astype(int)
    widths, shape = np.maximum(extent, width) / spans, spans + ~wraps

    # Each sample is shared linearly between the nodes about it, which keeps its centre of mass.
    at, columns = (points - low) / widths, np.arange(len(points))
    covered = np.all(wraps | ((at > -1e-9) & (at < spans + 1e-9)), axis=1)
    bins = sparse.csr_array((int(shape.prod()), len(points)))
    for corner in np.ndindex(*[2] * observations.dim):
        nodes = np.floor(at).astype(int) + corner
        shares = covered * np.prod(1 - np.abs(at - nodes), axis=1)
        rows = np.ravel_multi_index(tuple(nodes.T), shape, mode="wrap")
        bins += sparse.csr_array((shares, (rows, columns)), bins.shape)
    kept = np.flatnonzero(bins.sum(axis=1) > 1e-3)
    centres = np.column_stack(np.unravel_index(kept, shape)) * widths
    apart = np.abs(centres[:, None] - centres)
    squares = np.sum(np.where(wraps, np.minimum(apart, extent - apart), apart) ** 2, axis=2)
    return bins[kept], partial(Sinkhorn, squares, 2 * width**2)
