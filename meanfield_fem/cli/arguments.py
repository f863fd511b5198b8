"""The commands and their options."""

from argparse import ArgumentError, ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import NoReturn

from .. import studies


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
        epilog="Exit status: 0 done, 2 bad input, 3 a solver failed, 75 stopped by a signal.",
    )
    commands = top.add_subparsers(dest="command", required=True, title="commands")

    def command(name: str, summary: str) -> ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary.capitalize() + ".")

    forward = command("forward", "solve the mean-field equation that a case file describes")
    forward.add_argument("case", type=Path, metavar="CASE.toml", help="the case file")
    _add_output(forward)
    _add_checkpoint(forward)

    simulate = command("simulate", "simulate the particles that a case file describes")
    simulate.add_argument("case", type=Path, metavar="CASE.toml", help="the case file")
    _add_output(simulate)

    learn = command("learn", "learn the kernel from densities, trajectories or samples")
    _add_data(learn)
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
    paths.add_argument("--drift", action="store_true", help="fit an external field too")
    paths.add_argument("--normalization", metavar="N", help="mean or sum over the other particles")
    paths.add_argument("--coupling", metavar="C", help="gravitational or inertial")
    paths.add_argument("--reach", type=float, metavar="R", help="the kernel vanishes beyond R")
    _add_output(learn)
    _add_checkpoint(learn)

    _add_data(command("inspect", "say what files hold, and what stands in the way of learning"))

    study = command("study", "measure identifiability, rates of convergence or predictions")
    names = [name.replace("_", "-") for name in studies.__all__]
    study.add_argument("study", choices=names, metavar="NAME", help=", ".join(names))
    _add_data(study, "*")
    study.add_argument(
        "--set",
        dest="settings",
        action="extend",
        nargs="+",
        default=[],
        type=_setting,
        metavar="KEY=VALUE",
        help="the study's arguments, as TOML or text; a wrong key lists the valid ones",
    )
    _add_output(study)
    _add_checkpoint(study)
    return top


def _add_data(command: ArgumentParser, count: str = "+") -> None:
    command.add_argument(
        "data",
        nargs=count,
        type=Path,
        metavar="DATA",
        help="tables, arrays, images, series on meshes or atom dumps",
    )
    command.add_argument(
        "--case",
        type=Path,
        metavar="CASE.toml",
        help="masses, fixed bodies and options; one that names its data may be given as DATA",
    )
    hints = command.add_argument_group("what a file does not say")
    hints.add_argument(
        "--name",
        dest="names",
        action="append",
        default=[],
        type=_pair,
        metavar="ROLE=VARIABLE",
        help="which column or variable is u, t, x, y, z, nu, id, frame, run, species and so on; "
        "may be repeated",
    )
    hints.add_argument("--order", metavar="AXES", help="the order of u's axes, such as tx or yxt")
    hints.add_argument("--periodic", action="store_true", help="the domain has no walls")
    hints.add_argument("--interval", type=float, metavar="DT", help="the time between frames")
    hints.add_argument("--times", type=_numbers, metavar="T,T,...", help="the time of each frame")
    hints.add_argument(
        "--pixel", type=float, metavar="L", help="the length of a pixel, or of a coordinate unit"
    )
    hints.add_argument("--box", type=_numbers, metavar="L,L,...", help="the periodic box's sides")
    hints.add_argument(
        "--nu", type=float, metavar="X", help="viscosity (default: the file's, else estimated)"
    )
    hints.add_argument(
        "--masses", type=_masses, metavar="M,M,...", help="in order, or by name as in earth=6e24"
    )
    hints.add_argument("--counts", action="store_true", help="the values are counts in bins")
    hints.add_argument("--masked", action="store_true", help="gaps and NaNs are missing samples")
    hints.add_argument("--samples", action="store_true", help="the points carry no identities")
    hints.add_argument(
        "--independent",
        action="store_true",
        help="they are fresh draws at each time (default: only if their number changes)",
    )
    hints.add_argument("--sheet", metavar="NAME", help="the sheet of a workbook")


def _add_output(command: ArgumentParser) -> None:
    command.add_argument(
        "--out", type=Path, default="out", metavar="DIR", help="folder of results (default: out)"
    )
    command.add_argument("--force", action="store_true", help="replace an existing result")
    command.add_argument("--quiet", action="store_true", help="show no progress")


def _add_checkpoint(command: ArgumentParser) -> None:
    command.add_argument(
        "--checkpoint-every",
        type=float,
        metavar="SECONDS",
        help="how often work is saved in DIR, for the same command to resume (default: 300)",
    )


def _pair(text: str) -> tuple[str, str]:
    role, equals, variable = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"{text!r} is not ROLE=VARIABLE, such as u=cells")
    return role, variable


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"{text!r} is not KEY=VALUE. Put DATA before --set")
    return key.strip().replace("-", "_"), value


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a list of numbers, such as 1,2.5") from None


def _masses(text: str) -> list[float] | dict[str, float]:
    if "=" not in text:
        return _numbers(text)
    pairs = [part.rpartition("=") for part in text.split(",")]
    return {name.strip(): _numbers(mass)[0] for name, _, mass in pairs}
