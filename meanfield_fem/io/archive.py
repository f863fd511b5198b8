"""The package's one HDF5 container: versioned, checksummed, and written atomically.

The root's attributes `format`, `version` and `kind` say what a file holds. Most kinds are a
record: nested dicts and lists of arrays, numbers, bools, strings and None.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from io import BytesIO
from typing import Any
from urllib.parse import quote, unquote

import h5py
import numpy as np

from ..core.errors import InputError
from ..parallel import Comm, on_root, together, world
from .files import PathLike, parsing, replacing, storing

FORMAT = "meanfield-fem"
VERSION = 1
DESCRIPTION = f"a {FORMAT} HDF5 file"
_LAYOUT = "v110"  # that of HDF5 1.10 checksums all of its own structure


def write_record(path: PathLike, kind: str, record: Any, comm: Comm | None = None) -> None:
    """Store rank 0's `record`, replacing any file at `path` atomically. Collective."""

    def write() -> None:
        # HDF5 cannot close a file on a full disk, so the file is made in memory.
        with h5py.File(image := BytesIO(), "w", libver=_LAYOUT) as file:
            file.attrs.update(format=FORMAT, version=VERSION, kind=kind)
            store(file, "record", record)
        with replacing(path) as draft:
            draft.write_bytes(image.getbuffer())

    on_root(world(comm), write)


def read_record(path: PathLike, kind: str, comm: Comm | None = None) -> Any:
    """Return the record in a file of that `kind`, with lists for tuples. Collective."""

    def read() -> Any:
        with open_archive(path, [kind]) as file, parsing(path, DESCRIPTION):
            return restore(file["record"])

    return on_root(world(comm), read)


@contextmanager
def creating(path: PathLike, kind: str, comm: Comm) -> Iterator[h5py.File | None]:
    """Yield a new archive on rank 0, and None elsewhere, to a block that fails collectively.

    It appears at `path` once the block has succeeded. Collective.
    """
    with ExitStack() as stack:
        with together(comm):
            file = stack.enter_context(_new_file(path, kind)) if comm.rank == 0 else None
        with storing(path):
            yield file
        on_root(comm, stack.close)


def open_archive(path: PathLike, kinds: Collection[str]) -> h5py.File:
    """Open a file that holds one of `kinds`, on this rank."""
    with parsing(path, DESCRIPTION), ExitStack() as stack:
        # Archives never change in place, and many clusters' file systems refuse locks.
        file = stack.enter_context(h5py.File(path, "r", locking=False))
        if str(file.attrs.get("format")) != FORMAT:
            raise InputError(
                f"this HDF5 file was not written by {FORMAT}. Open it with h5py, and pass its "
                "arrays to GridDensity."
            )
        if (version := file.attrs["version"]) > VERSION:
            raise InputError(
                f"has format version {version}, but this {FORMAT} reads up to {VERSION}. "
                "Upgrade the package."
            )
        if (kind := file.attrs["kind"]) not in kinds:
            raise InputError(
                f"holds a {kind}, not a {' or '.join(kinds)}. "
                "Data are opened by `read`, and fits by `load`."
            )
        stack.pop_all()
    return file


@contextmanager
def _new_file(path: PathLike, kind: str) -> Iterator[h5py.File]:
    with replacing(path) as draft, h5py.File(draft, "x", libver=_LAYOUT, locking=False) as file:
        file.attrs.update(format=FORMAT, version=VERSION, kind=kind)
        yield file


def store(parent: h5py.Group, name: str, value: Any) -> None:
    """Write a record as `parent[name]`."""
    if isinstance(value, Mapping):
        group = parent.create_group(name, track_order=True)
        for key, item in value.items():
            store(group, quote(key, safe=""), item)
    elif isinstance(value, list | tuple):
        store(parent, name, {str(i): item for i, item in enumerate(value)})
        parent[name].attrs["list"] = True
    elif value is None:
        parent[name] = h5py.Empty("f8")
    elif isinstance(value, str):
        parent[name] = str(value)
    else:
        array = np.asarray(value)
        parent.create_dataset(name, data=array, fletcher32=array.size > 0 and array.ndim > 0)


def restore(node: h5py.Group | h5py.Dataset) -> Any:
    """Read what `store` wrote."""
    if isinstance(node, h5py.Group):
        if node.attrs.get("list"):
            return [restore(node[str(i)]) for i in range(len(node))]
        return {unquote(key): restore(node[key]) for key in node}
    if node.shape is None:
        return None
    if h5py.check_string_dtype(node.dtype):
        return node.asstr()[()]
    return node[()] if node.ndim else node[()].item()
