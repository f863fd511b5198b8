"""Arrays that no rank holds whole: moving their rows about, and handing them to a file."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import prod
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .parallel import Comm, part, total

BLOCK = 2**15  # numbers of such an array that are stored and checksummed together
_SAMPLES = 1024  # keys a rank, which make the ranges equally full to about 3%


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


def dividers(keys: NDArray[Any], comm: Comm) -> NDArray[Any]:
    """Return values that cut all ranks' keys, however spread, into like ranges. Collective.

    `searchsorted` in them gives a key's rank.
    """
    count = -(-_SAMPLES * comm.size * keys.size // max(int(total(keys.size, comm)), 1))
    drawn = np.random.default_rng(comm.rank).choice(keys, min(count, keys.size), replace=False)
    sample = np.sort(np.concatenate(comm.allgather(drawn)))
    return sample[sample.size * np.arange(1, comm.size) // comm.size] if sample.size else sample


class Route:
    """Takes each of this rank's rows to the one of `ranks` that is given. Calls are collective.

    Rows must have the same type and width on every rank, even on one that has none.
    """

    def __init__(self, ranks: NDArray[np.intp], comm: Comm) -> None:
        narrow = ranks.astype(np.min_scalar_type(comm.size))  # which NumPy sorts in linear time
        self._comm, self._order = comm, np.argsort(narrow, kind="stable")
        self._sent = np.bincount(ranks, minlength=comm.size)
        self._received = np.array(comm.alltoall(self._sent.tolist()))

    @classmethod
    def by(cls, keys: NDArray[Any], comm: Comm) -> Self:
        """Return the route on which equal keys meet, and greater ones go to later ranks."""
        return cls(dividers(keys, comm).searchsorted(keys), comm)

    def send(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Return the rows that arrive here, in the order of their senders and then as sent."""
        return swap(rows[self._order], self._sent, self._received, self._comm)

    def answer(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Return the answers to the rows sent from here, given those to the rows that arrived."""
        returned = swap(rows, self._received, self._sent, self._comm)
        answers = np.empty_like(returned)
        answers[self._order] = returned
        return answers


def swap(rows: NDArray[Any], sent: NDArray[Any], received: NDArray[Any], comm: Comm) -> Any:
    """Return received[k] rows from each rank k, which gets the next sent[k] rows. Collective."""
    width = prod(rows.shape[1:])
    out = np.empty((received.sum(), *rows.shape[1:]), rows.dtype)
    comm.Alltoallv([np.ascontiguousarray(rows), sent * width], [out, received * width])
    return out


class Sorting:
    """Sorts all ranks' rows by keys[row] or keys[row, k], the last first. Calls are collective."""

    def __init__(self, keys: NDArray[Any], comm: Comm) -> None:
        keys = keys if keys.ndim > 1 else keys[:, None]
        self._comm, self._route = comm, Route.by(keys[:, -1], comm)
        self._order = np.lexsort(self._route.send(keys).T)

    def __call__(self, rows: NDArray[Any]) -> Part:
        """Return this rank's part of the sorted rows."""
        return Part.of(self.rows(rows), self._comm)

    def rows(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Return this rank's consecutive ones of the sorted rows."""
        return self._route.send(rows)[self._order]

    def places(self) -> NDArray[np.int64]:
        """Return where this rank's rows come to stand."""
        first = starts(self._order.size, self._comm)[self._comm.rank]
        return self._route.answer(first + np.argsort(self._order))


def fetcher(wanted: NDArray[np.int64], held: int, comm: Comm) -> Callable[[Any], Any]:
    """Return a map from the `held` consecutive rows that each rank has to its `wanted` rows.

    Both this call and the map are collective.
    """
    edges = starts(held, comm)
    route = Route(np.searchsorted(edges[1:-1], wanted, "right"), comm)
    asked = route.send(np.asarray(wanted, np.int64)) - edges[comm.rank]
    return lambda rows: route.answer(rows[asked])


def rebalanced(rows: NDArray[Any], comm: Comm) -> NDArray[Any]:
    """Return this rank's `share` of the ranks' consecutive rows. Collective."""
    held = np.array(starts(len(rows), comm))
    due = np.array([part(held[-1], rank, comm.size).start for rank in range(comm.size + 1)])
    mine = slice(comm.rank, comm.rank + 2)
    return swap(rows, np.diff(due.clip(*held[mine])), np.diff(held.clip(*due[mine])), comm)


def starts(count: int, comm: Comm) -> list[int]:
    """Return where each rank's `count` rows start among all, and last their sum. Collective."""
    return np.cumsum([0, *comm.allgather(count)]).tolist()
