"""Writing one HDF5 file from all ranks, with a serial HDF5, whole or not at all.

Rank 0 lays the file out. Then the ranks open it one after the other and add their parts, which
asks no more of the file system than that a file closed on one node is seen on the next.
"""

import io
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import h5py

from ..parallel import Comm, on_root, together
from ..parts import Part
from .files import PathLike, flush, replacing, storing


def write_hdf5(
    path: PathLike,
    lay_out: Callable[[h5py.File], None],
    parts: Mapping[str, Part],
    comm: Comm,
    libver: str | None = None,
) -> None:
    """Replace `path` by what rank 0's `lay_out` makes, filled with the `parts`. Collective."""
    with ExitStack() as stack:
        draft = on_root(comm, lambda: stack.enter_context(replacing(path)))
        for turn in range(comm.size if parts else 1):
            with together(comm), storing(path):
                if comm.rank == turn:
                    with _opened(draft, turn == 0, libver) as file:
                        if turn == 0:
                            lay_out(file)
                        _fill(file, parts)
        with together(comm), storing(path):
            if parts and comm.rank > 0:
                flush(draft)  # rank 0 can flush only what its own node has written
        on_root(comm, stack.close)


def _fill(file: h5py.File, parts: Mapping[str, Part]) -> None:
    for name, part in parts.items():
        dataset = file[name]
        for place, values in part.pieces:
            dataset[place] = values


@contextmanager
def _opened(path: Path, new: bool, libver: str | None) -> Iterator[h5py.File]:
    with _Deferring(path, "x+" if new else "r+") as stream:
        try:
            with h5py.File(stream, "w" if new else "r+", libver=libver) as file:
                yield file
        finally:
            if stream.failure:
                raise stream.failure


class _Deferring(io.FileIO):
    """A file that keeps its first failure to itself: HDF5 cannot close one that refuses to grow."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        try:
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return 0
