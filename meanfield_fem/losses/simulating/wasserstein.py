"""The Wasserstein distance of snapshots from a simulation of them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ... import parallel
from ...core.errors import InputError
from ...core.types import Array
from .misfit import Likelihood, variances
from .observations import Observations
from .outline import linear_shares
from .pieces import Pieces
from .shares import edges
from .transport import Quantiles, Sinkhorn

CELLS = (48, 20)  # along each axis of Sinkhorn's lattice, by dimension
LINE = 2**14  # the most cells on a line with ends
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

    The ranks sum their samples into a bounded number of cells, and take turns with the snapshots'
    transports between those. All calls are collective.
    """

    def __init__(self, observations: Observations, simulated: Array) -> None:
        if observations.dim > 2:
            raise InputError('method="wasserstein" takes 1D and 2D data. Use method="likelihood".')
        layout, self._comm = observations.layout, observations.comm
        window, volumes = _window(observations, simulated), observations.share.volumes()
        bins, transport = _cells(observations, window.any(axis=0))
        self._bins = sparse.vstack([bins, np.ones((1, volumes.size))], "csc")  # then the total
        self._columns: dict[tuple[int, int], sparse.csc_array] = {}  # those of the tangents' pieces
        self._weights = window * volumes
        self._times = np.flatnonzero(layout.sum(window, 1)).tolist()
        noise = np.sqrt(observations.noise.background)
        levels = np.maximum(4 * noise, BACKGROUND * layout.max(np.abs(observations.smooth), 1))
        self._levels = levels.clip(1e-6 * observations.rms)
        self._volumes = parallel.total(bins @ volumes, self._comm)
        self._observed, self._simulated = map(self._binned, (observations.values, simulated))
        with parallel.together(self._comm):
            self._transports = {
                k: transport(self._masses(k, sums)[0]) for k, sums in self._observed.items()
            }
            self._models = {
                k: self._transports[k].model(self._masses(k, sums)[0])
                for k, sums in self._simulated.items()
            }

        u = np.maximum(simulated, observations.smooth / 2)
        errors = self._weights * np.sqrt(variances(observations, u) / observations.counts.clip(1))
        draws, scales, excess = layout.draws(PROBES), np.ones(len(simulated)), []
        for k in self._times:
            changes = self._sum(k, self._bins @ (errors[k, :, None] * draws))
            if k in self._models:
                moved, residual = self._jacobian(k, changes), self._models[k][1]
                gram = moved.T @ moved
                trace = gram.diagonal().mean()
                scales[k] = np.mean(gram[np.triu_indices(PROBES, 1)] ** 2) / trace
                excess.append(residual @ residual / trace)
        inflation = Likelihood(observations, simulated).inflation
        self.inflation = max(inflation, layout.mean(np.array(excess)))
        self._scales = self.inflation * scales / FINER
        self._mass_variances = self.inflation * layout.sum(errors**2, 1)

    def __call__(self, simulated: Array) -> float:
        binned = self._binned(simulated)
        with parallel.together(self._comm):
            mine = sum(
                self._transports[k](self._masses(k, sums)[0]) / self._scales[k]
                + (self._observed[k][-1] - sums[-1]) ** 2 / self._mass_variances[k]
                for k, sums in binned.items()
            )
        return float(parallel.total(float(mine), self._comm))

    def squares(self, k: int, tangents: Pieces) -> Array:
        changes = np.zeros((self._bins.shape[0], tangents.width))
        for points, rows in tangents.mine:
            if (key := (points[0], points.size)) not in self._columns:
                self._columns[key] = self._bins[:, points]
            changes += self._columns[key] @ (self._weights[k, points, None] * rows)
        changes = self._sum(k, changes * tangents.units)
        if k not in self._models:
            return np.zeros((tangents.width + 1,) * 2)
        moves = np.column_stack([self._jacobian(k, changes), self._models[k][1]])
        mass = np.r_[changes[-1], self._observed[k][-1] - self._simulated[k][-1]]
        return moves.T @ moves / self._scales[k] + np.outer(mass, mass) / self._mass_variances[k]

    def _sum(self, k: int, mine: Array) -> Any:
        """Return the sum over the ranks to the one that has snapshot k, and None to the others."""
        root = k % self._comm.size
        summed = np.empty(mine.shape) if root == self._comm.rank else None
        self._comm.Reduce(np.ascontiguousarray(mine), summed, root=root)
        return summed

    def _binned(self, u: Array) -> dict[int, Array]:
        """Return the masses of u[time, point] in the cells and in all, for this rank's times."""
        sums = ((k, self._sum(k, self._bins @ (self._weights[k] * u[k]))) for k in self._times)
        return {k: masses for k, masses in sums if masses is not None}

    def _masses(self, k: int, sums: Array) -> tuple[Array, Array]:
        """Return each cell's share of the mass, and 1/total in the cells that were not clipped."""
        background = self._levels[k] * self._volumes
        raised = sums[:-1] + background
        masses = np.maximum(raised, background / 10)
        return masses / masses.sum(), (masses == raised) / masses.sum()

    def _jacobian(self, k: int, changes: Array) -> Array:
        shares, slopes = self._masses(k, self._simulated[k])
        changes = slopes[:, None] * changes[:-1]
        return self._models[k][0](changes - np.outer(shares, changes.sum(axis=0)))


def _window(observations: Observations, simulated: Array) -> NDArray[np.bool_]:
    """Return which samples [time, point] lie at or near observed or simulated mass."""
    sizes = np.abs(simulated)
    present = sizes >= 1e-3 * observations.layout.max(sizes, 1)[:, None]
    return (observations.near_mass | present) & (observations.counts > 0)


def _cells(
    observations: Observations, used: NDArray[np.bool_]
) -> tuple[sparse.csc_array, Callable[[Array], Transport]]:
    """Return the shares [cell, point] of the samples, and the transport between those cells."""
    layout, points = observations.layout, observations.points
    wraps = np.array(observations.periodic)
    if observations.dim == 1 and not wraps.any():
        count = min(layout.size, LINE)
        bins = linear_shares(1.0 * (layout.places * count // layout.size)[:, None], (count,))
        sums = parallel.total(bins @ np.column_stack([points, np.ones(len(points))]), layout.comm)
        return bins, partial(Quantiles, edges(sums[:, 0] / sums[:, 1]))
    low, high = np.where(wraps, observations.box, layout.corners(used))
    extent = high - low
    width = max(extent.max() / (CELLS[observations.dim - 1] - 1), observations.spacing.max())
    spans = np.rint(extent / width).clip(1).astype(int)
    widths, shape = np.maximum(extent, width) / spans, spans + ~wraps
    at = (points - low) / widths
    covered = np.all(wraps | ((at > -1e-9) & (at < spans + 1e-9)), axis=1)
    bins = linear_shares(at, tuple(shape)) @ sparse.diags_array(1.0 * covered)
    kept = np.flatnonzero(layout.sum(bins, 1) > 1e-3)
    centres = np.column_stack(np.unravel_index(kept, shape)) * widths
    apart = np.abs(centres[:, None] - centres)
    squares = np.sum(np.where(wraps, np.minimum(apart, extent - apart), apart) ** 2, axis=2)
    return bins[kept], partial(Sinkhorn, squares, 2 * width**2)
