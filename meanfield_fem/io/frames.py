"""A simulation's frames on their way to a file, of which a rank holds only a few at a time.

Until all runs have ended, it is not known how many frames they share. So each rank spools its own
runs to a file without a name, and then copies them into the result.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from math import prod
from pathlib import Path

import numpy as np

from ..core.snapshots import Spool
from ..core.trajectories import Trajectories
from ..core.types import Array
from ..parallel import Comm, on_root, share, together
from ..particles.frames import MOVING, Frames, Keep
from .blocks import evenly, frame_chunks, runs_part
from .files import PathLike
from .folder import ResultFolder
from .hints import Hints
from .kinds import read_archive, write_frames
from .writing import check_suffix

BUFFER = 2**20  # numbers that wait on a rank, unless one frame has more


@dataclass(frozen=True)
class TrajectoryFile:
    """The HDF5 file that `simulate(..., into=)` writes, in place of holding all frames in memory.

    Any file at `path` is replaced atomically. Meanwhile its folder needs room for the result twice.
    """

    path: PathLike

    def __call__(self, shape: tuple[int, ...], batch: int, comm: Comm) -> Frames:
        check_suffix(self.path)
        path = on_root(comm, Path(self.path).resolve)
        folder = ResultFolder(path.parent, (path.name,), True, comm, choice="the file's path")
        folder.check()
        return Spooled(folder, shape, batch, comm)


class Spooled:
    """`Frames` that end up as the one file of a `folder`. Making them is collective.

    A row of a spool is a window of consecutive frames of one run. Rows go by window, then by run,
    so that runs which keep pace are written together.
    """

    def __init__(
        self, folder: ResultFolder, shape: tuple[int, ...], batch: int, comm: Comm
    ) -> None:
        runs, frames, order, *self._frame = shape
        self._folder, self._runs, self._mine = folder, runs, share(runs, comm)
        step = frame_chunks((runs, frames, *self._frame))[1]
        self._window = evenly(frames, min(step, BUFFER // (min(batch, runs) * prod(shape[2:]))))
        scratch, width = on_root(comm, folder.nearest), self._window * prod(self._frame)
        with together(comm):
            self._spools = [Spool(scratch, width, 16.0 * prod(shape)) for _ in range(order)]

    @contextmanager
    def batch(self, runs: range) -> Iterator[Keep]:
        buffers = np.zeros((len(self._spools), len(runs), self._window, *self._frame))
        latest, last = np.zeros(len(runs), int), self._window - 1

        def flush(rows: np.ndarray) -> None:
            places = self._row(latest[rows] // self._window, runs.start + rows)
            cuts = np.flatnonzero((np.diff(places) != 1) | (np.diff(rows) != 1)) + 1
            for first, stop in pairwise([0, *cuts, rows.size] if rows.size else []):
                row, place, count = rows[first], places[first], stop - first
                for spool, buffer in zip(self._spools, buffers, strict=True):
                    spool[place : place + count] = buffer[row : row + count]

        def keep(rows: np.ndarray, frames: np.ndarray, y: Array) -> None:
            latest[rows], slots = frames, frames % self._window
            buffers[:, rows, slots] = y.swapaxes(0, 1)
            if (full := slots == last).any():
                flush(rows[full])

        yield keep
        flush(np.flatnonzero(latest % self._window < last))

    def trajectories(self, like: Trajectories, times: Array) -> Trajectories:
        folder, shape = self._folder, (self._runs, times.size, *self._frame)
        fields = {
            name: runs_part(shape, partial(self._read, spool), self._mine)
            for name, spool in zip(MOVING, self._spools, strict=False)
        }
        with folder.staging() as stage:
            write_frames(stage / folder.names[0], like, times, fields, folder.comm)
        self._spools.clear()
        return read_archive(folder.path / folder.names[0], Hints(), folder.comm)

    def _row[T: (int, np.ndarray)](self, window: T, run: T) -> T:
        return window * len(self._mine) + run - self._mine.start

    def _read(self, spool: Spool, runs: slice, times: slice) -> Array:
        """Return those frames, as [run, time, particle, dim]."""
        first, skipped = divmod(times.start, self._window)
        windows = [
            spool[self._row(k, runs.start) : self._row(k, runs.stop)][:]
            for k in range(first, -(-times.stop // self._window))
        ]
        frames = np.hstack(windows).reshape(runs.stop - runs.start, -1, *self._frame)
        return frames[:, skipped : skipped + times.stop - times.start]
