"""Densities in tables: long, with a row for each sample, or wide, with a row for each t or x."""

import re
from collections import Counter
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from ...core import checks
from ...core.errors import InputError, Unsettled
from ...core.grid import GridDensity, Replicates
from ...core.limits import require_memory
from ..hints import USUAL_NAMES, Hints, named, naming_option, plain
from ..tables.columns import own_nu
from ..tables.parsing import column, contents, numbers, place, require_whole
from .units import calibrated

_NAMES = USUAL_NAMES | {
    "t": (*USUAL_NAMES["t"], "hours", "days", "tx", "frame"),
    "x": (*USUAL_NAMES["x"], "position", "pos", "positionx", "xposition", "distance", "xt"),
    "y": (*USUAL_NAMES["y"], "positiony", "yposition"),
    "z": (*USUAL_NAMES["z"], "positionz", "zposition"),
}
_REPLICATES = ("replicate", "rep")
_HEADING = re.compile(r"([^\d+-]*?)([-+]?(?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d+)?)[^\d-]*")


def from_table(frame: pd.DataFrame, hints: Hints) -> Any:
    """Return a GridDensity, Replicates, or a list of them if a column tells runs apart."""
    if any(name is not None for name in frame.index.names):
        frame = frame.reset_index()
    frame = frame.rename(columns=str)
    columns = {role: column(frame, role, _NAMES[role], hints) for role in "txyz"}
    if hints.names.get("frame"):
        columns["t"] = column(frame, "frame", (), hints)
    values = _value_columns(frame, hints)
    long = "u" in hints.names or (values and columns["t"] and columns["x"])
    if not long and (wide := _wide(frame, columns, hints)) is not None:
        return wide
    for role, name in {"u": values or None, "t": columns["t"], "x": columns["x"]}.items():
        if name is None:
            raise Unsettled(
                f"has no column for {role}. A density needs t, x and u, and trajectories need id, "
                f"t and x, or a file for each body. Name each with {naming_option(role)}. "
                "If the rows are points without identities, give --samples.",
                contents(frame),
            )
    coordinates = [name for name in columns.values() if name is not None]
    for name in coordinates:
        require_whole(frame, frame[name])
    run = column(frame, "run", ("run", "experiment"), hints)
    runs = [_long(part, coordinates, values, hints) for part in _groups(frame, run)]
    return runs if len(runs) > 1 else runs[0]


def _groups(frame: pd.DataFrame, name: str | None) -> list[pd.DataFrame]:
    return [frame] if name is None else [part for _, part in frame.groupby(name, dropna=False)]


def _value_columns(frame: pd.DataFrame, hints: Hints) -> list[str]:
    """Return the density's column, or those of its replicates, such as Dens1 and Dens2."""
    if (wanted := hints.names.get("u")) is not None:
        several = isinstance(wanted, str) and wanted not in frame.columns
        listed = wanted.split(",") if several else np.atleast_1d(wanted).tolist()
        return [named(name, list(frame.columns), "u", contents(frame)) for name in listed]
    stems = ("count", "counts", "numcells", "cells", "n") if hints.counts else ()
    for names in stems, _NAMES["u"]:
        if (name := column(frame, "u", names, hints)) is not None:
            return [name]
        for stem in names:
            if numbered := [c for c in frame.columns if re.fullmatch(rf"{stem}\d+", plain(c))]:
                return sorted(numbered, key=plain)
    return []


def _long(frame: pd.DataFrame, coordinates: list[str], values: list[str], hints: Hints) -> Any:
    replicate = next((name for name in frame.columns if plain(name) in _REPLICATES), None)
    grids = [
        grid
        for part in _groups(frame, replicate)
        for grid in _densities(part, coordinates, values, hints)
    ]
    return Replicates(grids) if len(grids) > 1 else grids[0]


