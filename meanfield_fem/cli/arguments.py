"""The commands and their options."""

from argparse import ArgumentError, ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import NoReturn


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Raise instead of printing, so that only one rank reports the mistake."""
        hint = "" if message.endswith("--help`.") else f". See `{self.prog} --help`."
        raise ArgumentError(None, message + hint)


def parser() -> ArgumentParser:
    """Return the parser of the whole command line."""
    top = _Parser(
        prog="meanfield-fem",
        description="Solve aggregation-diffusion equations, and learn interaction kernels from "
        "data. Every command runs unchanged under mpirun.",
        epilog="Exit status: 0 done, 2 bad input, 3 a solver failed.",
    )
    commands = top.add_subparsers(dest="command", required=True, title="commands")

    def command(name: str, summary: str) -> ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary.capitalize() + ".")

    forward = command("forward", "solve the mean-field equation that a case file describes")
    forward.add_argument("case", type=Path, metavar="CASE.toml", help="the case file")
    _add_output(forward)

    simulate = command("simulate", "simulate the particles that a case file describes")
    simulate.add_argument("case", type=Path, metavar="CASE.toml", help="the case file")
    _add_output(simulate)

    learn = command("learn", "learn the kernel from snapshots of a density, or from trajectories")
    _add_data(learn)
    learn.add_argument(
        "--nu", type=float, metavar="X", help="viscosity (default: the file's, else estimated)"
    )
    learn.add_argument(
        "--method",
        metavar="M",
        help="probabilistic, likelihood, wasserstein, weak or strong (default: the better of the "
        "first two)",
    )
    learn.add_argument("--growth", action="store_true", help="fit logistic growth too")
    learn.add_argument("--potential", action="store_true", help="fit a polynomial potential too")
    paths = learn.add_argument_group("trajectories")
    paths.add_argument("--second-order", action="store_true", help="forces set accelerations")
    paths.add_argument("--alignment", action="store_true", help="fit an alignment kernel too")
    paths.add_argument("--normalization", metavar="N", help="mean or sum over the other particles")
    paths.add_argument("--coupling", metavar="C", help="gravitational or inertial")
    paths.add_argument("--reach", type=float, metavar="R", help="the kernel vanishes beyond R")
    _add_output(learn)
    return top


def _add_data(command: ArgumentParser) -> None:
    command.add_argument(
        "data", nargs="+", type=Path, metavar="DATA", help=".h5, .npz or .mat; one per experiment"
    )
    hints = command.add_argument_group("files of plain arrays")
    hints.add_argument(
        "--name",
        dest="names",
        action="append",
        default=[],
        type=_pair,
        metavar="ROLE=VARIABLE",
        help="which variable is u, t, x, y, z or nu; may be repeated",
    )
    hints.add_argument("--order", metavar="AXES", help="the order of u's axes, such as tx or yxt")
    hints.add_argument("--periodic", action="store_true", help="the domain has no walls")


def _add_output(command: ArgumentParser) -> None:
    command.add_argument(
        "--out", type=Path, default="out", metavar="DIR", help="folder of results (default: out)"
    )
    command.add_argument("--force", action="store_true", help="replace an existing result")
    command.add_argument("--quiet", action="store_true", help="show no progress")


def _pair(text: str) -> tuple[str, str]:
    role, equals, variable = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"{text!r} is not ROLE=VARIABLE, such as u=cells")
    return role, variable
