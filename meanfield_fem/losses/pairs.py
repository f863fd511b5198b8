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
        self.spectrum = RadialSpectrum(series.sampling.lattice, self._extent)
        self._power = np.zeros(self.spectrum.balls.shape)

    def add(self, chunk: Chunk, team: parallel.Comm = parallel.SELF) -> None:
        """Add a chunk, or this rank's share of one that a whole `team` holds."""
        mixing = np.linalg.qr(np.sqrt(chunk.weights)[:, None] * chunk.amplitudes, "r")
        if mine := parallel.share(len(mixing), team):
            self._power += self.power(mixing[mine] @ chunk.modes)

    def power(self, snapshots: Array) -> Array:
        """Return the sum of the snapshots' power spectra."""
        return self.spectrum.power(self._series.sampling.spread(snapshots))

    def exploration(self) -> Exploration:
        """Return ρ. Collective."""
        sampling = self._series.sampling
        power = parallel.total(self._power, self._series.across)
        extent = self._extent if any(sampling.lattice.periodic) else sampling.diameter
        cells = max(1024, round(4 * extent / min(sampling.lattice.spacing)))
        r, step = np.linspace(0, extent, cells + 1, retstep=True)
        shells = np.maximum(np.add.outer([-step / 20, step / 20], r), 0)
        within = self.spectrum.pairs_within(power, shells.ravel(), self._series.comm)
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
