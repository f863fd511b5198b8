"""Where a simulation keeps its frames."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Protocol

import numpy as np

from ..core.limits import require_memory
from ..core.trajectories import Trajectories
from ..core.types import Array
from ..parallel import Comm, part, together

MOVING = ("positions", "velocities")  # by order

type Keep = Callable[[np.ndarray, np.ndarray, Array], None]
"""Takes some runs of a batch, the number of each one's next frame, and y[run, order, ...]."""

type Keeper = Callable[[tuple[int, ...], int, Comm], Frames]
"""Makes room for [run, time, order, particle, dim], which comes so many runs at a time."""


class Frames(Protocol):
    """The frames of all runs, of which each rank makes its `share`."""

    def batch(self, runs: range) -> AbstractContextManager[Keep]:
        """Take the frames of these runs, each of which has its own pace. Not collective."""

    def trajectories(self, like: Trajectories, times: Array) -> Trajectories:
        """Return the first frames, at `times`, with the masses and so on of `like`. Collective."""


class InMemory:
    """`Frames` that every rank ends up with. Making them is collective."""

    def __init__(self, shape: tuple[int, ...], batch: int, comm: Comm) -> None:
        size, self._comm = np.prod(shape, dtype=float), comm
        with together(comm):
            require_memory(
                8 * size,
                f"Keeping {size:,.0f} numbers",
                "Ask for fewer times or runs, or pass into=mf.TrajectoryFile(path).",
            )
            self._states = np.zeros(shape)

    @contextmanager
    def batch(self, runs: range) -> Iterator[Keep]:
        def keep(rows: np.ndarray, frames: np.ndarray, y: Array) -> None:
            self._states[runs.start + rows, frames] = y

        yield keep

    def trajectories(self, like: Trajectories, times: Array) -> Trajectories:
        comm, states = self._comm, self._states
        for rank in range(comm.size):
            runs = part(len(states), rank, comm.size)
            comm.Bcast(states[runs.start : runs.stop], rank)
        fields = zip(MOVING, np.moveaxis(states[:, : times.size], 2, 0), strict=False)
        facts: dict[str, Any] = vars(like) | dict(fields, times=times)
        return Trajectories(**facts)
