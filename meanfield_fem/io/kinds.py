"""What each kind of data keeps in the package's own HDF5 container."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np

from ..core.errors import InputError
from ..core.grid import GridDensity
from ..core.samples import Samples, StoredClouds
from ..core.trajectories import FIELDS, Trajectories
from ..core.types import Array
from ..parallel import Comm, share, together
from ..parts import Part
from .archive import DESCRIPTION, open_archive, restore, write_archive
from .blocks import frames_part, grid_part, points_part
from .files import PathLike, parsing
from .hints import Hints
from .stored import StoredArray

if TYPE_CHECKING:
    from ..fem.density import MeshDensity

GRID, MESH = "grid density", "mesh density"
_GRID_FACTS = ("times", "nu", "periodic", "masked", "quantum")
TRAJECTORIES = "set of trajectories"
_TRACK_FACTS = ("times", "masses", "box", "nu")
SAMPLES = "set of samples"
_SAMPLE_FACTS = ("times", "independent", "nu")
LOADED = 2**20  # numbers, up to which stored samples are read at once


def read_archive(path: Path, hints: Hints, comm: Comm) -> Any:
    """Read stored data, whatever number of ranks wrote them. Collective."""
    readers: dict[str, Callable[[h5py.File, Path], Any]] = {
        GRID: read_grid,
        TRAJECTORIES: read_trajectories,
        SAMPLES: partial(read_samples, comm=comm),
    }
    with ExitStack() as stack:
        with together(comm), parsing(path, DESCRIPTION):
            file = stack.enter_context(open_archive(path, [MESH, *readers]))
            allowed = "nu", "samples", "independent"
            if needless := [name for name in hints.given() if name not in allowed]:
                raise InputError(f"describes itself. Leave out: {', '.join(needless)}.")
            reader = readers.get(file.attrs["kind"])
            data: Any = reader(file, path) if reader else None
            left = None if reader else StoredArray(file["u"], path)
        if not reader:
            from ..fem.storage import read_density

            with parsing(path, DESCRIPTION):
                data = read_density(file, comm, left)
        stack.pop_all()  # the file closes with the last reference to its arrays
    if hints.nu is not None:
        vars(data)["nu"] = hints.nu
    return data


def write_grid(path: PathLike, density: GridDensity, comm: Comm) -> None:
    """Store a grid density, of which each rank writes its part. Collective."""
    facts = {name: getattr(density, name) for name in ("axes", *_GRID_FACTS)}
    write_archive(path, GRID, comm, facts | {"u": grid_part(density, comm)})


def write_mesh(path: PathLike, density: "MeshDensity", comm: Comm) -> None:
    """Store a mesh density with its mesh. Collective."""
    from ..fem.storage import arrays, attributes

    facts = attributes(density)
    write_archive(path, MESH, comm, arrays(density), lambda file: file.attrs.update(facts))


def read_grid(file: h5py.File, path: Path) -> GridDensity:
    """Return the grid density in an open file, where its snapshots stay."""
    facts = {name: restore(file[name]) for name in ("axes", *_GRID_FACTS)}
    return GridDensity(StoredArray(file["u"], path), **facts)


def write_trajectories(path: PathLike, paths: Trajectories, comm: Comm) -> None:
    """Store trajectories, of which each rank writes its part. Collective."""
    fields = {
        name: frames_part(paths.positions.shape, partial(paths.frames, name), comm)
        for name in FIELDS
        if getattr(paths, name) is not None
    }
    write_frames(path, paths, paths.times, fields, comm)


def write_frames(
    path: PathLike, like: Trajectories, times: Array, fields: Mapping[str, Part], comm: Comm
) -> None:
    """Store the ranks' parts of the `fields`, with the masses and so on of `like`. Collective."""
    labels, indices = like.kinds
    facts = {name: getattr(like, name) for name in _TRACK_FACTS} | {"times": times}
    kinds = {"labels": labels, "species": None if like.species is None else indices}
    write_archive(path, TRAJECTORIES, comm, {**facts, **kinds, **fields})


def read_trajectories(file: h5py.File, path: Path) -> Trajectories:
    """Return the trajectories in an open file, where their frames stay."""
    fields: dict[str, Any] = {
        name: StoredArray(file[name], path) for name in FIELDS if name in file
    }
    facts = {name: restore(file[name]) for name in _TRACK_FACTS}
    if (indices := restore(file["species"])) is not None:
        facts["species"] = np.array(restore(file["labels"]))[indices]
    return Trajectories(**fields | facts)


def write_samples(path: PathLike, samples: Samples, comm: Comm) -> None:
    """Store the clouds end to end, with their sizes. Each rank writes some. Collective."""
    facts = {name: getattr(samples, name) for name in (*_SAMPLE_FACTS, "sizes")}
    write_archive(path, SAMPLES, comm, facts | {"points": points_part(samples, comm)})


def read_samples(file: h5py.File, path: Path, comm: Comm) -> Samples:
    """Return the samples in an open file, where large ones stay. This rank checks its share."""
    facts = {name: restore(file[name]) for name in _SAMPLE_FACTS}
    points, sizes = StoredArray(file["points"], path), restore(file["sizes"])
    if file["points"].size <= LOADED:
        return Samples(np.split(points[:], np.cumsum(sizes)[:-1]), **facts)
    clouds = StoredClouds(points, sizes)
    for k in share(len(clouds), comm):
        clouds[k]  # damage is found now, while all ranks can still hear of it
    return Samples(clouds, **facts)
