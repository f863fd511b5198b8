"""`meanfield-fem simulate`: from a case file to the trajectories of its particles."""

from argparse import Namespace
from functools import partial

from ..core.errors import SolverError
from ..io.cases.particles import ParticleCase
from ..io.cases.schema import read_case
from ..io.files import naming
from ..io.folder import ResultFolder
from ..io.frames import Spooled
from ..parallel import Comm
from ..particles.simulation import simulate
from .progress import showing_progress

RESULT = "trajectories.h5"


def run(arguments: Namespace, comm: Comm) -> None:
    """Simulate `arguments.case` and write the frames, even those before a blow-up. Collective."""
    case = read_case(arguments.case, ParticleCase, comm)
    folder = ResultFolder(arguments.out, (RESULT,), arguments.force, comm)
    folder.check()
    into = partial(Spooled, folder)
    try:
        with naming(arguments.case), showing_progress(comm, arguments.quiet) as progress:
            paths = simulate(**case.arguments(), into=into, comm=comm, progress=progress)
    except SolverError as error:
        kept = f"The frames up to t = {error.partial.times[-1]:g} are in {folder.path}."
        raise SolverError(f"{error} {kept}") from error
    if comm.rank == 0:
        print(f"{paths}\nWrote {RESULT} in {folder.path}")
