"""The fields Kᵢ∗u at a density's points, which every direct loss is made of."""

from math import prod

import numpy as np

from ..convolution.lattice import Convolution
from ..convolution.sampling import Sampling
from ..core.types import Array


def acting(sampling: Sampling, breaks: Array) -> Array:
    """Return a kernel's breaks, cut at the greatest distance over which it can act."""
    return (
        breaks if any(sampling.lattice.periodic) else np.unique(breaks.clip(0, sampling.diameter))
    )


def drifts(
    sampling: Sampling, convolution: Convolution, masses: Array, points: int | None = None
) -> Array:
    """Return Kᵢ∗u, as [j, kernel, dim, point], for masses[j, *lattice].

    `points` counts those in the convolution's window, if they are not all of the sampling's.
    """
    lattice, points = sampling.lattice, sampling.weights.size if points is None else points
    fields = np.empty((len(masses), convolution.size, lattice.dim, points))
    step = max(1, 2**15 // (convolution.size * prod(lattice.shape)))
    for j in range(0, len(masses), step):
        forces = convolution.forces(masses[j : j + step])
        forces = forces.reshape(prod(forces.shape[:3]), *convolution.window)
        fields[j : j + step] = sampling.gather(forces).reshape(fields[j : j + step].shape)
    return fields
