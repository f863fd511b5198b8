"""Reading whichever data the package's own HDF5 container holds."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..parallel import Comm, together
from .archive import DESCRIPTION, open_archive
from .files import parsing
from .hints import Hints
from .kinds import GRID, MESH, SAMPLES, TRAJECTORIES, read_grid, read_samples, read_trajectories
from .stored import StoredArray

_READERS = {GRID: read_grid, TRAJECTORIES: read_trajectories, SAMPLES: read_samples}


def read_archive(path: Path, hints: Hints, comm: Comm) -> Any:
    """Read stored data, whatever number of ranks wrote them. Collective."""
    with ExitStack() as stack:
        with together(comm), parsing(path, DESCRIPTION):
            file = stack.enter_context(open_archive(path, [MESH, *_READERS]))
            allowed = "nu", "samples", "independent"
            if needless := [name for name in hints.given() if name not in allowed]:
                raise InputError(f"describes itself. Leave out: {', '.join(needless)}.")
            reader = _READERS.get(file.attrs["kind"])
            data: Any = reader(file, path) if reader else None
            left = None if reader else StoredArray(file["u"], path)
        if not reader:
            from ..fem.storage import read_density

            with parsing(path, DESCRIPTION):
                data = read_density(file, comm, left)
        stack.pop_all()  # the file closes with the last reference to its arrays
    if hints.nu is not None:
        vars(data)["nu"] = hints.nu
    return data
