"""The `meanfield-fem` command.

`arguments` declares the commands, on the standard library alone so that `--help` is instant.
Each is carried out by `run(arguments, comm)` in the module of its name.
"""

from argparse import ArgumentError
from collections.abc import Sequence
from importlib import import_module

from ..core.errors import InputError
from .arguments import parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command on all ranks, and return 0 if done, 2 for bad input, 3 if a solver failed.

    75 says that a signal stopped it, and that the same command will take up its work.
    """
    try:
        arguments = parser().parse_args(argv)
    except ArgumentError as error:
        from .job import fail

        return fail(InputError(str(error)))
    from .job import supervise

    return supervise(
        lambda comm: import_module(f".{arguments.command}", __name__).run(arguments, comm)
    )