def _densities(
    frame: pd.DataFrame, coordinates: list[str], values: list[str], hints: Hints
) -> list[GridDensity]:
    """Put each column of `values` on the grid that the `coordinates` span."""
    levels = {name: pd.factorize(numbers(frame, name), sort=True) for name in coordinates}
    levels = {k: v for k, v in levels.items() if v[1].size > 1 or k in coordinates[:2]}
    codes, axes = zip(*levels.values(), strict=True)
    shape = tuple(axis.size for axis in axes)
    if prod(shape) > 20 * len(frame):
        raise Unsettled(
            f"its {len(frame):,} rows do not lie on a grid of {', '.join(levels)}. Interpolate a "
            f"density to a grid, or name the individuals' column with {naming_option('id')}.",
            contents(frame),
        )
    require_memory(16 * prod(shape) * len(values), "This grid", "Subsample it.")
    cell = np.ravel_multi_index(codes, shape)
    seen = np.zeros(prod(shape), bool)
    seen[cell] = True
    if np.count_nonzero(seen) < len(frame):
        i = int(pd.Index(cell).duplicated().argmax())
        raise InputError(
            f"{place(frame, i)} repeats the {' and '.join(levels)} of row "
            f"{frame.index[(cell == cell[i]).argmax()]}. Remove one, or name the column that "
            f"tells experiments apart with {naming_option('run')}."
        )
    samples = [numbers(frame, name, gaps=True) for name in values]
    if not hints.masked:
        if not seen.all():
            at = zip(levels, axes, np.unravel_index(seen.argmin(), shape), strict=True)
            raise InputError(
                f"has no row for {', '.join(f'{name} = {x[k]:g}' for name, x, k in at)}, and ends "
                f"at row {frame.index[-1]}. If it is not cut short, give --masked to treat absent "
                "rows as missing samples (in Python, masked=True)."
            )
        # A gap in one replicate, beside values in others, can only be a missing sample.
        _refuse_gaps(frame, np.all([np.isnan(u) for u in samples], axis=0), values[0])
    frames = plain(coordinates[0]) == "frame" or "frame" in hints.names
    times, hints = axes[0], replace(hints, masked=True)
    if frames and hints.interval:
        times, hints = times * hints.interval, replace(hints, interval=None)
    densities = []
    for sample in samples:
        u = np.full(prod(shape), np.nan)
        u[cell] = sample
        grid = calibrated(
            u.reshape(shape), axes[1:], times, hints, contents(frame), own_nu(frame, hints)
        )
        densities.append(grid)
    return densities


def _refuse_gaps(frame: pd.DataFrame, gaps: Any, name: str) -> None:
    if gaps.any():
        i = int(gaps.argmax())
        message = (
            f"{place(frame, i)} has no value for {name}. Write 0 if it is zero, or give --masked "
            "if it is a missing sample (in Python, masked=True)."
        )
        cut = i == len(frame) - 1
        raise InputError(message) if cut else Unsettled(message, contents(frame))


def _wide(frame: pd.DataFrame, columns: dict[str, str | None], hints: Hints) -> GridDensity | None:
    """Return the density whose headings are positions or times, if they are."""
    rows = [role for role in "tx" if columns[role] is not None]
    label = columns[rows[0]] if rows else None
    bare = all(re.fullmatch(r"column \d+", name) for name in frame.columns)
    if label is None and not bare:
        label = next((c for c in frame.columns if not _HEADING.fullmatch(c)), frame.columns[0])
    names = [name for name in frame.columns if name != label]
    headings = [match for name in names if (match := _HEADING.fullmatch(name.replace("−", "-")))]
    if len(rows) > 1 or len(headings) <= max(1, len(names) / 2):
        return None
    prefix = Counter(heading[1] for heading in headings).most_common(1)[0][0]
    fitting = {heading.string for heading in headings if heading[1] == prefix}
    if odd := [name for name in names if name.replace("−", "-") not in fitting]:
        if len(fitting) < 4:
            return None
        raise Unsettled(
            f"the heading {odd[0]!r} is not a position or a time, as the others are. Correct it, "
            "or remove that column.",
            contents(frame),
        )
    if bare and len(names) < 4 and not hints.order:
        return None
    found = contents(frame)
    across = {"t": "x", "time": "x", "x": "t"}.get(plain(prefix))
    down = checks.choice("order", hints.order.lower(), ("tx", "xt"))[0] if hints.order else None
    if (down := down or (rows[0] if rows else across)) is None:
        raise Unsettled(
            "does not say what its rows and columns are. Give --order tx if each row is a "
            "snapshot, --order xt if each column is, or name the columns with --name ROLE=NAME.",
            found,
        )
    u = np.column_stack([numbers(frame, name, gaps=True) for name in names])
    if not hints.masked:
        _refuse_gaps(frame, np.isnan(u).any(axis=1), "some column")
    top: Any = np.array([float(heading[2].replace(",", ".")) for heading in headings])
    u, top = u[:, np.argsort(top)], np.sort(top)
    if prefix and "=" not in prefix and top[0] in (0, 1) and (np.diff(top) == 1).all():
        top = None  # u0, u1, u2 count the columns
    side = None
    if label is not None:
        side = numbers(frame, label)
        if (twice := pd.Index(side).duplicated()).any():
            raise InputError(
                f"{place(frame, int(twice.argmax()))} repeats a {label}. Remove it. If the rows "
                "are points without identities, list their coordinates, as in --name x=PC1,PC2."
            )
        u, side = u[np.argsort(side)], np.sort(side)
    if down == "t":
        return calibrated(u, [top], side, hints, found)
    return calibrated(u.T, [side], top, hints, found)
