"""A folder of results, which receives all of its files or none."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from ..core.errors import InputError
from ..parallel import Comm, on_root
from .files import flush, storing


@dataclass(frozen=True)
class ResultFolder:
    """The files `names` in the folder `path`. Existing ones are replaced only by `force`."""

    path: Path
    names: Sequence[str]
    force: bool
    comm: Comm
    optional: str = ""
    """A regular expression for further files that only some results have. `force` removes those
    of the former result, which would otherwise pass for part of the new one."""
    choice: str = "--out"
    consent: str = "--force"

    def check(self) -> None:
        """Refuse now what could not be written after a long computation. Collective."""
        on_root(self.comm, self._check)

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """Yield an empty folder whose files become the result on success. Collective."""
        stage, created = on_root(self.comm, self._prepare)
        try:
            with storing(self.path):
                yield stage
            on_root(self.comm, lambda: self._publish(stage))
        finally:
            if self.comm.rank == 0:
                shutil.rmtree(stage, ignore_errors=True)
                with suppress(OSError):  # a folder that holds anything stays
                    for folder in created:
                        folder.rmdir()

    def nearest(self) -> Path:
        """Return the folder, or the nearest one above it that exists."""
        missing = self._missing_folders()
        return missing[-1].parent if missing else self.path

    def _missing_folders(self) -> list[Path]:
        path = self.path.resolve()
        return [folder for folder in (path, *path.parents) if not folder.exists()]

    def _taken(self) -> list[str]:
        with storing(self.path):
            held = sorted(file.name for file in self.path.iterdir()) if self.path.is_dir() else []
        further = [name for name in held if re.fullmatch(self.optional, name)]
        return [name for name in self.names if os.path.lexists(self.path / name)] + further

    def _check(self) -> None:
        nearest = self.nearest()
        if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
            raise InputError(
                f"{nearest} is not a folder that you can write to. Change {self.choice}."
            )
        taken = self._taken()
        if folders := [name for name in taken if (self.path / name).is_dir()]:
            raise InputError(f"{self.path / folders[0]} is a folder. Change {self.choice}.")
        if taken and not self.force:
            raise InputError(
                f"{self.path} already holds {', '.join(taken)}. "
                f"Change {self.choice}, or replace the result with {self.consent}."
            )

    def _prepare(self) -> tuple[Path, list[Path]]:
        created, stage = self._missing_folders(), self.path / f".{uuid4().hex}.part"
        with storing(self.path):
            stage.mkdir(parents=True)
        return stage, created

    def _publish(self, stage: Path) -> None:
        self._check()  # another job may have finished here meanwhile
        with storing(self.path):
            for file in stage.rglob("*"):
                flush(file)
            files = list(stage.iterdir())
            stale = set(self._taken()) - {*self.names, *(file.name for file in files)}
            for file in files:
                file.replace(self.path / file.name)
            for name in stale:
                (self.path / name).unlink()
            flush(self.path)
