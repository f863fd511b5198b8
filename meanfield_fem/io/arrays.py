"""Densities in NumPy's and MATLAB's files of named arrays."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.grid import GridDensity
from ..parallel import Comm, together
from .files import parsing
from .variables import Hints, grid_density


def read_npz(path: Path, hints: Hints, comm: Comm) -> GridDensity:
    """Read an archive of `numpy.savez` on every rank, never unpickling. Collective."""
    with (
        together(comm),
        parsing(path, "a .npz archive of numeric arrays"),
        path.open("rb") as file,
        np.lib.npyio.NpzFile(file, allow_pickle=False) as variables,
    ):
        density = grid_density(variables, hints)
    return density


def read_mat(path: Path, hints: Hints, comm: Comm) -> GridDensity:
    """Read a MATLAB file up to v7 on every rank, with the fields of its structs. Collective."""
    from scipy.io import loadmat

    with together(comm), parsing(path, "a MATLAB file saved with -v7"), path.open("rb") as file:
        try:
            variables = loadmat(file, simplify_cells=True)
        except NotImplementedError:
            raise InputError("is a v7.3 MATLAB file. Save it again with -v7.") from None
        density = grid_density(dict(_fields(variables)), hints)
    return density


def _fields(struct: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in struct.items():
        if isinstance(value, dict):
            yield from _fields(value, f"{prefix}{name}.")
        elif not name.startswith("__"):
            yield prefix + name, value
