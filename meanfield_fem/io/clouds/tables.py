"""Samples in tables: a row for each point, with a time and no id."""

import re

import numpy as np
import pandas as pd

from ...core.errors import InputError, Unsettled
from ...core.samples import Samples
from ..hints import Hints, named, plain
from ..tables.columns import (
    column_for,
    has,
    has_density,
    own_nu,
    required,
    row_labels,
    row_times,
    time_column,
    with_frame_rate,
    with_levels,
)
from ..tables.parsing import contents, numbers, require_whole
from .units import MIXED, from_rows

_ROW = re.compile(r"column1|unnamed0|index|row")


def is_samples(frame: pd.DataFrame, hints: Hints) -> bool:
    """Has the table many points at each time, and no column that may be an id or a density?"""
    frame = with_levels(frame)
    if has_density(frame, hints) or hints.counts or not has(frame, hints, "t", "frame"):
        return False
    if not (axes := coordinates(frame, hints)):
        return False
    if len(axes) > 1 and "," in hints.names.get("x", "") and hints.names["x"] not in axes:
        return True  # only samples list their coordinates
    who = column_for(frame, "id", hints)
    if who and ("id" in hints.names or not frame[who].is_unique):  # else it links no two rows
        return False
    known = [column_for(frame, role, hints) for role in ("t", "frame", "run", "species")]
    time = known[0] or known[1]
    if frame[time].nunique() > len(frame) / 2 or _is_profile(frame, time, axes[:-1]):
        return False
    known += [*axes, who, column_for(frame, "nu", hints)]
    counts = {name: frame[name].nunique() for name in frame.columns if name not in known}
    # Neither a constant nor the number of the row says anything of a point.
    others = [n for n, count in counts.items() if count > 1 and not _ROW.fullmatch(plain(n))]
    if not others:
        return True
    if len(others) == 1 or frame.duplicated(axes).mean() >= 1 / 3:
        return False  # a density or an id under another name, or values at fixed places
    within = [time, *filter(None, known[2:3])]
    return not any(
        counts[name] <= len(frame) / 2 and not frame.duplicated([*within, name]).any()
        for name in others
    )


def from_table(frame: pd.DataFrame, hints: Hints) -> Samples | list[Samples]:
    """Return the samples, or a list of them if a column tells runs apart."""
    frame = with_levels(frame)
    if frame.empty:
        raise InputError("has no rows of points. Check that the right table was exported.")
    if (
        has_density(frame, hints)
        and frame.duplicated(coordinates(frame, hints) or None).mean() >= 1 / 3
    ):
        raise InputError("holds a density, not points. Leave out --samples and --independent.")
    axes = coordinates(frame, hints) or [required(frame, "x", hints)]
    axes = [name for name in axes if name != column_for(frame, "z", hints) or frame[name].count()]
    if not hints.unlabelled:
        _refuse_groups(frame, hints)
    points = np.column_stack([numbers(frame, name, gaps=True) for name in axes])
    times, clock = row_times(frame, hints)
    require_whole(frame, times)
    hints = with_frame_rate(frame, clock, hints)
    if (name := column_for(frame, "species", hints)) and frame[name].nunique() > 1:
        raise InputError(MIXED)
    nu = own_nu(frame, hints)
    if not (name := column_for(frame, "run", hints)):
        return from_rows(points, times, clock, hints, nu)
    groups = pd.Series(times).groupby(row_labels(frame, name)).indices.values()
    runs = [from_rows(points[rows], times[rows], clock, hints, nu) for rows in groups]
    return runs if len(runs) > 1 else runs[0]


def coordinates(frame: pd.DataFrame, hints: Hints) -> list[str]:
    """Return the coordinates' columns: those listed for x, or x, y and z, or x1 to xd."""
    listed = hints.names.get("x", "")
    if "," in listed and listed not in frame.columns:
        columns, found = list(frame.columns), contents(frame)
        axes = [named(name.strip(), columns, "x", found) for name in listed.split(",")]
        if len(set(axes)) < len(axes):
            raise InputError(f"the coordinates {listed} repeat a column. List each once.")
        return axes
    if has(frame, hints, "x"):
        return [name for axis in "xyz" if (name := column_for(frame, axis, hints))]
    if any(re.fullmatch(r"y\d+", plain(name)) for name in frame.columns):
        return []  # x1 and y1 belong together
    tried = [(re.fullmatch(r"x(\d+)", plain(name)), name) for name in frame.columns]
    tried = [(match, name) for match, name in tried if "=" not in str(name)]  # x=5 is a place
    return [name for _, name in sorted((int(match[1]), name) for match, name in tried if match)]


def _refuse_groups(frame: pd.DataFrame, hints: Hints) -> None:
    """Stop at a column of a few words, such as wells or conditions, which may be experiments."""
    if has(frame, hints, "run"):
        return
    time = time_column(frame, hints)
    known = [time, column_for(frame, "species", hints), *coordinates(frame, hints)]
    for name in frame.select_dtypes(exclude="number").columns.difference(known, sort=False):
        count, within = frame[name].nunique(), frame[name].groupby(frame[time]).nunique()
        if count <= len(frame) / 8 and within.median() > 1:
            raise Unsettled(
                f"the column {name} splits the points into {count} groups. If those are separate "
                f"experiments, give --name run={name}. If they all interact, give --samples.",
                contents(frame),
            )


def _is_profile(frame: pd.DataFrame, time: str, places: list[str]) -> bool:
    """Does each of a few `places` have one row a time, as if the last coordinate were a value?"""
    if not places or frame[places[0]].isin(frame[places[0]].iloc[:1]).sum() < 2:
        return False
    return frame.duplicated(places).mean() >= 1 / 3 and not frame.duplicated([time, *places]).any()
