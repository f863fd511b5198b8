"""Densities in the package's own HDF5 container."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import h5py
import numpy as np

from ..core.errors import InputError
from ..core.grid import GridDensity
from ..core.trajectories import Trajectories
from ..parallel import Comm, on_root, together
from .archive import DESCRIPTION, creating, open_archive, restore, store
from .files import PathLike, parsing
from .hints import Hints
from .stored import CHUNK, StoredArray
from .trajectories import TRAJECTORIES, read_trajectories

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


def read_archive(
    path: Path, hints: Hints, comm: Comm
) -> "GridDensity | MeshDensity | Trajectories":
    """Read stored data, whatever number of ranks wrote them. Collective."""
    with ExitStack() as stack:
        with together(comm), parsing(path, DESCRIPTION):
            file = stack.enter_context(open_archive(path, [GRID, MESH, TRAJECTORIES]))
            if needless := [name for name in hints.given() if name != "nu"]:
                raise InputError(f"describes itself. Leave out: {', '.join(needless)}.")
            lazy: GridDensity | Trajectories | None = None
            if file.attrs["kind"] == TRAJECTORIES:
                lazy = read_trajectories(file, path)
            elif file.attrs["kind"] == GRID:
                facts = {name: restore(file[name]) for name in ("axes", *_FACTS)}
                lazy = GridDensity(StoredArray(file["u"], path), **facts)
        if lazy is not None:
            stack.pop_all()  # the file closes with the last reference to its arrays
            return _with_nu(lazy, hints)
        from ..fem.storage import read_density

        with parsing(path, DESCRIPTION):
            return _with_nu(read_density(file, comm), hints)


def _with_nu[T](data: T, hints: Hints) -> T:
    if hints.nu is not None:
        vars(data)["nu"] = hints.nu
    return data
