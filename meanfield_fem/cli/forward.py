"""`meanfield-fem forward`: from a case file to a density, its ParaView files and its history."""

from argparse import Namespace
from pathlib import Path

import dolfinx
import numpy as np

from ..core.errors import SolverError
from ..fem.boxes import box_mesh
from ..fem.density import MeshDensity
from ..fem.msh import read_mesh
from ..fem.solver import ForwardSolver
from ..io.cases.forward import ForwardCase, MeshTable
from ..io.cases.schema import read_case
from ..io.files import naming
from ..io.folder import ResultFolder
from ..io.paraview import write_paraview
from ..io.writing import write
from ..parallel import Comm, on_root
from ..report.tables import write_table
from .checkpoint import JobCheckpoint
from .progress import showing_progress

RESULTS = DENSITY, PARAVIEW, HISTORY = "density.h5", "density.vtkhdf", "history.csv"


def run(arguments: Namespace, comm: Comm) -> None:
    """Solve `arguments.case` and write the snapshots, even those of a failed solve. Collective."""
    case = read_case(arguments.case, ForwardCase, comm)
    folder = ResultFolder(arguments.out, RESULTS, arguments.force, comm)
    folder.check()
    checkpoint = JobCheckpoint.of(arguments)
    try:
        with naming(arguments.case), showing_progress(comm, arguments.quiet) as progress:
            mesh = _mesh(case.mesh, arguments.case.parent, comm)
            initial = case.initial.function(mesh.geometry.dim)
            options = case.solver.model_dump(exclude_none=True)
            if case.potential:
                options["potential"] = case.potential.function(mesh.geometry.dim)
            if case.growth:
                options["growth"] = case.growth.term()
            solver = ForwardSolver(
                mesh, case.kernel.function(), case.nu, periodic=case.mesh.periodic, **options
            )
            times, scratch = case.time.values(), on_root(comm, folder.nearest)
            density = solver.solve(initial, times, progress, checkpoint=checkpoint, scratch=scratch)
    except SolverError as error:
        if error.partial is None:
            raise
        _write(error.partial, folder)
        checkpoint.remove(comm)
        kept = f"The snapshots up to t = {error.partial.times[-1]:g} are in {folder.path}."
        raise SolverError(f"{error} {kept}") from error
    _write(density, folder)
    checkpoint.release(comm)
    if comm.rank == 0:
        print(f"Solved to t = {density.times[-1]:g}.\nWrote {', '.join(RESULTS)} in {folder.path}")


def _mesh(table: MeshTable, beside: Path, comm: Comm) -> dolfinx.mesh.Mesh:
    if table.file is not None:
        return read_mesh(beside / Path(table.file).expanduser(), comm)
    return box_mesh(np.transpose(table.ranges), table.counts, comm, table.simplices)


def _write(density: MeshDensity, folder: ResultFolder) -> None:
    history = {"t": density.times, "mass": density.mass(), "free_energy": density.free_energy()}
    with folder.staging() as stage:
        write(stage / DENSITY, density)
        write_paraview(stage / PARAVIEW, density)
        on_root(folder.comm, lambda: write_table(stage / HISTORY, history))
