"""`write`: data of any kind into the package's HDF5 format."""

from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.grid import GridDensity
from ..core.samples import Samples
from ..core.trajectories import Trajectories
from ..parallel import Comm, world
from .files import PathLike
from .kinds import write_grid, write_mesh, write_samples, write_trajectories


def write(path: PathLike, data: Any, comm: Comm | None = None) -> None:
    """Store a density, trajectories or samples for `read`, replacing any file at `path` atomically.

    Collective over `comm`, or over the mesh's ranks for a mesh density.
    """
    check_suffix(path)
    if isinstance(data, GridDensity):
        return write_grid(path, data, world(comm))
    if isinstance(data, Trajectories):
        return write_trajectories(path, data, world(comm))
    if isinstance(data, Samples):
        return write_samples(path, data, world(comm))
    from ..fem.density import MeshDensity

    if isinstance(data, MeshDensity):
        return write_mesh(path, data, data.mesh.comm)
    raise InputError(
        f"write takes a GridDensity, a MeshDensity, Trajectories or Samples, "
        f"but got a {type(data).__name__}. "
        "Write experiments one to a file, and a fit with fit.save(path)."
    )


def check_suffix(path: PathLike) -> None:
    if Path(path).suffix.lower() not in (".h5", ".hdf5"):
        raise InputError(f"{path}: data are written as HDF5. End the name with .h5.")
