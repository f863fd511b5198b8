"""Trajectories in tables: a row for each individual and time, or a table for each body."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...core.errors import InputError
from ...core.trajectories import Trajectories
from ..files import naming
from ..hints import Hints, plain
from ..tables.columns import (
    column_for,
    has,
    has_density,
    required,
    row_labels,
    row_times,
    time_column,
    with_frame_rate,
    with_levels,
)
from ..tables.parsing import numbers, place, require_whole
from ..times import Clock
from .sightings import Sightings


def is_tracks(frame: pd.DataFrame, hints: Hints) -> bool:
    """Does the table have ids, times and coordinates that are not a density's grid?"""
    frame = with_levels(frame)
    if "id" in hints.names:
        return True
    if not (has(frame, hints, "x") and has(frame, hints, "t", "frame")):
        return False
    if (who := column_for(frame, "id", hints)) is None:
        return False
    if not has_density(frame, hints):
        return True
    x, ids = frame[column_for(frame, "x", hints)], frame[who]
    return x.nunique() > 2 * ids.nunique()


def is_body(frame: pd.DataFrame, hints: Hints) -> bool:
    """Does the table hold one body's coordinates, with a row for each time?"""
    if not (has(frame, hints, "x") and has(frame, hints, "t", "frame")):
        return False
    times = frame[time_column(frame, hints)]
    return not has_density(frame, hints) and times.nunique() > len(times) / 2


def from_table(frame: pd.DataFrame, hints: Hints) -> Trajectories:
    """Return the tracks in a table with a row for each individual and time."""
    frame = with_levels(frame)
    who = required(frame, "id", hints)
    if plain(who) == "trackid":  # TrackMate: further header rows, and spots in no track
        top = frame[required(frame, "x", hints)].iloc[:3].astype("str")
        frame = frame.iloc[int(top.str.fullmatch(r"X|\(.*\)", na=False).cumprod().sum()) :]
        if (loose := frame[who].isna() | frame[who].isin(["None"])).any():
            frame = frame[~loose]
    sightings, clock, hints = _sightings(frame, row_labels(frame, who), hints)
    for keys in sightings.times, sightings.ids:  # tracks may well end, unless no other does
        require_whole(frame, keys, even=True)
    if name := column_for(frame, "run", hints):
        sightings = replace(sightings, runs=row_labels(frame, name))
    return sightings.trajectories(clock, hints)


def from_bodies(frames: Mapping[str, pd.DataFrame], hints: Hints) -> Trajectories:
    """Return the bodies in the order given. Each is absent at the times that its table lacks."""
    parts, kinds = [], []
    for k, (name, frame) in enumerate(frames.items()):
        with naming(frame.attrs.get("path", name)):
            part, clock, stated = _sightings(frame, np.full(len(frame), k), hints)
            shapes = {field: values.shape[1] for field, values in part.fields.items()}
            kinds.append(
                (clock, stated.interval, shapes, part.species is None, part.masses is None)
            )
            if kinds[-1] != kinds[0]:
                raise InputError(
                    f"has other columns, or another frame rate, than {next(iter(frames))}. "
                    "Give every body's table the same ones."
                )
        parts.append(part)
    starts = np.cumsum([0, *(len(part.times) for part in parts)])

    def joined(name: str) -> Any:
        columns = [getattr(part, name) for part in parts]
        return None if columns[0] is None else np.concatenate(columns)

    def where(row: int) -> str:
        k = int(np.searchsorted(starts, row, "right")) - 1
        return parts[k].place(row - starts[k])

    return Sightings(
        pd.Categorical.from_codes(joined("ids"), list(frames), ordered=True),
        joined("times"),
        {name: np.concatenate([p.fields[name] for p in parts]) for name in parts[0].fields},
        where,
        species=joined("species"),
        masses=joined("masses"),
    ).trajectories(clock, stated, packed=False)


def _sightings(frame: pd.DataFrame, ids: Any, hints: Hints) -> tuple[Sightings, Clock, Hints]:
    """Return a table's rows, what their times count, and the hints with its frame rate."""
    if frame.empty:
        raise InputError("has no rows of tracks. Check that the right table was exported.")
    required(frame, "x", hints)
    axes = [axis for axis in "xyz" if column_for(frame, axis, hints)]
    fields = {}
    for field, letter in ("positions", ""), ("velocities", "v"), ("forces", "f"):
        if all(names := [column_for(frame, letter + axis, hints) for axis in axes]):
            fields[field] = np.array([numbers(frame, str(name), gaps=True) for name in names]).T
        elif any(names):
            missing, z = axes[names.index(None)], fields["positions"][:, -1]
            if missing != "z" or np.nanmin(z) < np.nanmax(z):
                required(frame, letter + missing, hints)
            planar = [numbers(frame, str(name), gaps=True) for name in names[:-1]]
            fields[field] = np.array([*planar, 0 * z]).T
    times, clock = row_times(frame, hints)
    hints = with_frame_rate(frame, clock, hints)
    species, masses = column_for(frame, "species", hints), column_for(frame, "mass", hints)
    if masses and "mass" not in hints.names and _is_brightness(frame, masses, ids):
        masses = None
    sightings = Sightings(
        ids,
        times,
        fields,
        lambda row: place(frame, row),
        species=row_labels(frame, species) if species else None,
        masses=numbers(frame, masses) if masses else None,
    )
    return sightings, clock, hints


def _is_brightness(frame: pd.DataFrame, name: str, ids: Any) -> bool:
    """trackpy's "mass" is the light in a spot."""
    names = set(map(plain, frame.columns))
    return bool(names & {"ecc", "rawmass", "signal"}) or (
        "particle" in names and frame[name].groupby(ids).nunique().max() > 1
    )
