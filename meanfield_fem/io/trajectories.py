"""Trajectories in the package's own HDF5 container."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ..core.trajectories import FIELDS, Trajectories
from ..parallel import Comm, on_root
from .archive import creating, restore, store
from .files import PathLike
from .stored import CHUNK, StoredArray

TRAJECTORIES = "set of trajectories"
_FACTS = ("times", "masses", "box", "nu")


def write_trajectories(path: PathLike, paths: Trajectories, comm: Comm) -> None:
    """Store trajectories, a few frames at a time. Collective."""

    def fill(file: h5py.File) -> None:
        for name in _FACTS:
            store(file, name, getattr(paths, name))
        labels, indices = paths.kinds
        store(file, "labels", labels)
        store(file, "species", None if paths.species is None else indices)
        runs, frames, count, dim = shape = paths.positions.shape
        step = int(np.clip(CHUNK // (count * dim), 1, frames))
        batch = int(np.clip(CHUNK // (step * count * dim), 1, runs))
        chunks = batch, step, min(count, CHUNK), dim
        for name in FIELDS:
            if getattr(paths, name) is not None:
                dataset = file.create_dataset(name, shape, "f8", chunks=chunks, fletcher32=True)
                for run in range(0, runs, batch):
                    for frame in range(0, frames, step):
                        part = slice(run, run + batch), slice(frame, frame + step)
                        dataset[part] = paths.frames(name, *part)

    with creating(path, TRAJECTORIES, comm) as file:
        on_root(comm, lambda: fill(file))


def read_trajectories(file: h5py.File, path: Path) -> Trajectories:
    """Return the trajectories in an open file, where their frames stay."""
    fields: dict[str, Any] = {
        name: StoredArray(file[name], path) for name in FIELDS if name in file
    }
    facts = {name: restore(file[name]) for name in _FACTS}
    if (indices := restore(file["species"])) is not None:
        facts["species"] = np.array(restore(file["labels"]))[indices]
    return Trajectories(**fields | facts)
