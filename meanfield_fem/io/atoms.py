"""Atoms in LAMMPS text dumps and extended XYZ files, in the units that they were written in."""

from collections.abc import Iterator
from dataclasses import dataclass
from io import TextIOWrapper
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
from ase.io import iread
from ase.io.formats import open_with_compression
from ase.io.lammpsrun import construct_cell

from ..core.errors import InputError, Unsettled
from ..core.limits import require_memory
from ..core.trajectories import FIELDS, Trajectories
from ..core.types import Array
from .files import parsing
from .hints import Hints
from .sightings import Sightings
from .track_units import Clock

_CUT = "The file is cut short: copy it again, or remove its last frame."
_XYZ_NAMES = {
    "positions": ("positions",),
    "velocities": ("velo", "vel", "velocities", "velocity"),
    "forces": ("forces", "force", "ref_forces"),
    "id": ("id", "ids"),
    "mass": ("masses", "mass"),
}


@dataclass(frozen=True, eq=False)
class _Frame:
    line: int
    """That of its first atom."""
    time: float | None
    step: float
    box: Array
    columns: dict[str, Any]
    """Any of the FIELDS, "id", "species" and "mass"."""


def read_atoms(path: Path, hints: Hints) -> Trajectories:
    """Read a dump or an XYZ file, which may be compressed."""
    with (
        parsing(path, "a LAMMPS text dump or an XYZ file"),
        TextIOWrapper(open_with_compression(str(path), "rb"), "utf-8-sig") as file,
    ):
        dump = file.readline().startswith("ITEM:")
        file.seek(0)
        frames, size = [], 0
        for frame in _dump_frames(file) if dump else _xyz_frames(file):
            frames.append(frame)
            size += sum(column.nbytes for column in frame.columns.values())
            require_memory(4 * size, f"Reading {len(frames):,} frames", "Write fewer to a file.")
        return _joined([frame for frame in frames if frame.columns], hints, ordered=not dump)


def _joined(frames: list[_Frame], hints: Hints, ordered: bool) -> Trajectories:
    """Return the frames as tracks. If `ordered`, an atom without an id keeps its row."""
    if not frames:
        raise InputError("holds no atoms. Check that the right file was copied.")
    for frame in frames:
        if other := frame.columns.keys() ^ frames[0].columns.keys():
            raise InputError(
                f"only one of the frames at rows {frames[0].line} and {frame.line} has "
                f"{min(other)}. Write the same columns in every frame."
            )
    timed = all(frame.time is not None for frame in frames)
    times = np.array([frame.time if timed else frame.step for frame in frames], float)
    if (back := np.flatnonzero(~(np.diff(times) > 0))).size:
        raise InputError(
            f"the frame at row {frames[back[0] + 1].line} has time {times[back[0] + 1]:.12g}, "
            f"after {times[back[0]]:.12g}. Remove a repeated frame, or give each run its own file."
        )
    sizes = [len(frame.columns["positions"]) for frame in frames]
    which, starts = np.repeat(np.arange(len(frames)), sizes), np.cumsum([0, *sizes])
    columns = {
        name: np.concatenate([frame.columns.pop(name) for frame in frames])
        for name in list(frames[0].columns)
    }
    if "id" not in columns:
        if not ("forces" in columns or hints.unlabelled or (ordered and len(set(sizes)) == 1)):
            raise Unsettled(
                "its atoms have no ids, so they cannot be followed. Write the id column too, "
                "or give --samples.",
                f"{len(frames):,} frames of up to {max(sizes):,} atoms",
            )
        kinds = pd.factorize(columns.get("species", np.zeros_like(which)), sort=True)[0]
        ranks = pd.Series(kinds).groupby([which, kinds]).cumcount().to_numpy()
        columns["id"] = 1 + np.arange(len(which)) - starts[which]
        if not np.array_equal(kinds, np.tile(kinds[: sizes[0]], len(frames))):
            columns["id"] = kinds * max(sizes) + ranks
    boxes = np.array([frame.box for frame in frames])
    return Sightings(
        columns["id"],
        times[which],
        {name: columns[name] for name in FIELDS if name in columns},
        lambda row: f"row {frames[which[row]].line + row - starts[which[row]]}",
        species=columns.get("species"),
        masses=columns.get("mass"),
    ).trajectories(
        Clock.TIME if timed else Clock.STEPS,
        hints,
        None if not boxes.any() else boxes[0] if (boxes == boxes[0]).all() else boxes,
    )


