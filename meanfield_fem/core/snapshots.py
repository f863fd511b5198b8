"""A rank's snapshots u[time, local dof], kept on disk and read a few at a time."""

import os
import shutil
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .checks import finite
from .errors import InputError
from .limits import require_memory
from .types import Array

VALUES_AT_ONCE = 2**18  # on one rank


def slices(rows: range, step: int) -> Iterator[slice]:
    """Cut `rows` at the multiples of `step`, or of 1 if that is more. No slice is empty."""
    step = max(step, 1)
    starts = range(rows.start - rows.start % step, rows.stop, step) if rows else ()
    return (slice(max(start, rows.start), min(start + step, rows.stop)) for start in starts)


def batches(rows: range, width: int) -> Iterator[slice]:
    """Cut `rows` of that `width` into runs that take little memory."""
    return slices(rows, VALUES_AT_ONCE // max(width, 1))


class Snapshots(NDArrayOperatorsMixin):
    """A read-only array whose consecutive rows are `read(rows)`. Nothing here is collective.

    An index reads the times that it names. Any other use as an array reads them all.
    """

    ndim, dtype = 2, np.dtype(float)

    def __init__(self, shape: tuple[int, int], read: Callable[[slice], Array]) -> None:
        self.shape, self.size, self._read = shape, shape[0] * shape[1], read

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        for rows in batches(range(len(self)), self.shape[1]):
            yield from self[rows]

    def __getitem__(self, index: Any) -> Any:
        first, *rest = index if isinstance(index, tuple) and index else (index,)
        if first is None or first is ... or np.ndim(first) > 1:
            return self[:][index]
        times = np.arange(len(self))[first]
        if isinstance(first, slice):
            return self._rows(times, *rest)
        needed, places = np.unique(times, return_inverse=True)
        return self._rows(needed)[places[()], *rest]

    def __setitem__(self, index: Any, values: Any) -> NoReturn:
        raise InputError("u is on disk, and read-only. Load it first: density.u = density.u[:]")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        for target in inputs[:1] if method == "at" else options.get("out", ()):
            if isinstance(target, Snapshots):
                target[:] = None
        arrays = (a[:] if isinstance(a, Snapshots) else a for a in inputs)
        return getattr(ufunc, method)(*arrays, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        whole = self[:]
        whole.flags.writeable = False
        return getattr(whole, name)

    def __repr__(self) -> str:
        return f"Snapshots(shape={self.shape}, on disk)"

    def _rows(self, times: Any, *columns: Any) -> Array:
        """Return u[times, *columns], holding the other columns of only one batch."""
        shape = times.size, *np.empty((0, self.shape[1]))[:, *columns].shape[1:]
        what = f"Reading {times.size:,} snapshots at once"
        require_memory(8.0 * np.prod(shape), what, "Slice u by time, as in u[first:last].")
        found, done = np.empty(shape), 0
        runs = np.split(times, np.flatnonzero(np.diff(times) != 1) + 1) if times.size else []
        for run in runs:
            for rows in batches(range(run[0], run[-1] + 1), self.shape[1]):
                values = finite("u", self._read(rows), rows.start)
                found[done : done + len(values)] = values[:, *columns]
                done += len(values)
        return found


class Spool:
    """Rows of one `width` in a file in `folder`, which has no name and so never outlives its use.

    `room` is the bytes that it and the other spools there will take.
    """

    def __init__(self, folder: str | os.PathLike[str], width: int, room: float) -> None:
        self._folder, self._width = folder, width
        with self._storing():
            if room > (free := shutil.disk_usage(folder).free):
                raise InputError(
                    f"The snapshots need about {room / 1e9:,.1f} GB, but {folder} has "
                    f"{free / 1e9:,.1f} GB free. Ask for fewer times, or choose another folder."
                )
            self._file = TemporaryFile(buffering=0, dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def __setitem__(self, rows: slice, values: Array) -> None:
        rest = memoryview(values.astype(float, copy=False).tobytes())
        with self._storing():
            self._file.seek(8 * self._width * rows.start)
            while rest:
                rest = rest[self._file.write(rest) :]

    def __getitem__(self, rows: slice) -> Snapshots:
        """Return those rows, left in the file."""

        def read(some: slice) -> Array:
            self._file.seek(8 * self._width * (rows.start + some.start))
            count = some.stop - some.start
            return np.fromfile(self._file, count=count * self._width).reshape(count, self._width)

        return Snapshots((rows.stop - rows.start, self._width), read)

    @contextmanager
    def _storing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"{self._folder}: the snapshots cannot be written there: {error.strerror}. "
                "Choose a writable folder with enough room."
            ) from error
