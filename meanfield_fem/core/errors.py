"""The ways in which a call fails. All are raised on every rank."""

from typing import Any


class InputError(ValueError):
    """The input cannot be used. The message names the thing, the cause and the remedy."""


class SolverError(RuntimeError):
    """A solver stopped early. `partial` holds the snapshots computed until then, if any."""

    def __init__(self, message: str, partial: Any = None) -> None:
        super().__init__(message)
        self.partial = partial


class Unsettled(InputError):
    """A file parses, but needs a hint. `found` says in a few lines what it holds."""

    def __init__(self, message: str, found: str = "") -> None:
        super().__init__(message)
        self.found = found
