"""Arrays that no rank holds whole: moving their rows about, and handing them to a file."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import prod
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .parallel import Comm

BLOCK = 2**15  # numbers of such an array that are stored and checksummed together


@dataclass(frozen=True)
class Part:
    """This rank's part of an array of that `shape`, best stored in `chunks`.

    `pieces` yields each place in the array with its values, and does not communicate.
    """

    shape: tuple[int, ...]
    dtype: DTypeLike
    chunks: tuple[int, ...]
    pieces: Iterable[tuple[Any, NDArray[Any]]]

    @classmethod
    def of(cls, rows: NDArray[Any], comm: Comm) -> Self:
        """Return the part of the array in which the ranks' rows follow each other. Collective."""
        edges, rest = starts(len(rows), comm), rows.shape[1:]
        height = int(np.clip(BLOCK // prod(rest), 1, edges[-1]))
        place = slice(*edges[comm.rank : comm.rank + 2])
        return cls((edges[-1], *rest), rows.dtype, (height, *rest), [(place, rows)])


class Sorting:
    """Sorts all ranks' rows by their `keys`, which are evenly spread. Calls are collective."""

    def __init__(self, keys: NDArray[np.int64], comm: Comm) -> None:
        self._comm, self._out = comm, np.argsort(keys)
        bound = max(comm.allgather(int(keys.max(initial=0)))) + 1
        self._cuts = np.searchsorted(keys[self._out], bound * np.arange(1, comm.size) // comm.size)
        self._in = np.argsort(self._sent(keys), kind="stable")

    def __call__(self, rows: NDArray[Any]) -> Part:
        """Return this rank's part of the sorted rows."""
        return Part.of(self._sent(rows)[self._in], self._comm)

    def places(self) -> NDArray[np.int64]:
        """Return where this rank's rows come to stand."""
        comm = self._comm
        places = starts(self._in.size, comm)[comm.rank] + np.argsort(self._in)
        counts = comm.alltoall(np.diff([0, *self._cuts, self._out.size]).tolist())
        returned = comm.alltoall(np.split(places, np.cumsum(counts)[:-1]))
        return np.concatenate(returned)[np.argsort(self._out)]

    def _sent(self, rows: NDArray[Any]) -> NDArray[Any]:
        return np.concatenate(self._comm.alltoall(np.split(rows[self._out], self._cuts)))


def fetcher(wanted: NDArray[np.int64], held: int, comm: Comm) -> Callable[[Any], Any]:
    """Return a map from the `held` consecutive rows that each rank has to its `wanted` rows.

    Both this call and the map are collective.
    """
    edges, order = starts(held, comm), np.argsort(wanted)
    cuts = np.searchsorted(wanted[order], edges[1:-1])
    asked = [rows - edges[comm.rank] for rows in comm.alltoall(np.split(wanted[order], cuts))]
    back = np.argsort(order)
    return lambda part: np.concatenate(comm.alltoall([part[rows] for rows in asked]))[back]


def starts(count: int, comm: Comm) -> list[int]:
    """Return where each rank's `count` rows start among all, and last their sum. Collective."""
    return np.cumsum([0, *comm.allgather(count)]).tolist()
