"""What each kind of data keeps in the package's own HDF5 container."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np

from ..core.errors import InputError
from ..core.grid import GridDensity
from ..core.limits import require_memory
from ..core.samples import Samples
from ..core.trajectories import FIELDS, Trajectories
from ..parallel import Comm, together
from .archive import DESCRIPTION, open_archive, restore, store, write_archive
from .files import PathLike, parsing
from .hints import Hints
from .stored import CHUNK, StoredArray

if TYPE_CHECKING:
    from ..fem.density import MeshDensity

GRID, MESH = "grid density", "mesh density"
_GRID_FACTS = ("times", "nu", "periodic", "masked", "quantum")
TRAJECTORIES = "set of trajectories"
_TRACK_FACTS = ("times", "masses", "box", "nu")
SAMPLES = "set of samples"
_SAMPLE_FACTS = ("times", "independent", "nu")


def read_archive(path: Path, hints: Hints, comm: Comm) -> Any:
    """Read stored data, whatever number of ranks wrote them. Collective."""
    readers = {GRID: read_grid, TRAJECTORIES: read_trajectories, SAMPLES: read_samples}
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
    """Store a grid density, a few snapshots at a time. Collective."""

    def fill(file: h5py.File) -> None:
        store(file, "axes", density.axes)
        for name in _GRID_FACTS:
            store(file, name, getattr(density, name))
        count, *points = density.u.shape
        step = int(np.clip(CHUNK // np.prod(points), 1, count))
        u = file.create_dataset("u", density.u.shape, "f8", chunks=(step, *points), fletcher32=True)
        for start in range(0, count, step):
            u[start : start + step] = density.snapshots(start, min(start + step, count))

    write_archive(path, GRID, comm, {}, fill)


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
    """Store trajectories, a few frames at a time. Collective."""

    def fill(file: h5py.File) -> None:
        for name in _TRACK_FACTS:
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

    write_archive(path, TRAJECTORIES, comm, {}, fill)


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
    """Store the clouds end to end, with their sizes. Collective."""

    def fill(file: h5py.File) -> None:
        for name in _SAMPLE_FACTS:
            store(file, name, getattr(samples, name))
        store(file, "sizes", samples.sizes)
        store(file, "points", np.concatenate(samples.positions))

    write_archive(path, SAMPLES, comm, {}, fill)


def read_samples(file: h5py.File, path: Path) -> Samples:
    """Return the samples in an open file."""
    require_memory(2 * file["points"].nbytes, "Holding these samples", "Store fewer of them.")
    clouds = np.split(restore(file["points"]), np.cumsum(restore(file["sizes"]))[:-1])
    return Samples(clouds, **{name: restore(file[name]) for name in _SAMPLE_FACTS})
