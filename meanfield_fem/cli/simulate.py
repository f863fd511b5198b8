"""`meanfield-fem simulate`: from a case file to the trajectories of its particles."""

from argparse import Namespace

from ..core.errors import SolverError
from ..core.trajectories import Trajectories
from ..io.cases.particles import ParticleCase
from ..io.cases.schema import read_case
from ..io.files import naming
from ..io.folder import ResultFolder
from ..io.writing import write
from ..parallel import Comm
from ..particles.simulation import simulate
from .progress import showing_progress

RESULT = "trajectories.h5"


def run(arguments: Namespace, comm: Comm) -> None:
    """Simulate `arguments.case` and write the frames, even those before a blow-up. Collective."""
    case = read_case(arguments.case, ParticleCase, comm)
    folder = ResultFolder(arguments.out, (RESULT,), arguments.force, comm)
    folder.check()
    try:
        with naming(arguments.case), showing_progress(comm, arguments.quiet) as progress:
            paths = simulate(**case.arguments(), comm=comm, progress=progress)
    except SolverError as error:
        _write(error.partial, folder)
        kept = f"The frames up to t = {error.partial.times[-1]:g} are in {folder.path}."
        raise SolverError(f"{error} {kept}") from error
    _write(paths, folder)
    if comm.rank == 0:
        print(f"{paths}\nWrote {RESULT} in {folder.path}")


def _write(paths: Trajectories, folder: ResultFolder) -> None:
    with folder.staging() as stage:
        write(stage / RESULT, paths, folder.comm)
