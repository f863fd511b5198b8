"""The fields Kᵢ∗u at a density's points, which every direct loss is made of."""

from math import prod

import numpy as np

from ..convolution.grid import GridSampling
from ..convolution.lattice import Convolution
from ..convolution.sampling import Sampling
from ..core.types import Array, Kernel


def acting(sampling: Sampling, breaks: Array) -> Array:
    """Return a kernel's breaks, cut at the greatest distance over which it can act."""
    return (
        breaks if any(sampling.lattice.periodic) else np.unique(breaks.clip(0, sampling.diameter))
    )


def convolving(sampling: Sampling, kernels: Kernel, breaks: Array) -> Convolution:
    """Return the convolution that takes what the sampling spreads, and gives what it gathers."""
    return Convolution(sampling.lattice, kernels, acting(sampling, breaks), sampling.slabs)


def drifts(
    sampling: Sampling, convolution: Convolution, masses: Array, room: Array | None = None
) -> Array:
    """Return Kᵢ∗u, as [j, kernel, dim, point], for the masses of u. Collective.

    It is put at the start of `room`, if that is given.
    """
    lattice = convolution.lattice
    shape = len(masses), convolution.size, lattice.dim, sampling.weights.size
    fields = np.empty(shape) if room is None else room[: prod(shape)].reshape(shape)
    if isinstance(sampling, GridSampling) and lattice is sampling.lattice:  # no need to gather
        convolution.forces(masses, fields)
        return fields
    step = max(1, 2**15 // (convolution.size * prod(lattice.shape)))
    for j in range(0, len(masses), step):
        forces = convolution.forces(masses[j : j + step])
        forces = forces.reshape(prod(forces.shape[:3]), *convolution.window)
        fields[j : j + step] = sampling.gather(forces).reshape(fields[j : j + step].shape)
    return fields
