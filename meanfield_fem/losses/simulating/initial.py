"""The unknown initial state, u₀ = envelope × exp(f), with a Gaussian-process prior on f.

The envelope is the first snapshot, blurred and with its empty parts cleared. So u₀ is positive,
noise far from the mass does not become mass, and f is smooth enough for a small basis.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, ndimage
from scipy.spatial.distance import cdist

from ... import parallel
from ...core.types import Array
from .layout import Layout
from .misfit import variances
from .observations import Observations
from .outline import BLUR
from .pieces import portions

MOST = (120, 320, 400)  # basis functions, by dimension
# Steps of Richardson and Lucy on the envelope. Off the line the basis cannot undo all the blur,
# and φ would take on ripples to make up for it.
SHARPENINGS = (0, 3, 3)
AMPLITUDES = np.geomspace(1e-3, 3, 22)
SETTLED = 1e-2  # in χ²: a step of the first snapshot's fit that is its last
CANDIDATES = 2**16, 4000  # the points that every rank sees, and those that may be centres


@dataclass(frozen=True, eq=False)
class InitialState:
    """f = Σⱼ zⱼ fⱼ, where the fⱼ mix Gaussians at the `centres`, and z is standard normal."""

    observations: Observations
    envelope: Array
    """Its logarithm, on the lattice of the observations."""
    length: float
    centres: Array
    mixing: Array
    start: Array
    """The z that suits the first snapshot alone."""

    def density(self, points: Array, z: Array) -> Array:
        """Return u₀ at points[n, dim]."""
        where = self.observations.outline.coordinates(points)
        logs = ndimage.map_coordinates(self._spline, where, mode="nearest", prefilter=False)
        for start in range(0, len(points), 2**12):
            part = slice(start, start + 2**12)
            logs[part] += self._bumps(points[part]) @ (self.mixing @ z)
        return np.exp(np.minimum(logs, self.envelope.max() + 10))

    def derivatives(self, points: Array, z: Array) -> Array:
        """Return ∂u₀/∂zⱼ as [j, n]."""
        return (self._bumps(points) @ self.mixing).T * self.density(points, z)

    def _bumps(self, points: Array) -> Array:
        return _correlation(self.observations, points, self.centres, self.length)

    @cached_property
    def _spline(self) -> Array:
        return ndimage.spline_filter(self.envelope, mode="nearest")

    @classmethod
    def of(cls, observations: Observations) -> "InitialState":
        """Choose the prior's length and amplitude by the evidence of the first snapshot.

        Collective.
        """
        layout, blur = observations.layout, observations.outline.blur
        visible, peak = observations.sight.first[None], observations.sight.first_peak
        # What noise the envelope keeps, f cannot take out, so it is blurred by its own width.
        soft = blur(visible, BLUR)[0]
        slopes = np.sum(np.square(np.gradient(soft))) / observations.dim
        size = np.sqrt(np.sum(soft**2) / (2 * slopes + 1e-300))
        width = float(np.clip(size, BLUR, max(BLUR, min(soft.shape) / 8)))
        soft = sharp = blur(visible, width) + 1e-9 * peak + 1e-300
        for _ in range(SHARPENINGS[observations.dim - 1]):
            again = blur(blur(sharp, width), BLUR)
            sharp = sharp * blur(soft / again, width)
        envelope = np.log(sharp[0])
        none = np.zeros((0, observations.dim)), np.zeros((0, 0)), np.zeros(0)
        best = cls(observations, envelope, 1.0, *none)
        base = np.log(best.density(observations.points, best.start))
        weights = np.sqrt(observations.counts[0] / variances(observations, observations.smooth[0]))
        seen = np.exp(base) * weights > 0.01
        few, count = layout.thinned(CANDIDATES[0], seen), layout.sum(seen)
        pool = layout.gather(np.vstack([layout.points.T, np.exp(base) * weights]), few).T
        pool = pool[np.random.default_rng(0).permutation(len(pool))[: CANDIDATES[1]]]
        points, base = layout.points[seen], base[seen] + np.log(weights[seen])
        samples = weights[seen] * observations.values[0, seen]
        length = 2.0 * float(np.ptp(layout.corners(seen), axis=0).max() if count else 0)
        record, misses = -np.inf, 0
        while length > 1.2 * observations.spacing.min() and misses < 3:
            squares = pool[:, -1] ** 2 * count / len(pool)
            centres, mixing = _basis(observations, pool[:, :-1], squares, length)
            features = [
                (some, _correlation(observations, points[some], centres, length) @ mixing)
                for some in portions(len(points), len(centres))
            ]
            evidence, amplitude, z = _fit(layout, features, len(centres), base, samples)
            del features  # before the next ones are made
            # The evidence has plateaus at lengths too long to shape anything. They are cheap.
            misses += evidence <= record and 6 * len(centres) > MOST[observations.dim - 1]
            if evidence > record:
                record, misses = evidence, 0
                best = cls(
                    observations, envelope, length, centres, amplitude * mixing, z / amplitude
                )
            # In 3D the basis is full at lengths that are still too long to shape the core.
            if len(centres) == MOST[observations.dim - 1] and (misses or observations.dim < 3):
                break
            length /= 1.5
        return best


def _rolled(observations: Observations, points: Array, length: float) -> Array:
    """Return the points in units of `length`, with each periodic axis rolled into a circle."""
    wraps = list(observations.periodic)
    radii = np.ptp(observations.box, axis=0)[wraps] / (2 * np.pi)
    angles, flat = points[:, wraps] / radii, points[:, np.logical_not(wraps)]
    return np.hstack([flat, radii * np.cos(angles), radii * np.sin(angles)]) / length


def _gaussian(a: Array, b: Array) -> Array:
    exponents = cdist(a, b, "sqeuclidean")
    exponents *= -0.5
    return np.exp(np.maximum(exponents, -100, out=exponents), out=exponents)


def _correlation(observations: Observations, a: Array, b: Array, length: float) -> Array:
    """Return the Gaussian correlations [a, b]."""
    return _gaussian(_rolled(observations, a, length), _rolled(observations, b, length))


def _basis(
    observations: Observations, points: Array, squares: Array, length: float
) -> tuple[Array, Array]:
    """Return centres and mixing, by Cholesky steps at the points where f is best seen.

    `squares` weigh the points. It stops once what is left of f would be lost in the noise.
    """
    most, x = min(MOST[observations.dim - 1], len(points)), _rolled(observations, points, length)
    factor, left, chosen = np.zeros((most, len(points))), np.ones(len(points)), []
    for k in range(most):
        pivot = int(np.argmax(left * squares))
        if k and (left @ squares < 0.5 or left[pivot] < 1e-10):
            break
        column = _gaussian(x[[pivot]], x)[0]
        factor[k] = (column - factor[:k, pivot] @ factor[:k]) / np.sqrt(left[pivot])
        left = (left - factor[k] ** 2).clip(0)
        chosen.append(pivot)
    triangle = np.triu(factor[: len(chosen), chosen])
    return points[chosen], linalg.solve_triangular(triangle, np.eye(len(chosen)))


def _fit(
    layout: Layout, features: Sequence[tuple[slice, Array]], size: int, base: Array, samples: Array
) -> tuple[float, float, Array]:
    """Fit samples ≈ exp(base + features z) + unit noise. Return evidence, amplitude and z.

    This rank's features [point, size] come in pieces. Collective.
    """
    z, f, change = np.zeros(size), np.zeros_like(base), np.empty_like(base)
    for _ in range(8):
        model, sums = np.exp(base + f), np.zeros((size + 1, size))
        target = samples - model + model * f
        for some, rows in features:
            J = model[some, None] * rows
            sums[:-1] += J.T @ J
            sums[-1] += target[some] @ J
        sums = parallel.total(sums, layout.comm)
        sizes, directions = linalg.eigh(sums[:-1], driver="evd")
        data = sums[-1] @ directions
        precisions = sizes.clip(0) + AMPLITUDES[:, None] ** -2
        volumes = np.log(precisions * AMPLITUDES[:, None] ** 2).sum(axis=1)
        k = np.argmax((data**2 / precisions).sum(axis=1) - volumes)
        step = directions @ (data / precisions[k]) - z
        for some, rows in features:
            change[some] = rows @ step
        growth = max(1, layout.max(change + np.minimum(np.log(model + 1e-300), 0)))
        z, f = z + step / growth, f + change / growth
        if precisions[k] @ (step @ directions) ** 2 < SETTLED:
            break
    misfit = layout.sum((samples - np.exp(base + f)) ** 2) + z @ z / AMPLITUDES[k] ** 2
    return float(-(misfit + volumes[k]) / 2), float(AMPLITUDES[k]), z
