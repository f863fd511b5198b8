"""Atoms in LAMMPS text dumps and extended XYZ files, in the units that they were written in."""

from io import TextIOWrapper
from pathlib import Path

import numpy as np
import pandas as pd
from ase.io.formats import open_with_compression

from ...core.errors import InputError, Unsettled
from ...core.limits import require_memory
from ...core.trajectories import FIELDS, Trajectories
from ..files import parsing
from ..hints import Hints
from ..times import Clock
from .atom_frames import Frame
from .dumps import dump_frames
from .sightings import Sightings
from .xyz import xyz_frames


def read_atoms(path: Path, hints: Hints) -> Trajectories:
    """Read a dump or an XYZ file, which may be compressed."""
    with (
        parsing(path, "a LAMMPS dump or an XYZ file"),
        TextIOWrapper(open_with_compression(str(path), "rb"), "utf-8-sig") as file,
    ):
        dump = file.readline().startswith("ITEM:")
        file.seek(0)
        frames, size = [], 0
        for frame in dump_frames(file) if dump else xyz_frames(file):
            frames.append(frame)
            size += sum(column.nbytes for column in frame.columns.values())
            require_memory(4 * size, f"Reading {len(frames):,} frames", "Write fewer to a file.")
        return _joined([frame for frame in frames if frame.columns], hints, ordered=not dump)


def _joined(frames: list[Frame], hints: Hints, ordered: bool) -> Trajectories:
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
