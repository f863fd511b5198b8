"""A case file for `learn`, under the options of the command line."""

from argparse import Namespace

from ..core.errors import InputError
from ..io.cases.learn import LearnCase
from ..io.cases.schema import read_case
from ..io.files import naming
from ..parallel import Comm, on_root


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
    names = [*hints.pop("names", {}).items(), *arguments.names]
    given = {k: v for k, v in vars(arguments).items() if v is not None and v is not False}
    merged = vars(arguments) | hints | given | {"data": data, "case": path, "names": names}
    return Namespace(**merged), case
