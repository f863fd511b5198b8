"""Studies that save the results of their tasks, and so resume on any number of ranks."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any

import numpy as np

from .. import parallel
from ..journal import Journal, Store, keeping

_current: ContextVar["Ledger | None"] = ContextVar("ledger", default=None)


class Ledger:
    """The results of each of a study's calls of `shared`, in order. Calls are collective."""

    def __init__(self, journal: Journal) -> None:
        self._journal, self._call = journal, 0
        self._saved, self._new = list(journal.entries()), list[Any]()
        self._whole = True

    @classmethod
    def current(cls) -> "Ledger":
        """Return that of the running study, or else one that keeps nothing."""
        return _current.get() or cls(Journal(None, 0.0, parallel.SELF))

    @staticmethod
    @contextmanager
    def using(ledger: "Ledger | None") -> Iterator[None]:
        """Make `ledger` the current one within the block."""
        token = _current.set(ledger)
        try:
            yield
        finally:
            _current.reset(token)

    def begin(self) -> list[Any]:
        """Start the next call, and return the results of its first tasks that are saved."""
        self._call, self._whole = self._call + 1, True
        return [result for entry in self._saved for call, result in entry if call == self._call]

    def add(self, results: list[Any]) -> None:
        """Offer the next results. Those that are not plain numbers are found again on resuming."""
        self._whole &= all(map(_plain, results))
        self._new += [(self._call, result) for result in results] * self._whole
        self._journal.offer(self._work)

    def _work(self) -> tuple[Any, list[Any]]:
        new, self._new = self._new, []
        return self._call, [new] if new else []


def resumable[Result](study: Callable[..., Result]) -> Callable[..., Result]:
    """Return a study that makes its own data, with the further keyword `checkpoint`."""

    @wraps(study)
    def run(*args: Any, checkpoint: Store | None = None, **keywords: Any) -> Result:
        bound = inspect.signature(study).bind(*args, **keywords)
        bound.apply_defaults()
        inputs = {"study": study.__name__, **bound.arguments}
        inputs.pop("progress", None)
        comm = parallel.world(inputs.pop("comm", None))
        with keeping(checkpoint, lambda: inputs, comm) as journal, Ledger.using(Ledger(journal)):
            return study(*args, **keywords)

    return run


def _plain(result: Any) -> bool:
    if isinstance(result, list):
        return all(map(_plain, result))
    return isinstance(result, float | int | np.ndarray)
