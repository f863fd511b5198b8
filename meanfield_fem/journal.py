"""When a long computation saves its work, and how it stops on a signal.

A computation offers its work wherever it could take it up again. The work is a record of its
present state, and the entries that it has added to a list which only grows.
"""

import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol, runtime_checkable

from .core.errors import InputError
from .parallel import Comm

SIGNALS = signal.SIGTERM, signal.SIGUSR1
STOPPED = 75  # EX_TEMPFAIL of sysexits.h: try again

type Inputs = Mapping[str, Any]
"""What a result depends on, by name, as `fingerprint` takes it."""
type Work = Callable[[], tuple[Any, Iterable[Any]]]
"""Returns the state, and the entries that are new since it was last called.

Rank 0's records are saved, and every rank's `Part`s in them. Those come back as arrays to slice.
"""


class Stopped(SystemExit):
    """A signal came, and the work is saved. Uncaught, it ends every rank with status 75."""

    def __init__(self) -> None:
        super().__init__(STOPPED)


class Pages(Protocol):
    """The saved work of one computation. Calls are collective."""

    def state(self) -> Any: ...

    def entries(self) -> Iterator[Any]: ...

    def save(self, state: Any, entries: Iterable[Any]) -> None: ...


@runtime_checkable
class Store(Protocol):
    """Where work is saved: a `Checkpoint`."""

    every: float

    def open(self, inputs: Inputs, comm: Comm) -> Pages: ...

    def finish(self, comm: Comm) -> None: ...


class Journal:
    """One computation's saved work. Without `pages` it keeps nothing. Calls are collective."""

    def __init__(self, pages: Pages | None, every: float, comm: Comm) -> None:
        self._pages, self._every, self._comm = pages, every, comm
        self._last, self._signalled = time.monotonic(), False
        self._work: Work | None = None

    def state(self) -> Any:
        """Return the state to resume from, or None."""
        return self._pages.state() if self._pages else None

    def entries(self) -> Iterator[Any]:
        """Yield the saved entries, oldest first."""
        return self._pages.entries() if self._pages else iter(())

    def offer(self, work: Work) -> None:
        """Save if it is time on any rank. If any has had a signal, save and raise Stopped."""
        if self._pages:
            self._work = work
            self._listen()  # PETSc takes SIGTERM for itself when it is first imported
            self._settle(time.monotonic() - self._last >= self._every)

    def _settle(self, due: bool) -> None:
        votes = self._comm.allreduce(due + 1j * self._signalled)
        if votes and self._pages and self._work:
            self._pages.save(*self._work())
            self._last = time.monotonic()
        if votes.imag:
            raise Stopped

    def _listen(self) -> dict[signal.Signals, Any]:
        """Note signals from now on, and return the former handlers."""
        if threading.current_thread() is not threading.main_thread():
            return {}
        return {number: signal.signal(number, self._note) for number in SIGNALS}

    def _note(self, *_: object) -> None:
        self._signalled = True


@contextmanager
def keeping(
    checkpoint: Store | None, inputs: Callable[[], Inputs], comm: Comm
) -> Iterator[Journal]:
    """Yield the journal of a computation, and discard it if the block succeeds. Collective."""
    if (checkpoint := checked(checkpoint)) is None:
        yield Journal(None, 0.0, comm)
        return
    journal = Journal(checkpoint.open(inputs(), comm), checkpoint.every, comm)
    former = journal._listen()
    try:
        yield journal
        journal._settle(False)  # a signal since the last offer must not go unheard
    finally:
        for number, handler in former.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
    checkpoint.finish(comm)


def checked(checkpoint: Any) -> Store | None:
    """Return the argument `checkpoint`, if it is one or None."""
    if checkpoint is None or isinstance(checkpoint, Store):
        return checkpoint
    raise InputError(f"checkpoint is {checkpoint!r}. Pass mf.Checkpoint(path, every=seconds).")
