"""The package's one HDF5 container: versioned, checksummed, and written atomically.

The root's attributes `format`, `version` and `kind` say what a file holds. Most kinds are a
record: nested dicts and lists of arrays, numbers, bools, strings and None. An array that the ranks
share is given as each one's `Part`, and comes back as a `StoredArray`.
"""

from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from math import prod
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import h5py
import numpy as np

from ..core.errors import InputError
from ..parallel import Comm, on_root, share, together, world
from ..parts import Part
from .files import PathLike, parsing
from .hdf5 import write_hdf5
from .stored import StoredArray

FORMAT = "meanfield-fem"
VERSION = 1
DESCRIPTION = f"a {FORMAT} HDF5 file"
_LAYOUT = "v110"  # that of HDF5 1.10 checksums all of its own structure


def write_archive(
    path: PathLike,
    kind: str,
    comm: Comm,
    records: Mapping[str, Any],
    fill: Callable[[h5py.File], None] | None = None,
) -> None:
    """Store `records`, and what `fill` adds on rank 0, at `path`, atomically. Collective."""

    def lay_out(file: h5py.File) -> None:
        file.attrs.update(format=FORMAT, version=VERSION, kind=kind)
        for name, record in records.items():
            store(file, name, record)
        if fill:
            fill(file)

    write_hdf5(path, lay_out, _parts("", records), comm, _LAYOUT)


def write_record(path: PathLike, kind: str, record: Any, comm: Comm | None = None) -> None:
    """Store rank 0's `record`, replacing any file at `path` atomically. Collective."""
    write_archive(path, kind, world(comm), {"record": record})


def read_record(path: PathLike, kind: str, comm: Comm | None = None) -> Any:
    """Return the record in a file of that `kind`, with lists for tuples. Collective.

    Rank 0 reads it, so one with shared arrays is for each rank to read by itself.
    """

    def read() -> Any:
        with parsing(path, DESCRIPTION):  # the file closes with the last reference to its arrays
            return restore(open_archive(path, [kind])["record"])

    return on_root(world(comm), read)


def verify(path: PathLike, kind: str, comm: Comm) -> None:
    """Refuse a damaged file. Each rank checks its share of every array. Collective."""

    def check(_: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset) and node.chunks:
            counts = [-(-n // step) for n, step in zip(node.shape, node.chunks, strict=True)]
            for k in share(prod(counts), comm):
                # One number costs its whole chunk's checksum.
                node[tuple(np.multiply(np.unravel_index(k, counts), node.chunks))]

    with together(comm), open_archive(path, [kind]) as file, parsing(path, DESCRIPTION):
        file.visititems(check)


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


def store(parent: h5py.Group, name: str, value: Any) -> None:
    """Write a record as `parent[name]`, with room for the ranks' parts."""
    if isinstance(value, Mapping):
        group = parent.create_group(name, track_order=True)
        for key, item in value.items():
            store(group, quote(key, safe=""), item)
    elif isinstance(value, list | tuple):
        store(parent, name, {str(i): item for i, item in enumerate(value)})
        parent[name].attrs["list"] = True
    elif isinstance(value, Part):
        parent.create_dataset(name, value.shape, value.dtype, chunks=value.chunks, fletcher32=True)
        parent[name].attrs["shared"] = True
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
    if "shared" in node.attrs:
        return StoredArray(node, Path(node.file.filename))
    if h5py.check_string_dtype(node.dtype):
        return node.asstr()[()]
    return node[()] if node.ndim else node[()].item()


def _parts(name: str, value: Any) -> dict[str, Part]:
    """Return the parts in a record, by the names that `store` gives them."""
    if isinstance(value, list | tuple):
        value = {str(i): item for i, item in enumerate(value)}
    if not isinstance(value, Mapping):
        return {name: value} if isinstance(value, Part) else {}
    inner = (_parts(f"{name}/{quote(key, safe='')}", item) for key, item in value.items())
    return {place: part for parts in inner for place, part in parts.items()}
