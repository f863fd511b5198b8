"""Sharing out work over MPI ranks, reductions, and raising one error on every rank."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from mpi4py import MPI
from threadpoolctl import ThreadpoolController

type Comm = MPI.Intracomm

SELF = MPI.COMM_SELF


def world(comm: Comm | None = None) -> Comm:
    """Return `comm`, or all ranks if it is None."""
    return MPI.COMM_WORLD if comm is None else comm


def share(count: int, comm: Comm) -> range:
    """Return this rank's contiguous part of range(count)."""
    return part(count, comm.rank, comm.size)


def part(count: int, index: int, parts: int) -> range:
    """Return one of the nearly equal, contiguous parts of range(count)."""
    return range(count * index // parts, count * (index + 1) // parts)


def total(values: Any, comm: Comm) -> Any:
    """Return the sum of an array or a number over the ranks. Collective."""
    return _reduced(values, comm, MPI.SUM)


def greatest(values: Any, comm: Comm) -> Any:
    """Return the maximum of an array or a number over the ranks, entry by entry. Collective."""
    return _reduced(values, comm, MPI.MAX)


def _reduced(values: Any, comm: Comm, operation: MPI.Op) -> Any:
    if comm.size == 1:
        return values
    reduced = np.array(values, order="C")
    comm.Allreduce(MPI.IN_PLACE, reduced, operation)
    return reduced[()]


def joined[T](mine: Sequence[T], comm: Comm) -> list[T]:
    """Return all the ranks' items, in the order of the ranks. Collective."""
    return [item for part in (comm.allgather(mine) if comm.size > 1 else [mine]) for item in part]


def exchange(sent: list[np.ndarray], received: list[np.ndarray], comm: Comm) -> None:
    """Fill received[k] with what rank k sent to this one. Collective.

    Each list holds views of one array. MPI finds them where they lie, which saves two copies.
    """
    received[comm.rank][...] = sent[comm.rank]
    comm.Alltoallw(_message(sent, comm.rank), _message(received, comm.rank))


def _message(views: list[np.ndarray], rank: int) -> list[Any]:
    counts = [int(k != rank and view.size > 0) for k, view in enumerate(views)]
    starts = [view.ctypes.data for view in views]
    first = min((start for start, count in zip(starts, counts, strict=True) if count), default=0)
    offsets = [(start - first) * count for start, count in zip(starts, counts, strict=True)]
    layouts = [_layout(view.shape, view.strides, view.itemsize) for view in views]
    return [MPI.buffer.fromaddress(first, 0), counts, offsets, layouts]


@cache
def _layout(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> MPI.Datatype:
    layout = MPI.BYTE.Create_contiguous(itemsize)
    for size, stride in zip(shape[::-1], strides[::-1], strict=True):
        dense = layout.size == layout.extent == stride
        layout = layout.Create_contiguous(size) if dense else layout.Create_hvector(size, 1, stride)
    return layout.Commit()


@contextmanager
def together(comm: Comm) -> Iterator[None]:
    """Raise on every rank the first exception that the block raises on any. Collective.

    The block itself must not communicate, because a rank that fails skips the rest of it.
    """
    failure = None
    try:
        yield
    except Exception as error:
        failure = error
    first = comm.allreduce(comm.size if failure is None else comm.rank, MPI.MIN)
    if first < comm.size:
        shared = comm.bcast(failure, root=first)
        raise failure if failure is not None and comm.rank == first else shared


def on_root[T](comm: Comm, work: Callable[[], T]) -> T:
    """Run `work` on rank 0, and give its result or its exception to every rank. Collective."""
    result: Any = None
    with together(comm):
        if comm.rank == 0:
            result = work()
    return result if comm.size == 1 else comm.bcast(result)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS on one thread: more cost 6–10× under mpirun, and slow small products anywhere."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


@cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (only libraries that are already loaded can be limited)

    return ThreadpoolController()
