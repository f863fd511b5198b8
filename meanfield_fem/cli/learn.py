"""`meanfield-fem learn`: from files of data to a kernel's table, figure and reloadable fit."""

from argparse import Namespace
from pathlib import Path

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
        terms = {"growth": arguments.growth, "potential": arguments.potential}
        fit = learn(data, arguments.nu, arguments.method, comm=comm, progress=progress, **terms)
    with folder.staging() as stage:
        fit.save(stage / FIT, comm)
        on_root(comm, lambda: _report(fit, stage))
    if comm.rank == 0:
        print(f"{fit}\nWrote {', '.join(RESULTS)} in {folder.path}")


def _report(fit: Fit, stage: Path) -> None:
    write_table(stage / TABLE, kernel_table(fit))
    fit.plot().savefig(stage / FIGURE)
