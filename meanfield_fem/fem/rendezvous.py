"""Bringing together on one rank the rows that belong together, and answering their senders."""

from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..parallel import Comm, total

_SAMPLES = 1024  # keys a rank, which make the ranges equally full to about 3%


def dividers(keys: NDArray[Any], comm: Comm) -> NDArray[Any]:
    """Return values that cut all ranks' keys, however spread, into like ranges. Collective.

    `searchsorted` in them gives a key's rank.
    """
    count = -(-_SAMPLES * comm.size * keys.size // max(int(total(keys.size, comm)), 1))
    drawn = np.random.default_rng(comm.rank).choice(keys, min(count, keys.size), replace=False)
    sample = np.sort(np.concatenate(comm.allgather(drawn)))
    return sample[sample.size * np.arange(1, comm.size) // comm.size] if sample.size else sample


class Route:
    """Takes each of this rank's rows to the one of `ranks` that is given. Calls are collective."""

    def __init__(self, ranks: NDArray[np.intp], comm: Comm) -> None:
        narrow = ranks.astype(np.min_scalar_type(comm.size))  # which NumPy sorts in linear time
        self._comm, self._order = comm, np.argsort(narrow, kind="stable")
        self._sent = np.bincount(ranks, minlength=comm.size)
        self._received = np.array(comm.alltoall(self._sent.tolist()))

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
