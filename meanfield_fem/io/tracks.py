"""Trajectories in tables: a row for each individual and time, or a table for each body."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import InputError, Unsettled
from ..core.trajectories import Trajectories
from ..core.types import Array
from .files import naming
from .hints import Hints, naming_option, plain
from .sightings import Sightings
from .tables import column, contents, numbers, place
from .track_arrays import from_arrays, holds_tracks
from .track_units import Clock
from .variables import USUAL_NAMES

__all__ = ["from_arrays", "from_bodies", "from_table", "holds_tracks", "is_body", "is_tracks"]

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
}
for _a in "xyz":
    NAMES[_a] = (_a, f"position{_a}", f"pos{_a}", f"{_a}pos", f"{_a}position", f"centroid{_a}")
    NAMES[f"v{_a}"] = (f"v{_a}", f"velocity{_a}", f"vel{_a}", f"{_a}velocity")
    NAMES[f"f{_a}"] = (f"f{_a}", f"force{_a}", f"{_a}force")
_NUMBER = r"(\d+(?:[.,]\d+)?)"
_RATE = re.compile(rf"(?:frame[ _]?rate|fps)(?: ?\(\w+\))?[\s:=]*{_NUMBER}|{_NUMBER} ?fps", re.I)


def is_tracks(frame: pd.DataFrame, hints: Hints) -> bool:
    """Does the table have ids, times and coordinates that are not a density's grid?"""
    frame = _with_levels(frame)
    if "id" in hints.names:
        return True
    if not (_has(frame, hints, "x") and _has(frame, hints, "t", "frame")):
        return False
    if (who := _column(frame, "id", hints)) is None:
        return False
    if not _has_density(frame, hints):
        return True
    x, ids = frame[_column(frame, "x", hints)], frame[who]
    return x.nunique() > 2 * ids.nunique()


def is_body(frame: pd.DataFrame, hints: Hints) -> bool:
    """Does the table hold one body's coordinates, with a row for each time?"""
    if not (_has(frame, hints, "x") and _has(frame, hints, "t", "frame")):
        return False
    times = frame[_column(frame, "t", hints) or _column(frame, "frame", hints)]
    return not _has_density(frame, hints) and times.nunique() > len(times) / 2


def from_table(frame: pd.DataFrame, hints: Hints) -> Trajectories:
    """Return the tracks in a table with a row for each individual and time."""
    frame = _with_levels(frame)
    who = _required(frame, "id", hints)
    if plain(who) == "trackid":  # TrackMate: further header rows, and spots in no track
        top = frame[_required(frame, "x", hints)].iloc[:3].astype("str")
        frame = frame.iloc[int(top.str.fullmatch(r"X|\(.*\)", na=False).cumprod().sum()) :]
        if (loose := frame[who].isna() | frame[who].isin(["None"])).any():
            frame = frame[~loose]
    sightings, clock, hints = _sightings(frame, _labels(frame, who), hints)
    if name := _column(frame, "run", hints):
        sightings = replace(sightings, runs=_labels(frame, name))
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
    _required(frame, "x", hints)
    axes = [axis for axis in "xyz" if _column(frame, axis, hints)]
    fields = {}
    for field, letter in ("positions", ""), ("velocities", "v"), ("forces", "f"):
        if all(names := [_column(frame, letter + axis, hints) for axis in axes]):
            fields[field] = np.array([numbers(frame, str(name), gaps=True) for name in names]).T
        elif any(names):
            missing, z = axes[names.index(None)], fields["positions"][:, -1]
            if missing != "z" or np.nanmin(z) < np.nanmax(z):
                _required(frame, letter + missing, hints)
            planar = [numbers(frame, str(name), gaps=True) for name in names[:-1]]
            fields[field] = np.array([*planar, 0 * z]).T
    times, clock = _times(frame, hints)
    rate = _RATE.search("\n".join(frame.attrs.get("comments", ())))
    per_second = float((rate[1] or rate[2]).replace(",", ".")) if rate else 0
    if clock is Clock.FRAMES and per_second and hints.interval is None and hints.times is None:
        hints = replace(hints, interval=1 / per_second)
    species, masses = _column(frame, "species", hints), _column(frame, "mass", hints)
    if masses and "mass" not in hints.names and _is_brightness(frame, masses, ids):
        masses = None
    sightings = Sightings(
        ids,
        times,
        fields,
        lambda row: place(frame, row),
        species=_labels(frame, species) if species else None,
        masses=numbers(frame, masses) if masses else None,
    )
    return sightings, clock, hints


def _times(frame: pd.DataFrame, hints: Hints) -> tuple[Array, Clock]:
    time, count = _column(frame, "t", hints), _column(frame, "frame", hints)
    if count and "t" not in hints.names and (not time or hints.interval or "frame" in hints.names):
        return numbers(frame, count), Clock.FRAMES
    time = _required(frame, "t", hints)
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


def _labels(frame: pd.DataFrame, name: str) -> Any:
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


def _is_brightness(frame: pd.DataFrame, name: str, ids: Any) -> bool:
    """trackpy's "mass" is the light in a spot."""
    names = set(map(plain, frame.columns))
    return bool(names & {"ecc", "rawmass", "signal"}) or (
        "particle" in names and frame[name].groupby(ids).nunique().max() > 1
    )


def _with_levels(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the table with the named levels of its index as columns too."""
    levels = [n for n in frame.index.names if isinstance(n, str) and n not in frame.columns]
    return frame.reset_index(levels) if levels else frame


def _column(frame: pd.DataFrame, role: str, hints: Hints) -> Any:
    return column(frame, role, NAMES[role], hints)


def _required(frame: pd.DataFrame, role: str, hints: Hints) -> str:
    if (name := _column(frame, role, hints)) is None:
        raise Unsettled(
            f"has no column for {role}. Name it with {naming_option(role)}.", contents(frame)
        )
    return name


def _has(frame: pd.DataFrame, hints: Hints, *roles: str) -> bool:
    return any(_column(frame, role, hints) is not None for role in roles)


def _has_density(frame: pd.DataFrame, hints: Hints) -> bool:
    return "u" in hints.names or any(plain(name) in USUAL_NAMES["u"] for name in frame.columns)
