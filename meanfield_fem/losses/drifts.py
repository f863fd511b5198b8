"""The fields Kᵢ∗u at a density's points, which every direct loss is made of."""

import numpy as np

from ..convolution.lattice import Convolution
from ..convolution.sampling import Sampling
from ..core.types import Array


def acting(sampling: Sampling, breaks: Array) -> Array:
    """Return a kernel's breaks, cut at the greatest distance over which it can act."""
    return (
        breaks if any(sampling.lattice.periodic) else np.unique(breaks.clip(0, sampling.diameter))
    )


def drifts(sampling: Sampling, convolution: Convolution, masses: Array) -> Array:
    """Return Kᵢ∗u, as [j, kernel, dim, point], for masses[j, *lattice]."""
    lattice = sampling.lattice
    fields = np.empty((len(masses), convolution.size, lattice.dim, sampling.weights.size))
    step = max(1, 2**15 // (convolution.size * masses[0].size))
    for j in range(0, len(masses), step):
        forces = convolution.forces(masses[j : j + step]).reshape(-1, *lattice.shape)
        fields[j : j + step] = sampling.gather(forces).reshape(fields[j : j + step].shape)
    return fields
