"""The distances between pairs of points drawn from a density, from its power spectrum."""

import numpy as np

from .. import parallel
from ..convolution.lattice import RadialSpectrum
from ..core.errors import InputError
from ..core.exploration import Exploration
from ..core.types import Array
from .snapshots import Chunk, Series

TAIL = 1e-10  # ρ's support ends where it falls below this fraction of its peak, far above round-off


class Pairs:
    """Gathers the mean over time of |û|², chunk by chunk."""

    def __init__(self, series: Series, reach: float = 0.0) -> None:
        self._series = series
        self._extent = max(series.sampling.diameter, reach)
        self.spectrum = RadialSpectrum(series.sampling.lattice, self._extent, series.sampling.slabs)
        self._power = np.zeros(self.spectrum.balls.shape)
        # Ranks that all hold the same small lattice take turns with its transforms.
        whole = series.sampling.slabs.comm.size == 1
        self._alike = series.sampling.comm if whole else parallel.SELF

    def add(self, chunk: Chunk, masses: Array | None = None) -> None:
        """Add a chunk, whose modes' `masses` may be known already. Collective."""
        masses = self._series.sampling.spread(chunk.modes) if masses is None else masses
        mixing = np.linalg.qr(np.sqrt(chunk.weights)[:, None] * chunk.amplitudes, "r")
        mixing = mixing[parallel.share(len(mixing), self._alike)]
        self._power += self.spectrum.power(np.tensordot(mixing, masses, 1))

    def gained(self, ends: Array, r: Array) -> Array:
        """Return how many more pairs are within r in ends[1] than in ends[0]. Collective."""
        series, spectrum = self._series, self.spectrum
        first, last = (spectrum.power(masses[None]) for masses in series.sampling.spread(ends))
        copies = series.comm.size // spectrum.slabs.comm.size
        return spectrum.pairs_within(last - first, r, series.comm) / copies

    def exploration(self) -> Exploration:
        """Return ρ. Collective."""
        sampling = self._series.sampling
        extent = self._extent if any(sampling.lattice.periodic) else sampling.diameter
        cells = max(1024, round(4 * extent / min(sampling.lattice.spacing)))
        r, step = np.linspace(0, extent, cells + 1, retstep=True)
        shells = np.maximum(np.add.outer([-step / 20, step / 20], r), 0)
        within = self.spectrum.pairs_within(self._power, shells.ravel(), self._series.comm)
        within = within.reshape(shells.shape)
        density = (within[1] - within[0]) / (shells[1] - shells[0])
        if not density.max() > 0:
            raise InputError("The density is zero everywhere. Check that the right array was read.")
        # Negative values show how large the ringing from barely resolved data is.
        floor = np.clip(-10 * density.min() / density.max(), TAIL, 1e-4)
        end = np.flatnonzero(density > floor * density.max())[-1] + 2
        return Exploration(r[:end], density[:end].clip(0))


def exploration(series: Series) -> Exploration:
    """Return the law of the distance between two points of a snapshot, in the mean. Collective."""
    pairs = Pairs(series)
    with parallel.together(series.across):
        for chunk in series.chunks():
            pairs.add(chunk)
    return pairs.exploration()
