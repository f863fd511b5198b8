"""A folder in which a long computation saves its work.

`checkpoint.h5` holds the inputs' fingerprints, the latest state, and the names of the files of
entries. Those are written once, and before it, so that replacing it commits a save.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

from ..core import checks
from ..core.errors import InputError
from ..core.fingerprint import alike, fingerprint
from ..journal import Inputs
from ..parallel import SELF, Comm, on_root, together, world
from .archive import read_record, verify, write_record
from .files import PathLike, parsing, storing
from .folder import ResultFolder

VERSION = 1
HEAD, KIND = "checkpoint.h5", "checkpoint"
_OURS = re.compile(r"entry-[0-9a-f]{32}\.h5|\.[0-9a-f]{32}\.part")


@dataclass
class Checkpoint:
    """Save work in the folder `path` `every` so many seconds, and on SIGTERM or SIGUSR1.

    The same call resumes from it, on any number of ranks, and removes it on success. After a
    signal's save, `Stopped`, a SystemExit of status 75, is raised on every rank. Work on other
    inputs, or damaged work, is refused unless `overwrite`.
    """

    path: PathLike
    every: float = 300.0
    _: KW_ONLY
    overwrite: bool = False

    consent = "overwrite=True"

    def __post_init__(self) -> None:
        self.every = checks.number("The time between checkpoints", self.every)

    def open(self, inputs: Inputs, comm: Comm) -> "Saved":
        """Return the work that is saved for these `inputs`, which may be none. Collective."""
        prints = on_root(comm, lambda: {name: fingerprint(v) for name, v in inputs.items()})
        folder = Path(self.path)
        ResultFolder(folder, (), False, comm, choice="the checkpoint's path").check()
        try:
            names = on_root(comm, lambda: _entry_names(folder / HEAD, prints))
            for name in [] if names is None else [HEAD, *names]:
                verify(folder / name, KIND, comm)
        except InputError as error:
            if not self.overwrite:
                raise InputError(
                    f"{error} To start afresh, delete {folder} or use {self.consent}."
                ) from None
            names = None
        return Saved(folder, prints, names, comm)

    def finish(self, comm: Comm) -> None:
        """Be told that the computation has succeeded. Collective."""
        self.remove(comm)

    def remove(self, comm: Comm | None = None) -> None:
        """Delete the checkpoint's own files, and its folder if that is then empty. Collective."""

        def remove() -> None:
            with storing(folder := Path(self.path)):
                (folder / HEAD).unlink(missing_ok=True)
                _sweep(folder, [])
            with suppress(OSError):
                folder.rmdir()

        on_root(world(comm), remove)


class Saved:
    """The files of one computation, with the `names` of its entries if it has any work.

    Calls are collective.
    """

    def __init__(
        self, folder: Path, prints: dict[str, Any], names: list[str] | None, comm: Comm
    ) -> None:
        self._folder, self._prints, self._comm = folder, prints, comm
        self._names, self.resumed = names or [], names is not None

    def state(self) -> Any:
        """Return the state to resume from, or None."""
        return self._read(HEAD)["state"] if self.resumed else None

    def entries(self) -> Iterator[Any]:
        """Yield the saved entries, oldest first."""
        return map(self._read, self._names)

    def save(self, state: Any, entries: Iterable[Any]) -> None:
        """Replace the state and add the entries: all of that, or none."""
        names = self._names.copy()
        for entry in entries:
            names.append(self._comm.bcast(f"entry-{uuid4().hex}.h5"))
            write_record(self._folder / names[-1], KIND, entry, self._comm)
        head = {"version": VERSION, "inputs": self._prints, "state": state}
        write_record(self._folder / HEAD, KIND, head | {"entries": " ".join(names)}, self._comm)
        self._names = names
        on_root(self._comm, lambda: _sweep(self._folder, names))

    def _read(self, name: str) -> Any:
        with together(self._comm):
            record = read_record(self._folder / name, KIND, SELF)
        return record


def _entry_names(path: Path, prints: dict[str, Any]) -> list[str] | None:
    """Return the entries that a head names, or None without a head. Refuse one of other inputs."""
    if not path.exists():
        return None
    head = read_record(path, KIND, SELF)
    with parsing(path, "a checkpoint"):
        if head["version"] != VERSION:
            raise InputError(f"has checkpoint version {head['version']}, not {VERSION}.")
        saved, names = head["inputs"], head["entries"].split()
        if other := [name for name in prints if not alike(saved.get(name, []), prints[name])]:
            raise InputError(f"holds unfinished work on other inputs ({', '.join(other)}).")
        if not all(map(_OURS.fullmatch, names)):
            raise InputError("is damaged.")
    return list(names)


def _sweep(folder: Path, kept: list[str]) -> None:
    """Delete what killed saves have left."""
    for name in {file.name for file in folder.glob("*")} - set(kept):
        if _OURS.fullmatch(name):
            with suppress(OSError):
                (folder / name).unlink()
