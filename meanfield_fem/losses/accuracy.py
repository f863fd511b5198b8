"""How far the integrals of a loss on clean data can be trusted.

There the noise in b is error of discretisation. It is smooth, so a fit absorbs it and leaves a
small residual: it has to be judged from the data, apart from the fit.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg

from .. import parallel
from ..core.bases import BSplines
from ..core.equations import NormalEquations
from ..core.quadrature import sample_weights
from ..core.types import Array
from .snapshots import Chunk, Series

SMOOTH = 1e-6  # the relative error left when space and time are well resolved
WALLED = 3e-4  # the same with mass on a wall, where the density jumps to zero
DOUBT = 10.0  # how much larger the errors are at the two ends of the range of distances


class Accuracy:
    """Gathers the mean of u over time by two rules, chunk by chunk."""

    def __init__(self, series: Series) -> None:
        self._series = series
        # The second rule takes every other snapshot.
        times = series.times
        kept = np.r_[0 : max(times.size - 2, 1) : 2, times.size - 1]
        rough = np.zeros(times.size)
        rough[kept] = sample_weights(times[kept]) / series.duration if times.size > 2 else [1, 0]
        self._rules = np.array([series.weights, series.weights - rough])
        self._means = np.zeros((2, series.sampling.size))

    def add(self, chunk: Chunk) -> None:
        self._means += self._rules[:, chunk.indices.start : chunk.indices.stop] @ chunk.snapshots

    def attach(self, equations: NormalEquations) -> NormalEquations:
        """Return the equations with their precision, and the shape of their errors. Collective."""
        series = self._series
        means = parallel.total(self._means, series.across)
        size, change = np.sqrt(series.integral(series.sampling.values(means) ** 2))
        wall = self._wall(means[:1])
        # Integrands with derivatives in them vary faster than u does.
        precision = SMOOTH + WALLED * wall + 10 * change / size

        unknown, A = equations.unknowns[0], equations.A
        r, projection = unknown.basis.projection
        step, extra = series.sampling.resolution, (0, len(equations.scalars))
        doubt, resolution = DOUBT * (1 + 2 * wall), step * (1 + 3 * wall)
        # The farthest pairs are the rarest and the fastest to change.
        far = doubt * np.exp(-(((unknown.exploration.support[1] - r) / (2 * step)) ** 2))
        far = np.pad(projection @ (far[:, None] * unknown.basis(r)), extra)
        covariance = A + far.T @ A @ far
        # Errors at a wall act like a kernel that is too short for the data to resolve.
        for width in step * np.array([0.5, 1, 2]):
            short = np.pad(projection @ (r * np.exp(-((r / width) ** 2))), extra)
            if (energy := short @ A @ short) > 0:
                covariance += (doubt * wall) ** 2 / energy * np.outer(A @ short, A @ short)
        # Nor do the integrals hold there for test functions that vary from point to point.
        tests, count = None, int(unknown.basis.reach / resolution) + 4
        if wall > 0.01 and count < unknown.basis.size:
            smooth = projection @ BSplines(unknown.basis.reach, count)(r)
            tests = linalg.block_diag(smooth, np.eye(len(equations.scalars)))
        return replace(
            equations,
            unknowns=(replace(unknown, resolution=resolution),),
            covariance=covariance / equations.weight,
            precision=float(precision),
            tests=tests,
        )

    def _wall(self, mean: Array) -> float:
        """Return how much mass lies at the walls, from 0 to 1.

        By the divergence theorem, ∫ ∇·(x u) dx / (dim ∫ u dx) is u on the walls over u inside.
        """
        series, sampling = self._series, self._series.sampling
        walled = ~np.array(sampling.lattice.periodic)
        if not walled.any():
            return 0.0
        u, x = sampling.values(mean)[0], sampling.points.T
        x = x - series.integral(x)[:, None] / series.integral(np.ones_like(u))
        flux = series.integral((x * sampling.gradients(mean)[0] + u)[walled].mean(axis=0))
        return float(np.clip(10 * flux / series.integral(np.abs(u)), 0, 1))
