"""The frames of an extended XYZ file."""

from collections.abc import Iterator
from itertools import islice
from typing import TextIO

import numpy as np
from ase.io import iread

from ...core.errors import InputError
from .atom_frames import CUT, Frame, ends_early, parsed

_XYZ_NAMES = {
    "positions": ("positions",),
    "velocities": ("velo", "vel", "velocities", "velocity"),
    "forces": ("forces", "force", "ref_forces"),
    "id": ("id", "ids"),
    "mass": ("masses", "mass"),
}


def xyz_frames(file: TextIO) -> Iterator[Frame]:
    _check_xyz(file)
    line = 3
    for k, atoms in enumerate(iread(file, ":", format="extxyz", parallel=False)):
        results = atoms.calc.results if atoms.calc else {}
        arrays = {name.lower(): values for name, values in (atoms.arrays | results).items()}
        columns = {"species": np.array(atoms.get_chemical_symbols())}
        if atoms.has("momenta"):
            columns["velocities"] = atoms.get_velocities()
        for role, names in _XYZ_NAMES.items():
            if held := [arrays[name] for name in names if name in arrays]:
                columns[role] = held[0]
        info = {key.lower(): value for key, value in atoms.info.items()}
        time, step = (
            float(value) if isinstance(value, int | float | np.number) else None
            for value in (info.get("time"), info.get("step", info.get("timestep")))
        )
        box = atoms.cell.array * atoms.pbc[:, None]
        yield Frame(line, time, k if step is None else step, box, columns if len(atoms) else {})
        line += len(atoms) + 2


def _check_xyz(file: TextIO) -> None:
    """Refuse a broken frame by its row, where ASE would name none, or stop without a word."""
    line, blank = 0, 0
    for count in file:
        line += 1
        if not count.strip():
            blank = blank or line
        elif blank or not count.strip().isdigit():
            raise InputError(f"row {blank or line} must hold the number of atoms in a frame.")
        else:
            rows = list(islice(file, int(count) + 1))[1:]
            if len(rows) < int(count) or ends_early(rows):
                raise InputError(f"ends within the frame at row {line}. {CUT}")
            if rows:
                kinds = ["U16" if word[0].isalpha() else "f8" for word in rows[0].split()]
                parsed(rows, [("", kind) for kind in kinds], line + 2)
            line += len(rows) + 1
    file.seek(0)