def _dump_frames(file: TextIO) -> Iterator[_Frame]:
    """Walk a dump's items. ASE's own reader drops the ids and the time, and converts the units."""
    line = 0
    items: dict[str, Any] = {}

    def take(count: int) -> list[str]:
        nonlocal line
        rows = list(islice(file, count))
        line += len(rows)
        if len(rows) < count or _ends_early(rows):
            raise InputError(f"ends within a frame, at row {line}. {_CUT}")
        return rows

    for heading in file:
        line += 1
        match heading.split():
            case []:
                continue
            case ["ITEM:", "UNITS"]:
                take(1)
            case ["ITEM:", ("TIME" | "TIMESTEP" | "NUMBER") as name, *_]:
                items[name] = _parsed(take(1), float, line).item()
            case ["ITEM:", "BOX", "BOUNDS", *words]:
                items["BOX"] = _dump_box(words, _parsed(take(3), float, line - 2))
            case ["ITEM:", "ATOMS", *names] if items.keys() >= {"TIMESTEP", "NUMBER", "BOX"}:
                first, (edges, origin, periodic) = line + 1, items["BOX"]
                rows = take(int(items["NUMBER"]))
                columns = _dump_columns(rows, names, first, edges, origin) if rows else {}
                dim = columns["positions"].shape[1] if rows else 3
                box = (edges * periodic[:, None])[:dim, :dim]
                yield _Frame(first, items.get("TIME"), items["TIMESTEP"], box, columns)
                items = {}
            case _:
                raise InputError(
                    f"row {line} is {heading.strip()[:40]!r}, where an item of a dump of atoms is "
                    "due. The file is cut short, or a frame's number of atoms is wrong."
                )
    if items:
        raise InputError(f"ends within a frame, at row {line}. {_CUT}")


def _dump_box(words: list[str], bounds: Array) -> tuple[Array, Array, Any]:
    """Return the edge vectors, the origin, and which edges are periodic."""
    flags = [word for word in words if len(word) == 2 and set(word) <= set("pfsm")]
    periodic = np.array([flag == "pp" for flag in flags or ["pp"] * 3])
    if "abc" in words:
        return bounds[:, :3], bounds[:, 3], periodic
    tilts = bounds[:, 2] if bounds.shape[1] > 2 else np.zeros(3)
    edges, origin = construct_cell(bounds[:, :2].ravel(), tilts)
    return edges, origin, periodic


def _dump_columns(
    rows: list[str], names: list[str], line: int, edges: Array, origin: Array
) -> dict[str, Any]:
    kinds = {"id": "i8", "type": "i8", "element": "U16", "typelabel": "U16"}
    if "type" in names and rows[0].split()[names.index("type") :][:1] > ["A"]:
        kinds["type"] = "U16"  # type labels
    table = _parsed(rows, [(name, kinds.get(name, "f8")) for name in names], line).ravel()

    def vectors(pattern: str) -> Array | None:
        axes = [name for axis in "xyz" if (name := pattern.format(axis)) in names]
        if axes[:2] != [pattern.format(axis) for axis in "xy"]:
            return None
        return np.column_stack([table[name] for name in axes])

    for style in "", "u", "s", "su":
        if (x := vectors("{}" + style)) is not None:
            dim = x.shape[1]
            columns = {"positions": x @ edges[:dim, :dim] + origin[:dim] if "s" in style else x}
            break
    else:
        raise Unsettled(
            "has no coordinates. Dump x y z, or xu, xs or xsu and their like.",
            f"atoms with the columns {' '.join(names)}",
        )
    for field, pattern in ("velocities", "v{}"), ("forces", "f{}"):
        if (values := vectors(pattern)) is not None and values.shape[1] >= dim:
            columns[field] = values[:, :dim]
    roles = {"id": "id", "mass": "mass"} | dict.fromkeys(
        ("element", "typelabel", "type"), "species"
    )
    return columns | {role: table[name].copy() for name, role in roles.items() if name in names}


def _parsed(rows: list[str], dtype: Any, line: int) -> Any:
    """Return the values in `rows`, of which the first is the file's `line`."""
    try:
        return np.loadtxt(rows, dtype, comments=None, ndmin=2)
    except ValueError:
        if len(rows) == 1:
            raise InputError(
                f"row {line} is {rows[0].strip()[:80]!r}, which has text in place of a number, or "
                "the wrong number of columns. Mend it, or copy the file again."
            ) from None
        for k, row in enumerate(rows):
            _parsed([row], dtype, line + k)
        raise


def _ends_early(rows: list[str]) -> bool:
    """Does the last row stop short of its line's end, with fewer decimals than all the others?"""
    if len(rows) < 2 or rows[-1].endswith("\n"):
        return False
    *whole, last = (len("".join(row.split()[-1:]).partition(".")[2]) for row in rows[-50:])
    return last < min(whole)


def _xyz_frames(file: TextIO) -> Iterator[_Frame]:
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
        yield _Frame(line, time, k if step is None else step, box, columns if len(atoms) else {})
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
            if len(rows) < int(count) or _ends_early(rows):
                raise InputError(f"ends within the frame at row {line}. {_CUT}")
            if rows:
                kinds = ["U16" if word[0].isalpha() else "f8" for word in rows[0].split()]
                _parsed(rows, [("", kind) for kind in kinds], line + 2)
            line += len(rows) + 1
    file.seek(0)
