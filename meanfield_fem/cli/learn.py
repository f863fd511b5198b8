"""`meanfield-fem learn`: from files of data to a kernel's table, figure and reloadable fit."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from ..fit import Fit
from ..io.folder import ResultFolder
from ..io.reading import read
from ..learning import learn
from ..parallel import Comm, on_root
from ..report.tables import kernel_table, write_table
from .progress import showing_progress

RESULTS = TABLE, FIGURE, FIT = "kernel.csv", "kernel.png", "fit.h5"


def run(arguments: Namespace, comm: Comm) -> None:
    """Learn from `arguments.data` and write the result. Collective."""
    folder = ResultFolder(arguments.out, RESULTS, arguments.force, comm)
    folder.check()
    data = read(
        arguments.data,
        comm,
        names=dict(arguments.names),
        order=arguments.order,
        periodic=arguments.periodic,
    )
    with showing_progress(comm, arguments.quiet) as progress:
        terms = _options(arguments)
        fit = learn(data, arguments.nu, arguments.method, comm=comm, progress=progress, **terms)
    with folder.staging() as stage:
        fit.save(stage / FIT, comm)
        on_root(comm, lambda: _report(fit, stage))
    if comm.rank == 0:
        print(f"{fit}\nWrote {', '.join(RESULTS)} in {folder.path}")


def _options(arguments: Namespace) -> dict[str, Any]:
    """Return only those that were given, since densities and trajectories take different ones."""
    keys = "growth", "potential", "alignment", "normalization", "coupling", "reach"
    options = {key: vars(arguments)[key] for key in keys} | {"order": arguments.second_order and 2}
    return {
        key: value for key, value in options.items() if value is not None and value is not False
    }


def _report(fit: Fit, stage: Path) -> None:
    write_table(stage / TABLE, kernel_table(fit))
    fit.plot().savefig(stage / FIGURE)
