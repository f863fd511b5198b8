"""Points in a table or an array for each time, which make up one experiment."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...core.errors import InputError, Unsettled
from ...core.limits import require_memory
from ...core.samples import Samples
from ...core.trajectories import Trajectories
from ...core.types import Array
from ..files import NUMBER, naming
from ..hints import Hints, UnsettledSeries, plain
from ..tables.columns import column_for, has_density, required, time_column, with_levels
from ..tables.parsing import contents, numbers
from ..times import Clock, snapshot_times
from ..variables import mapped
from .tables import coordinates
from .units import from_clouds, oriented


def from_tables(
    frames: list[pd.DataFrame], hints: Hints, read: Callable[[pd.DataFrame, Hints], Any]
) -> Any:
    """Return what `read` finds in the tables end to end, or None unless each is of one time."""
    frames = [with_levels(_headed(frame)) for frame in frames]
    clocks = [time_column(frame, hints) for frame in frames]
    if any(
        has_density(frame, hints) or (clock and frame[clock].nunique() > 1)
        for frame, clock in zip(frames, clocks, strict=True)
    ):
        return None
    first, clock, paths = frames[0], clocks[0], [f.attrs.get("path") for f in frames]
    unnamed = all(re.fullmatch(r"(column)?\d+", plain(name)) for name in first.columns)
    if not (coordinates(first, hints) or clock or unnamed or hints.unlabelled):
        return None
    numbered = len(coordinates(first, hints)) > 3  # x1 … xd would pass for a wide density
    if not (hints.unlabelled or numbered) and _stands_alone(first, hints, read):
        return None
    names = [path or f"table {k}" for k, path in enumerate(paths)]
    try:
        with naming(names[0]):
            axes = coordinates(first, hints) or _bare(first, hints, unnamed)
        frames = [_like(first, f, n, axes, hints) for f, n in zip(frames, names, strict=True)]
        with naming(_title(names)):
            if not (clock and _tell_times(frames, names, clock, hints)):
                times = _times(paths, hints)
                frames = [
                    frame.drop(columns=clock or []).assign(t=time)
                    for frame, time in zip(frames, times, strict=True)
                ]
                hints = replace(hints, times=None, interval=None)
            whole = pd.concat(frames, keys=range(len(frames)), join="inner")
            if unnamed:
                whole = whole.rename(columns={name: f"x{k}" for k, name in enumerate(axes, 1)})
                others = {role: name for role, name in hints.names.items() if role != "x"}
                hints = replace(hints, names=others, samples=True)
            notes = {key: first.attrs[key] for key in {"comments", "decimal"} & set(first.attrs)}
            whole.attrs = notes | {"path": _title(names), "parts": names}
            return read(whole, hints)
    except Unsettled as error:
        raise UnsettledSeries(str(error), f"{len(frames)} tables. {contents(first)}") from None


def from_arrays(sources: list[Any], hints: Hints) -> Samples | None:
    """Return the samples in .npy files or arrays, or None unless each is one cloud."""
    arrays = [mapped(source) if isinstance(source, Path) else source for source in sources]
    if hints.names or "t" in (hints.order or "").lower() or {a.ndim for a in arrays} - {1, 2}:
        return None
    shapes = [(*array.shape, 1)[:2] for array in arrays]
    if not hints.unlabelled and (hints.order or max(columns for _, columns in shapes) > 3):
        return None  # each may be a density or trajectories
    count, rows = None if hints.times is None else np.size(hints.times), shapes[0][0]
    wide = all(3 < n <= columns for n, columns in shapes)
    if not hints.order and count != len(arrays) and (count == rows or (wide and count is None)):
        return None  # each is an experiment on a line, as [time, sample]
    paths = [str(source) if isinstance(source, Path) else None for source in sources]
    names = [path or f"array {k}" for k, path in enumerate(paths)]
    found = f"{len(arrays)} arrays, of which the first is {rows:,} × {shapes[0][1]:,}."
    require_memory(32 * sum(a.size for a in arrays), "These arrays", "Keep fewer samples.")
    try:
        with naming(_title(names)):
            if not hints.unlabelled:
                raise Unsettled("if each holds the points of one time, give --samples.", found)
            clouds = oriented(dict(zip(names, arrays, strict=True)), hints)
            order = np.argsort(times := _times(paths, hints))
            hints = replace(hints, times=None, interval=None)
            return from_clouds([clouds[k] for k in order], times[order], Clock.TIME, hints)
    except Unsettled as error:
        raise UnsettledSeries(str(error), found) from None


def _headed(frame: pd.DataFrame) -> pd.DataFrame:
    """Name a lone column by the word above it, which the parser takes for a title."""
    above = frame.attrs.get("comments", [])[-1:]
    lone = frame.shape[1] == 1 and above and plain(above[0]) == "x"
    return frame.set_axis(["x"], axis=1) if lone else frame


def _stands_alone(frame: pd.DataFrame, hints: Hints, read: Callable[..., Any]) -> bool:
    """Is the table an experiment itself: a wide density, or one frame of measured motion?"""
    try:
        data = read(frame, hints)
    except InputError:
        headings = sum(bool(re.fullmatch(r"(t ?= ?)?[-\d.,e]+", str(n))) for n in frame.columns)
        return headings > 3  # its fault is then reported as a density's
    return not isinstance(data, Trajectories) or not (data.forces is data.velocities is None)


def _title(names: list[str]) -> str:
    return f"{names[0]} and {len(names) - 1} more"


def _bare(frame: pd.DataFrame, hints: Hints, unnamed: bool) -> list[str]:
    """Return all the columns of a table without a header, if they can only be coordinates."""
    if not unnamed:
        return [required(frame, "x", hints)]
    columns = [numbers(frame, name, gaps=True) for name in frame.columns]
    if not hints.unlabelled or any(not (x % 1).any() or not np.ptp(x) for x in columns):
        listed = ",".join(map(plain, frame.columns))
        raise Unsettled(
            "has no header. If its rows are points without identities, give --samples. If a "
            "column is constant or holds whole numbers, also list the coordinates, as in "
            f"--name x={listed}.",
            contents(frame),
        )
    return list(frame.columns)


def _like(
    first: pd.DataFrame, frame: pd.DataFrame, name: str, axes: list[str], hints: Hints
) -> pd.DataFrame:
    """Return a table with the headings of the `first`, and numbers for coordinates."""

    def used(table: pd.DataFrame) -> set[Any]:
        roles = {column_for(table, role, hints) for role in ("t", "frame", "id", "run", "species")}
        return {*roles, *(coordinates(table, hints) or table.columns)} - {None}

    spelled = {str(column).casefold(): column for column in first.columns}
    new = frame.columns.difference(first.columns, sort=False)
    frame = frame.rename(columns={c: spelled.get(str(c).casefold(), c) for c in new})
    with naming(name):
        if odd := used(first) ^ used(frame):
            raise InputError(
                f"differs from the first table in the columns {', '.join(sorted(map(str, odd)))}. "
                "Give every snapshot the same ones, or leave out this table."
            )
        for axis in axes:
            frame[axis] = numbers(frame, axis, gaps=True)
        if frame[axes[:2]].dropna().empty:
            raise InputError("has no row with every coordinate. Leave it out.")
    return frame


def _tell_times(frames: list[pd.DataFrame], names: list[str], clock: str, hints: Hints) -> bool:
    """Does the column `clock` tell the tables apart? Images measured one by one are all frame 1."""
    run = column_for(frames[0], "run", hints)
    keys = [(frame[clock].iloc[0], run and frame[run].iloc[0]) for frame in frames]
    if len(set(keys)) == 1 and not column_for(frames[0], "t", hints):
        return False
    seen: dict[Any, str] = {}
    for key, name in zip(keys, names, strict=True):
        if key in seen:
            raise InputError(
                f"{seen[key]} and {name} both have {clock} = {key[0]}. Give one experiment's "
                "tables, or tell the experiments apart by a run column."
            )
        seen[key] = name
    return True


def _times(paths: Sequence[str | None], hints: Hints) -> Array:
    """Return the time of each file, from the hints and the numbers in the names."""
    names = [re.sub(r"(?<=\d)[p,](?=\d)", ".", path or "") for path in paths]  # 0p5 is 0.5
    numbered = [list(map(float, NUMBER.findall(name))) for name in names]
    if None in paths or not any(numbered) or numbered == numbered[:1] * len(names):
        if len(set(paths)) < len(paths) and None not in paths:
            raise InputError("a file is listed twice. List each once.")
        if hints.times is None and (hints.interval is None or None not in paths):
            raise Unsettled("states no times. Give that of each, in order, with --times.", "")
        return snapshot_times(None, len(paths), hints, "")
    patterns = [NUMBER.split(name.lower()) for name in names]
    if odd := [path for path, p in zip(paths, patterns, strict=True) if p != patterns[0]]:
        raise InputError(
            f"the names {paths[0]} and {odd[0]} differ in more than a number, so their order in "
            "time is unknown. Give one experiment's files, named alike, as in t0, t0.5 and t1."
        )
    varying = (table := np.array(numbered))[:, np.ptp(table, axis=0) > 0]
    distinct, rank = np.unique(varying, axis=0, return_inverse=True)
    if len(distinct) < len(paths):
        twins = [str(paths[k]) for k in np.where(rank == np.bincount(rank).argmax())[0].tolist()]
        raise InputError(f"{' and '.join(twins[:2])} have the same number. Leave out one.")
    if hints.times is None and varying.shape[1] > 1:
        raise Unsettled(
            "several numbers change in the names. Give one experiment's files, and if those are "
            "still numbered so, their times with --times.",
            "",
        )
    stated = distinct[:, 0]
    if hints.interval and ((stated % 1).any() or np.diff(stated).min() > 1):
        raise Unsettled(
            f"the names are numbered {stated[0]:g}, {stated[1]:g} and so on, which does not count "
            "frames. Leave out --interval if those are the times, or else give --times.",
            "",
        )
    return snapshot_times(stated, len(paths), hints, "")[rank]
