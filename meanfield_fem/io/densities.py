"""Densities in the package's own HDF5 container."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np

from ..core.errors import InputError
from ..core.grid import GridDensity
from ..core.types import Array
from ..parallel import Comm, on_root, together
from .archive import DESCRIPTION, creating, open_archive, restore, store
from .files import PathLike, parsing
from .variables import Hints

if TYPE_CHECKING:
    from ..fem.density import MeshDensity

GRID, MESH = "grid density", "mesh density"
_FACTS = ("times", "nu", "periodic", "masked", "quantum")
_CHUNK = 2**17  # samples that are stored, checksummed and copied together


@dataclass(frozen=True)
class StoredSnapshots:
    """u[time, ...] left in its file, and read when it is sliced."""

    dataset: h5py.Dataset
    path: Path

    @property
    def shape(self) -> tuple[int, ...]:
        return self.dataset.shape

    def __getitem__(self, index: Any) -> Array:
        with parsing(self.path, DESCRIPTION):
            return self.dataset[index]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)


def write_grid(path: PathLike, density: GridDensity, comm: Comm) -> None:
    """Store a grid density, a few snapshots at a time. Collective."""

    def fill(file: h5py.File) -> None:
        store(file, "axes", density.axes)
        for name in _FACTS:
            store(file, name, getattr(density, name))
        count, *points = density.u.shape
        step = int(np.clip(_CHUNK // np.prod(points), 1, count))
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


def read_hdf5(path: Path, hints: Hints, comm: Comm) -> "GridDensity | MeshDensity":
    """Read a stored density, whatever number of ranks wrote it. Collective."""
    with ExitStack() as stack:
        with together(comm), parsing(path, DESCRIPTION):
            file = stack.enter_context(open_archive(path, [GRID, MESH]))
            if hints != Hints():
                raise InputError("describes itself. Leave out --name, --order and --periodic.")
            if on_grid := file.attrs["kind"] == GRID:
                facts = {name: restore(file[name]) for name in ("axes", *_FACTS)}
                density = GridDensity(StoredSnapshots(file["u"], path), **facts)
        if on_grid:
            stack.pop_all()  # the file closes with the last reference to its snapshots
            return density
        from ..fem.storage import read_density

        with parsing(path, DESCRIPTION):
            return read_density(file, comm)
