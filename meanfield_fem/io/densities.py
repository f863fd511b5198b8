"""Densities in the package's own HDF5 container."""

from pathlib import Path
from typing import TYPE_CHECKING

import h5py
import numpy as np

from ..core.grid import GridDensity
from ..parallel import Comm, on_root
from .archive import creating, restore, store
from .files import PathLike
from .stored import CHUNK, StoredArray

if TYPE_CHECKING:
    from ..fem.density import MeshDensity

GRID, MESH = "grid density", "mesh density"
_FACTS = ("times", "nu", "periodic", "masked", "quantum")


def write_grid(path: PathLike, density: GridDensity, comm: Comm) -> None:
    """Store a grid density, a few snapshots at a time. Collective."""

    def fill(file: h5py.File) -> None:
        store(file, "axes", density.axes)
        for name in _FACTS:
            store(file, name, getattr(density, name))
        count, *points = density.u.shape
        step = int(np.clip(CHUNK // np.prod(points), 1, count))
        u = file.create_dataset("u", density.u.shape, "f8", chunks=(step, *points), fletcher32=True)
        for start in range(0, count, step):
            u[start : start + step] = density.snapshots(start, min(start + step, count))

    with creating(path, GRID, comm) as file:
        on_root(comm, lambda: fill(file))


def write_mesh(path: PathLike, density: "MeshDensity", comm: Comm) -> None:
    """Store a mesh density with its mesh. Collective."""
    from ..fem.storage import write_density

    with creating(path, MESH, comm) as file:
        write_density(file, density)


def read_grid(file: h5py.File, path: Path) -> GridDensity:
    """Return the grid density in an open file, where its snapshots stay."""
    facts = {name: restore(file[name]) for name in ("axes", *_FACTS)}
    return GridDensity(StoredArray(file["u"], path), **facts)
