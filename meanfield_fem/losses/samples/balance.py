"""The probabilistic loss of unlabelled clouds, as a balance of pair energies.

For a test kernel ψ = Ψ′ whose mean force is G, and with F that of φ, Itô's formula gives

    d/dt ½ 𝔼Ψ(Z) = −𝔼 G·F + ν 𝔼ΔΨ(Z) + noise,

which needs no identities, no mesh and no derivative of the data.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.interpolate import CubicSpline
from scipy.spatial.distance import pdist

from ... import parallel
from ...convolution.slabs import along
from ...core.bases import Basis, BSplines
from ...core.errors import InputError
from ...core.exploration import Exploration
from ...core.samples import Samples
from ...core.types import Array, Kernel, Progress
from .moments import Probes, averages, dealing_error, dealt, scatter, summing

# Of ρ, at the tests' knots. Further out, a test would rest on too few points to know its noise.
LEVELS = (0.02, 0.07, 0.16, 0.28, 0.42, 0.56, 0.7, 0.82, 0.92, 1)
REFINED = 3  # intervals of φ's splines in each of the tests'
PRECISION = 1e-3  # of sums over binned distances


class Clouds:
    """One experiment, whose snapshots are shared among the ranks. All calls are collective."""

    def __init__(self, samples: Samples, comm: parallel.Comm, progress: Progress) -> None:
        self.samples, self._comm, self._progress = samples, comm, progress
        with parallel.together(comm):
            self._groups = {
                k: dealt(samples.positions[k], samples.independent, k)
                for k in parallel.share(samples.times.size, comm)
            }

    def each[T](self, stage: str, work: Callable[[Array], T]) -> list[T]:
        """Return the result of `work` on the groups of every snapshot."""
        mine: list[T] = []
        with parallel.together(self._comm):
            for groups in self._groups.values():
                mine.append(work(groups))
                self._progress(stage, len(mine) / len(self._groups))
        return parallel.joined(mine, self._comm)

    def distances(self) -> Array:
        """Return a sample of the distances between pairs, from all snapshots."""
        most = max(16, int(np.sqrt(1e6 / self.samples.times.size)))
        r = np.concatenate(self.each("surveying", lambda groups: pdist(groups[0, :most])))
        return r[r > 0]


def default_splines(experiments: Sequence[Clouds]) -> tuple[BSplines, Array]:
    """Return splines for φ, and within them smoother tests that vanish at 0 and at the reach.

    The tests' knots follow ρ, so that each sees many pairs even where ρ is a thin shell.
    """
    r = np.concatenate([clouds.distances() for clouds in experiments])
    if not r.size:
        raise InputError("No snapshot holds two points apart, so nothing interacts.")
    r.sort()  # which is faster than selecting so many quantiles
    quantiles = np.interp(np.multiply(LEVELS, r.size - 1), np.arange(r.size, dtype=float), r)
    knots = np.r_[0, quantiles, 1.3 * r[-1]]
    knots = knots[np.r_[True, np.diff(knots) > 1e-6 * knots[1:]]]
    places = np.arange(REFINED * (knots.size - 1) + 1) / REFINED
    splines = BSplines.on(np.interp(places, np.arange(knots.size), knots))
    points, projection = splines.projection
    tests = projection @ BSplines.on(knots)(points)
    # Alone, the last would rest on a handful of pairs.
    tests[:, -3] += tests[:, -2]
    return splines, tests[:, 1:-2]


def windows(times: Array, most: int) -> Array:
    """Return overlapping hats [window, interval] that sum to 1."""
    intervals = times.size - 1
    peaks = np.linspace(0, intervals - 1, count := min(most, intervals))
    return np.array([np.interp(np.arange(intervals), peaks, row) for row in np.eye(count)])


def _rules(times: Array) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Return the integrals [interval, time] of the broken line and of the cubic spline.

    A value's influence on a spline halves at least from knot to knot, so values that lie far
    enough apart share one spline here.
    """
    steps, width = np.diff(times)[:, None], min(times.size, 96)
    combs = np.eye(width)[np.arange(times.size) % width]
    cubic = np.diff(CubicSpline(times, combs).antiderivative()(times), axis=0)
    trapezoid = steps * (combs[1:] + combs[:-1]) / 2
    # Between very uneven times, a cubic magnifies the noise.
    cubic = np.where(np.abs(cubic).sum(axis=1, keepdims=True) < 2 * steps, cubic, trapezoid)
    first = np.clip(np.arange(len(steps)) - width // 2, 0, times.size - width)[:, None]
    places = (first + (np.arange(width) - first) % width).ravel(), width * np.arange(times.size)
    line, spline = (sparse.csr_array((w.ravel(), *places), copy=True) for w in (trapezoid, cubic))
    line.eliminate_zeros()
    return line, spline


class Balance:
    """J c − ν D = y + noise, with a row for each window of time and each test. Collective."""

    def __init__(self, clouds: Clouds, basis: Basis, probes: Probes, hats: Array) -> None:
        self.clouds, self.basis, self.probes, self._hats = clouds, basis, probes, hats
        samples, (splines, change) = clouds.samples, basis.as_splines()
        self._population = np.inf if samples.independent else float(samples.sizes.max())
        # Clouds of different sizes cannot all be the whole system.
        self.drawn = bool(samples.independent or np.ptp(samples.sizes))
        sums = clouds.each("assembling", summing(splines, probes))
        stacked = averages(sums, splines, probes, self._population)
        self._moments = m = stacked._replace(work=stacked.work @ change)

        self._trapezoid, cubic = _rules(samples.times)
        self._rule, self._change = hats @ cubic, -np.diff(hats, prepend=0, append=0)
        self.J = np.tensordot(self._rule, m.work, 1).reshape(-1, basis.size)
        self.D, self.y = (self._rule @ m.laplacian).ravel(), -(self._change @ m.energy).ravel()

        self._dealing: list[Any] = []
        if not self.drawn:
            none = np.zeros_like(m.power[0])
            self._dealing = clouds.each(
                "weighing", lambda g: dealing_error(g, probes) if len(g) > 1 else none
            )

    @property
    def exploration(self) -> Exploration:
        """ρ, within the tests' reach."""
        counts = self._trapezoid.sum(axis=0) @ self._moments.counts
        if not (seen := np.flatnonzero(counts)).size:
            raise InputError(f"No pair comes within the reach of {self.basis.reach:g}. Raise it.")
        edges = self.probes.edges[seen[0] : seen[-1] + 2]
        masses, widths = np.pad(counts[seen[0] : seen[-1] + 1], 1), np.pad(np.diff(edges), 1)
        return Exploration(edges, (masses[1:] + masses[:-1]) / (widths[1:] + widths[:-1]))

    def covariance(self, c: Array, nu: float, jitter: float | None = None) -> Array:
        """Return the covariance of the noise, if the truth is near the coefficients c and ν.

        A `jitter` stands for ν in the martingale alone.
        """
        m, hats = self._moments, self._hats
        rates = m.work @ c - nu * m.laplacian
        # The gap between two rules in time bounds the error of the better.
        gap = ((self._rule - hats @ self._trapezoid) @ rates).ravel()
        sizes = np.abs(self._rule) @ (np.abs(m.work @ c) + nu * np.abs(m.laplacian))
        total = np.outer(gap, gap) + np.diag(PRECISION**2 * (sizes.ravel() ** 2 + self.y**2))
        if not self.clouds.samples.independent:
            martingale = along([self._trapezoid], m.power[None])[0] / self._population
            total += 2 * (jitter or nu) * _spread(hats, martingale)
        if not self.drawn:
            return total + _spread(self._change, np.array(self._dealing)) + self._flicker(rates)
        kernel: Kernel = lambda r: self.basis(r) @ c  # noqa: E731
        joint = np.array(
            self.clouds.each("weighing", lambda g: scatter(g, self.probes, kernel, nu))
        )
        count, weights = rates.shape[1], np.stack([self._change, self._rule])
        joint = joint.reshape(-1, 2, count, 2, count)
        drawing = np.einsum("pvk,qwk,kpaqb->vawb", weights, weights, joint, optimize=True)
        return total + drawing.reshape(total.shape)

    def _flicker(self, rates: Array) -> Array | float:
        """Return the covariance due to what the rates do unseen, between the snapshots.

        It is taken as white noise, of the size by which each rate misses its neighbours' line.
        """
        steps = np.diff(self.clouds.samples.times)[:, None]
        if len(steps) < 2:
            return 0.0
        late = steps[:-1] / (steps[:-1] + steps[1:])
        misses = rates[1:-1] - (1 - late) * rates[:-2] - late * rates[2:]
        misses /= np.sqrt(1 + late**2 + (1 - late) ** 2)
        own = np.einsum("ka,kb->kab", misses, misses)
        pooled = own.mean(axis=0)
        # Few snapshots leave directions in which no miss happens to be seen.
        pooled += np.diag(np.diag(pooled)) * min(1, (len(pooled) / len(own)) ** 2 / 4)
        return _spread(self._rule, (np.pad(own, [(1, 1), (0, 0), (0, 0)], "edge") + pooled) / 2)


def _spread(weights: Array, covariances: Array) -> Array:
    """Return the covariance of Σₖ weights[window, k] noiseₖ, for independent vectors of noise."""
    blocks = np.einsum("vk,wk,kab->vawb", weights, weights, covariances, optimize=True)
    return blocks.reshape(len(weights) * covariances.shape[1], -1)
