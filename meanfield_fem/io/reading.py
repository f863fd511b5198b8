"""`read`: whichever data a file holds."""

import os
from collections.abc import Iterable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..parallel import Comm, world
from .files import PathLike
from .variables import Hints

# The module and the function (path, hints, comm) -> data of each suffix, imported when needed.
READERS = {
    ".h5": ("densities", "read_hdf5"),
    ".hdf5": ("densities", "read_hdf5"),
    ".mat": ("arrays", "read_mat"),
    ".npz": ("arrays", "read_npz"),
}


def read(
    paths: PathLike | Iterable[PathLike],
    comm: Comm | None = None,
    *,
    names: Mapping[str, str] | None = None,
    order: str | None = None,
    periodic: bool = False,
) -> Any:
    """Return the data in a file, or a list of experiments for a list of files. Collective.

    The options are for files of plain arrays. `names` says which variable is "u", "t", "x", "y",
    "z" or "nu", as in {"u": "cells"}. `order` gives the axes of u, as in "xyt", where their
    lengths do not. `periodic` says that the domain has no walls.
    """
    hints = Hints(dict(names or {}), order, periodic)
    if isinstance(paths, str | os.PathLike):
        return _read_file(Path(paths), hints, world(comm))
    experiments = [_read_file(Path(path), hints, world(comm)) for path in paths]
    if not experiments:
        raise InputError("The list of files to read is empty. Check the pattern that made it.")
    return experiments


def _read_file(path: Path, hints: Hints, comm: Comm) -> Any:
    if path.suffix.lower() not in READERS:
        raise InputError(
            f"{path}: is not a kind of file that can be read. Give one of: {', '.join(READERS)}."
        )
    module, function = READERS[path.suffix.lower()]
    return getattr(import_module(f".{module}", __package__), function)(path, hints, comm)
