"""The columns of a table of points: their usual names, and their times and labels."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...core.errors import InputError, Unsettled
from ...core.types import Array
from ..hints import USUAL_NAMES, Hints, naming_option, plain
from ..times import Clock
from .parsing import column, contents, numbers, place

_WHO = (
    *("track", "particle", "trajectory", "traj", "pers", "person", "ped", "pedestrian", "agent"),
    *("individual", "animal", "fish", "bird", "body", "atom", "object", "cell"),
)
_JULIAN = ("jdtdb", "jdct", "jdut", "jd", "mjd", "juliandate")
# In order of preference: TrackMate's ID is the spot's, and its TRACK_ID the individual's.
NAMES = {
    "id": (*(who + "id" for who in _WHO), *_WHO[:2], "id", *_WHO[2:], "pid", "name", "label"),
    "t": (*_JULIAN, "t", "time", "positiont", "times", "timestamp", "datetime"),
    "frame": ("frame", "frames", "framenumber", "frameid", "fr", "timestep", "step", "slice"),
    "run": ("run", "runid", "replicate", "trial", "experiment", "movie", "realization"),
    "species": ("species", "type", "kind", "celltype", "element"),
    "mass": ("mass",),
    "nu": USUAL_NAMES["nu"],
}
for _a in "xyz":
    NAMES[_a] = (_a, f"position{_a}", f"pos{_a}", f"{_a}pos", f"{_a}position", f"centroid{_a}")
    NAMES[f"v{_a}"] = (f"v{_a}", f"velocity{_a}", f"vel{_a}", f"{_a}velocity")
    NAMES[f"f{_a}"] = (f"f{_a}", f"force{_a}", f"{_a}force")
_NUMBER = r"(\d+(?:[.,]\d+)?)"
_RATE = re.compile(rf"(?:frame[ _]?rate|fps)(?: ?\(\w+\))?[\s:=]*{_NUMBER}|{_NUMBER} ?fps", re.I)


def with_frame_rate(frame: pd.DataFrame, clock: Clock, hints: Hints) -> Hints:
    """Return the hints, with the interval that a comment gives if they have none."""
    rate = _RATE.search("\n".join(frame.attrs.get("comments", ())))
    per_second = float((rate[1] or rate[2]).replace(",", ".")) if rate else 0
    if clock is Clock.FRAMES and per_second and hints.interval is None and hints.times is None:
        hints = replace(hints, interval=1 / per_second)
    return hints


def row_times(frame: pd.DataFrame, hints: Hints) -> tuple[Array, Clock]:
    time, count = column_for(frame, "t", hints), column_for(frame, "frame", hints)
    if count and "t" not in hints.names and (not time or hints.interval or "frame" in hints.names):
        return numbers(frame, count), Clock.FRAMES
    time = required(frame, "t", hints)
    values = frame[time]
    if values.dtype.kind == "O" and re.match(r"\d{4}-\d\d-\d\d", str(values.iloc[0])):
        values = pd.to_datetime(values, format="ISO8601", utc=True, errors="coerce")
    if values.dtype.kind in "mM":
        if values.isna().any():
            raise InputError(f"{place(frame, int(values.isna().argmax()))} has no valid {time}.")
        if values.dtype.kind == "M":
            values = values - pd.Timestamp(0, tz=values.dt.tz)
        return values.dt.total_seconds().to_numpy(), Clock.TIME
    return numbers(frame, time), Clock.DAYS if plain(time) in _JULIAN else Clock.TIME


def row_labels(frame: pd.DataFrame, name: str) -> Any:
    """Return a column of names or numbers, with whole numbers as integers."""
    values = frame[name]
    if values.isna().any():
        row = place(frame, int(values.isna().argmax()))
        raise InputError(f"{row} has no value in the column {name}. Correct or remove that row.")
    if values.dtype.kind not in "iuf":
        codes, labels = pd.factorize(values.astype("str"))
        labels = labels.str.strip().str.normalize("NFC")
        whole = labels.str.fullmatch(r"-?(0|[1-9]\d{0,17})")
        if not whole.all() and np.count_nonzero(~whole[codes]) == 1 < whole.sum():
            numbers(frame, name)  # one word among numbers is a slip, and is refused by its row
        return (labels.astype(int) if whole.all() else labels).to_numpy()[codes]
    array = values.to_numpy()
    return array.astype(int) if array.dtype.kind == "f" and not (array % 1).any() else array


def with_levels(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the table with the named levels of its index as columns too."""
    levels = [n for n in frame.index.names if isinstance(n, str) and n not in frame.columns]
    return frame.reset_index(levels) if levels else frame


def column_for(frame: pd.DataFrame, role: str, hints: Hints) -> Any:
    return column(frame, role, NAMES[role], hints)


def time_column(frame: pd.DataFrame, hints: Hints) -> Any:
    """Return the column of times, or else that of frames, or None."""
    return column_for(frame, "t", hints) or column_for(frame, "frame", hints)


def own_nu(frame: pd.DataFrame, hints: Hints) -> Array | None:
    """Return the distinct values in the column of ν, if there is one."""
    name = column_for(frame, "nu", hints)
    return None if name is None else np.unique(numbers(frame, name)).squeeze()


def required(frame: pd.DataFrame, role: str, hints: Hints) -> str:
    if (name := column_for(frame, role, hints)) is None:
        raise Unsettled(
            f"has no column for {role}. Name it with {naming_option(role)}.", contents(frame)
        )
    return name


def has(frame: pd.DataFrame, hints: Hints, *roles: str) -> bool:
    return any(column_for(frame, role, hints) is not None for role in roles)


def has_density(frame: pd.DataFrame, hints: Hints) -> bool:
    return "u" in hints.names or any(plain(name) in USUAL_NAMES["u"] for name in frame.columns)
