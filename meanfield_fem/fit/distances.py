"""The distances within observed clouds, beside those in a simulation of the learned model."""

from dataclasses import replace

import numpy as np
from scipy.spatial.distance import pdist

from ..core.quadrature import spread
from ..core.samples import Samples
from ..core.types import Array, Kernel
from ..parallel import Comm
from ..particles.simulation import simulate
from ..report.comparisons import Snapshots

MOST_POINTS, MOST_TIMES, BINS, STEPS = 500, 21, 40, 100


def compare(kernel: Kernel, nu: float, samples: Samples, comm: Comm) -> Snapshots:
    """Move some points of the first cloud, and return the densities of their distances."""
    rng, frames = np.random.default_rng(0), spread(samples.times.size, MOST_TIMES)
    times = samples.times[frames]
    clouds = [rng.permutation(samples.positions[k])[:MOST_POINTS] for k in frames]
    paths = simulate(kernel, clouds[0], times, nu, step=np.ptp(times) / STEPS, comm=comm)
    observed = [pdist(cloud) for cloud in clouds]
    edges = np.linspace(0, max(np.quantile(r, 0.999) for r in observed), BINS + 1)

    def density(r: Array) -> Array:
        return np.histogram(r, edges)[0] / (r.size * edges[1])

    modelled = [pdist(cloud) for cloud in paths.positions[0]]
    centres = (edges[:-1, None] + edges[1:, None]) / 2
    sides = (np.array(list(map(density, side))) for side in (observed, modelled))
    caption = (
        f"Distances between pairs, in the data and in a simulation of the learned model from "
        f"{len(clouds[0])} points of the first cloud. Sampling alone leaves some difference."
    )
    return replace(
        Snapshots.of(centres, times, *sides), caption=caption, labels=("distance r", "ρ")
    )
