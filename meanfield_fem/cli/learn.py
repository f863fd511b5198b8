"""`meanfield-fem learn`: from files of data to a folder of results."""

from argparse import Namespace
from typing import Any

from ..core.errors import InputError
from ..core.samples import Samples
from ..core.trajectories import Trajectories
from ..fit.results import REPORT, result_folder, write
from ..learning import learn
from ..parallel import Comm
from ..report.description import SAME_PARTICLES
from .checkpoint import JobCheckpoint
from .data import completed, read_data, with_case
from .progress import showing_progress

_OF_DENSITIES = ("growth", "potential")
_OF_TRAJECTORIES = ("second_order", "alignment", "normalization", "coupling", "reach", "drift")


def run(arguments: Namespace, comm: Comm) -> None:
    """Learn from `arguments.data` and write the result. Collective."""
    folder = result_folder(arguments.out, arguments.force, comm, ("--out", "--force"))
    folder.check()
    checkpoint = JobCheckpoint.of(arguments)
    arguments, case = with_case(arguments, comm)
    data, terms = completed(read_data(arguments, comm), arguments, case, comm)
    experiments = data if isinstance(data, list) else [data]
    assumed = any(isinstance(each, Samples) and not each.independent for each in experiments)
    with showing_progress(comm, arguments.quiet) as progress:
        terms |= _options(arguments, experiments[0]) | {"checkpoint": checkpoint}
        fit = learn(data, arguments.nu, arguments.method, comm=comm, progress=progress, **terms)
    given = {
        key: value
        for key, value in vars(arguments).items()
        if key not in ("command", "data") and value is not False and value not in (None, [])
    }
    if arguments.case:
        given["case_contents"] = case.model_dump(exclude_defaults=True)
    names = write(fit, folder, data, arguments.data, given)
    checkpoint.release(comm)
    if comm.rank == 0:
        note = f"\nThe samples are taken to be {SAME_PARTICLES}." * assumed
        print(f"{fit}{note}\nWrote {len(names)} files. Open {folder.path / REPORT}")


def _options(arguments: Namespace, data: Any) -> dict[str, Any]:
    """Return only those that were given, since densities and trajectories take different ones."""
    values = {key: vars(arguments)[key] for key in (*_OF_DENSITIES, *_OF_TRAJECTORIES)}
    given = {key: v for key, v in values.items() if v is not None and v is not False}
    paths = isinstance(data, Trajectories)
    for key in _OF_DENSITIES if paths else _OF_TRAJECTORIES:
        if key in given:
            raise InputError(
                f"--{key.replace('_', '-')} is for {'densities' if paths else 'trajectories'}, "
                "which these data are not. Leave it out, or see what they are with `inspect`."
            )
    if given.pop("second_order", False):
        given["order"] = 2
    return given
