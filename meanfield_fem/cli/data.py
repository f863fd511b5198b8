"""From the command line's data options, and a case file under them, to the data."""

from argparse import Namespace
from dataclasses import fields
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..io.cases.learn import LearnCase
from ..io.cases.schema import read_case
from ..io.files import naming
from ..io.hints import Hints
from ..io.reading import read
from ..parallel import Comm, on_root, together


def with_case(arguments: Namespace, comm: Comm) -> tuple[Namespace, LearnCase]:
    """Return the arguments, with a case file's data and hints where they have none. Collective."""
    paths = [path for path in arguments.data if path.suffix.lower() == ".toml"]
    data = [path for path in arguments.data if path not in paths]
    if arguments.case:
        paths.append(arguments.case)
    if not paths:
        return arguments, LearnCase()
    if len(paths) > 1:
        raise InputError(f"{paths[0]} and {paths[1]} are both case files. Give one.")
    case = read_case(path := paths[0], LearnCase, comm)
    with naming(path):
        if not (data := data or on_root(comm, lambda: case.files(path.parent))):
            raise InputError(
                'names no data. Add data = ["FILE"], or give files on the command line.'
            )
    hints = case.hints() | case.learn.model_dump(include={"nu", "method"})
    if arguments.times is not None or arguments.interval is not None:
        hints |= {"times": None, "interval": None}  # either overrides both
    names = [*hints.pop("names", {}).items(), *arguments.names]
    given = {k: v for k, v in vars(arguments).items() if v is not None and v is not False}
    merged = vars(arguments) | hints | given | {"data": data, "case": path, "names": names}
    return Namespace(**merged), case


def read_data(arguments: Namespace, comm: Comm, paths: list[Path] | None = None) -> Any:
    """Read `paths`, by default `arguments.data`, with the hints that were given. Collective.

    As `read` does for a list, return a list of experiments, or the one that the files make up.
    """
    hints = {field.name: getattr(arguments, field.name, None) for field in fields(Hints)}
    return read(paths or arguments.data, comm, **hints | {"names": dict(arguments.names)})


def completed(data: Any, arguments: Namespace, case: LearnCase, comm: Comm) -> tuple[Any, Any]:
    """Return the data as the case file amends them, and its options of `learn`. Collective."""
    with naming(arguments.case), together(comm):
        data, options = case.completed(data)
    return data, options
