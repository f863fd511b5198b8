"""Clouds counted under Gaussian bumps, and the likelihood of those counts.

Fresh draws give counts with Poisson's covariance. The same particles keep their sampling noise, so
each cloud is predicted from the last, and only what they diffuse in between is noise.
"""

from itertools import combinations_with_replacement, pairwise
from math import prod

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist

from ... import parallel
from ...core.samples import Samples
from ...core.types import Array
from ..simulating.cosines import Cosines, analyse

# The most bumps, by whether each costs a tangent, as for independent samples, and by dimension.
MOST_BUMPS = {True: (96, 300, 250), False: (96, 500, 500)}
MOST_CELLS = (512, 80**2, 26**3)
STRAYS = 1e-3  # the share of a cloud on each side for which the box need not make room
WIDTH = 1.3  # of a bump, in cells. Bumps lie two cells apart.
MARGIN = 3  # cells
FAINT = 0.3  # points, under which a bump is left out
PRECISION = 1e-3  # of a simulated count, or of its change
SLIP = 0.02  # cells by which the solver may misplace a point between snapshots


class Census:
    """The modes [time, *mode] of the clouds, and the bumps that count them. Collective."""

    def __init__(self, samples: Samples, comm: parallel.Comm) -> None:
        self.samples, self.times, self.counts = samples, samples.times, samples.sizes
        self.comm = comm
        self.dim, self.box = samples.dim, (box := _box(samples, comm))
        mine = parallel.share(self.times.size, comm)
        with parallel.together(comm):
            modes = [box.of_points(samples.positions[k]) for k in mine]
        self.values = np.array(parallel.joined(modes, comm))
        self.shape = tuple(n // 2 for n in box.shape)
        self.bumps = self._gaussians(WIDTH**2, 2)
        """Matrices [bump, cell], by axis."""
        self._counting = [g @ w.T for g, w in zip(self.bumps, box.values, strict=True)]

    def count(self, modes: np.ndarray) -> Array:
        """Return the mass [bump, j] under each bump, for modes[j, *mode]."""
        return analyse(np.moveaxis(modes, 0, -1), self._counting).reshape(len(modes), -1).T

    def density(self, modes: Array) -> Array:
        """Return a field that is not negative, and as smooth as the bumps."""
        return np.maximum(self.box.blurred(modes, 4), self.box.blurred(modes, 2) / 4)

    def seen(self, density: Array, k: int) -> np.ndarray:
        """Return the bumps under which that field puts the most of snapshot k's points."""
        # Those at the walls would count the strays.
        inner = analyse(density, self.bumps)[0][(slice(1, -1),) * self.dim]
        numbers = np.pad(inner, 1).ravel() * self.counts[k]
        fullest = np.argsort(-numbers)[: MOST_BUMPS[self.samples.independent][self.dim - 1]]
        return np.sort(fullest[numbers[fullest] > FAINT])

    def products(self, density: Array, seen: np.ndarray, shared: float, own: float) -> Array:
        """Return ∫ u 𝔼 gₐ(x + ξ + η) g_b(x + ξ + η′), for the `seen` bumps.

        ξ has the `shared` variance, and η and η′ their `own`, in cells. The product of two
        Gaussians is a narrower one midway between them.
        """
        places = np.array(np.unravel_index(seen, self.shape))
        each, dim = WIDTH**2 + own, self.box.dim
        midway = analyse(density, self._gaussians(each / 2 + shared, 1))[0]
        flat = np.ravel_multi_index(tuple(places), midway.shape)
        height = (WIDTH**2 / each) ** dim * (1 + 2 * shared / each) ** (-dim / 2)
        overlaps = np.exp(-np.minimum(cdist(places.T, places.T, "sqeuclidean") / each, 40))
        return height * overlaps * midway.ravel()[flat[:, None] + flat]

    def _gaussians(self, variance: float, stride: int) -> list[Array]:
        offsets = (np.arange(0.5, n - 1, stride)[:, None] - np.arange(n) for n in self.box.shape)
        return [np.exp(-np.minimum(x**2 / (2 * variance), 40)) for x in offsets]


class CountLikelihood:
    """Σ rᵀC⁻¹r over the snapshots, for the residuals r of the counts, with C from a simulation."""

    def __init__(self, census: Census, simulated: Array, nu: float) -> None:
        self._census, self._residuals = census, census.count(census.values - simulated).T
        self._weights: list[tuple[np.ndarray, Array]] = []
        self.freedom = 0.0
        """What the sum is expected to be, if nothing was fitted."""
        for k, size in enumerate(census.counts):
            u = np.maximum(
                census.density(simulated[k]), census.box.blurred(census.values[k], 2) / 4
            )
            seen = census.seen(u, k)
            if census.samples.independent:
                share, signal = 1.0, simulated[k]
                noise = census.products(u, seen, 0, 0) / size
            else:
                last = max(k - 1, 0)
                spread = 2 * nu * (census.times[k] - census.times[last]) / census.box.spacing**2
                spread += SLIP**2
                share, signal = min(1, spread / WIDTH**2), simulated[k] - census.values[last]
                noise = census.products(u, seen, spread, 0) - census.products(u, seen, 0, spread)
                noise /= size
            # Where points are few their noise is far from Gaussian, and must not be magnified.
            floor = 0.02 * share / size**2 + (PRECISION * census.count(signal[None])[seen, 0]) ** 2
            whiten = linalg.lapack.dtrtri(linalg.cholesky(noise + np.diag(floor), True), True)[0]
            self._weights.append((seen, whiten))
            if k or census.samples.independent:
                self.freedom += seen.size - np.sum(whiten**2 * floor)
        self.inflation = 1.0
        self.excess = self(simulated) / self.freedom
        """The ratio of the residuals' variance to the noise's."""
        self.inflation = max(self.excess, 1.0)

    def __call__(self, simulated: Array) -> float:
        residuals = self._census.count(self._census.values - simulated).T
        each = zip(self._weights, residuals, strict=True)
        return sum(np.sum((whiten @ r[seen]) ** 2) for (seen, whiten), r in each) / self.inflation

    def persistence(self) -> float:
        """Return the correlation of each snapshot's residuals with the next one's."""
        products, norms = 0.0, 1e-300
        for (seen, whiten), pair in zip(self._weights, pairwise(self._residuals), strict=False):
            now, then = np.array(pair)[:, seen] @ whiten.T
            products += now @ then
            norms += float(np.linalg.norm(now) * np.linalg.norm(then))
        return products / norms

    def in_outline(self) -> tuple[float, int]:
        """Return the `excess` in the clouds' centres and spreads alone, and its degrees of freedom.

        Among all the counts, the noise of the many fine modes would hide a smooth misfit.
        """
        misses = []
        for (seen, whiten), residual in zip(self._weights, self._residuals, strict=True):
            places = np.array(np.unravel_index(seen, self._census.shape), float)
            linear = [np.ones(seen.size), *(places - places.mean(axis=1, keepdims=True))]
            monomials = np.array([a * b for a, b in combinations_with_replacement(linear, 2)])
            frame = linalg.orth(linalg.solve_triangular(whiten, monomials.T, "T", lower=True))
            misses.append(whiten @ residual[seen] @ frame)
        squares = np.concatenate(misses[not self._census.samples.independent :]) ** 2
        return float(squares.mean()), squares.size

    def squares(self, k: int, tangents: Array) -> Array:
        seen, whiten = self._weights[k]
        system = whiten @ np.c_[tangents[seen], self._residuals[k, seen]] / np.sqrt(self.inflation)
        mine = system[self._census.comm.rank :: self._census.comm.size]
        return mine.T @ mine


def _box(samples: Samples, comm: parallel.Comm) -> Cosines:
    """Return a box around the points, as fine as their number and the cost allow. Collective."""
    with parallel.together(comm):
        clouds = (samples.positions[k] for k in parallel.share(samples.times.size, comm))
        mine = [np.quantile(x, [STRAYS, 1 - STRAYS, 0, 1], 0, method="nearest") for x in clouds]
    ends = np.array(parallel.joined(mine, comm))
    # The strays count only if they are all that lies apart.
    ends = ends[:, :2] if np.ptp(ends[:, :2], axis=(0, 1)).any() else ends[:, 2:]
    lower, upper = ends.min(axis=(0, 1)), ends.max(axis=(0, 1))
    return parallel.on_root(comm, lambda: _finest(samples, lower, upper))


def _finest(samples: Samples, lower: Array, upper: Array) -> Cosines:
    probed = [samples.positions[k].clip(lower, upper) for k in (0, samples.times.size // 2, -1)]
    most = min(0.6 * MOST_BUMPS[samples.independent][samples.dim - 1], samples.sizes.mean() / 3)

    def shape(spacing: float) -> tuple[int, ...]:
        return tuple(2 * int(n) for n in np.ceil((upper - lower) / (2 * spacing)) + MARGIN)

    def affordable(spacing: float) -> bool:
        if prod(shape(spacing)) > MOST_CELLS[samples.dim - 1]:
            return False
        for x in probed:
            squares = ((x - lower) / (2 * spacing)).astype(int)
            flat = np.ravel_multi_index(tuple(squares.T), shape(spacing))
            fullest = np.sort(np.bincount(flat))[::-1][: int(most)]
            if fullest.sum() < (1 - 10 * STRAYS) * flat.size:
                return False
        return True

    spacing = float(np.max(upper - lower)) / 8
    while affordable(spacing / 1.05):
        spacing /= 1.05
    return Cosines(
        (lower + upper - spacing * np.array(shape(spacing))) / 2, shape(spacing), spacing
    )
