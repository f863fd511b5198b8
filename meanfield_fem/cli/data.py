"""From the command line's data options to a call of `read`."""

from argparse import Namespace
from dataclasses import fields
from pathlib import Path
from typing import Any

from ..io.hints import Hints
from ..io.reading import read
from ..parallel import Comm


def read_data(arguments: Namespace, comm: Comm, paths: list[Path] | None = None) -> Any:
    """Read `paths`, by default `arguments.data`, with the hints that were given. Collective.

    As `read` does for a list, return a list of experiments, or the one that the files make up.
    """
    hints = {field.name: getattr(arguments, field.name, None) for field in fields(Hints)}
    return read(paths or arguments.data, comm, **hints | {"names": dict(arguments.names)})
