"""Samples in the package's own HDF5 container."""

from pathlib import Path

import h5py
import numpy as np

from ..core.limits import require_memory
from ..core.samples import Samples
from ..parallel import Comm, on_root
from .archive import creating, restore, store
from .files import PathLike

SAMPLES = "set of samples"
_FACTS = ("times", "independent", "nu")


def write_samples(path: PathLike, samples: Samples, comm: Comm) -> None:
    """Store the clouds end to end, with their sizes. Collective."""

    def fill(file: h5py.File) -> None:
        for name in _FACTS:
            store(file, name, getattr(samples, name))
        store(file, "sizes", samples.sizes)
        store(file, "points", np.concatenate(samples.positions))

    with creating(path, SAMPLES, comm) as file:
        on_root(comm, lambda: fill(file))


def read_samples(file: h5py.File, path: Path) -> Samples:
    """Return the samples in an open file."""
    require_memory(2 * file["points"].nbytes, "Holding these samples", "Store fewer of them.")
    clouds = np.split(restore(file["points"]), np.cumsum(restore(file["sizes"]))[:-1])
    return Samples(clouds, **{name: restore(file[name]) for name in _FACTS})
