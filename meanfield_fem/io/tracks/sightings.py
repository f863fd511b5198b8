"""From rows that each place one individual at one time, to Trajectories."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...core.errors import InputError, Unsettled
from ...core.limits import require_memory
from ...core.trajectories import Trajectories
from ...core.types import Array
from ..hints import Hints
from ..times import Clock
from .units import in_units, stated_masses

ROOMY = 2**22  # up to so many (track, frame) cells, every track is a particle of its own


@dataclass(frozen=True, eq=False)
class Sightings:
    """Columns of equal length, in any order. `fields` maps the FIELDS to values[row, dim]."""

    ids: Any
    times: Array
    fields: dict[str, Array]
    place: Callable[[int], str]
    """Where a row stands in its file."""
    runs: Any = None
    species: Any = None
    masses: Array | None = None

    def trajectories(
        self, clock: Clock, hints: Hints, box: Array | None = None, packed: bool = True
    ) -> Trajectories:
        """Return the tracks in the order of their ids. If `packed`, they may share particles."""
        for name, values in self.fields.items():
            if np.isinf(values).any():
                row = int(np.isinf(values).any(axis=1).argmax())
                raise InputError(f"{self.place(row)} has infinite {name}. Remove that row.")
        track, names = _ranks(self.ids)
        run, times = np.zeros(len(track), np.intp), self.times
        if self.runs is not None:
            run = _ranks(self.runs)[0]
            track, pairs = _ranks(run * len(names) + track)
            names = names[pairs % len(names)]
            # The law does not change with time, so all runs may start together.
            starts = pd.Series(times).groupby(run).min().to_numpy()
            times = times - (starts - starts.min())[run]
        frame, times = _frames(times, track)
        first, last = np.full(len(names), len(times)), np.zeros(len(names), int)
        np.minimum.at(first, track, frame)
        np.maximum.at(last, track, frame)
        if len(track) < 0.5 * np.sum(last - first + 1) and len(names) > 1:
            _require_shared(track, frame, len(times))

        example = np.zeros(len(names), int)
        example[track] = np.arange(len(track))
        species = self._constant("species", self.species, track, example)
        masses = self._constant("mass", self.masses, track, example)
        masses = stated_masses(hints, names, species, masses)
        if species is not None and (species == species[0]).all():
            species = None
        slot = np.arange(len(names))
        if packed:
            slot = _slots(run[example], [species, masses], first, last)
        shape = int(run[example].max()) + 1, len(times), int(slot.max()) + 1
        dim = self.fields["positions"].shape[1]
        require_memory(
            math.prod(shape) * (8 * dim * len(self.fields) + 1),
            f"Holding {shape[0] * shape[2]:,} particles at {shape[1]:,} times",
            "Split the file by time, and pass the parts as experiments.",
        )
        cell = (run[example] * shape[1] * shape[2] + slot)[track]
        cell += frame * shape[2]
        self._require_distinct(cell, math.prod(shape))
        fields = {}
        for name, values in self.fields.items():
            fields[name] = np.full((*shape, dim), np.nan)
            for axis in range(dim):
                fields[name].reshape(-1, dim)[cell, axis] = values[:, axis]
        tenant = np.zeros(shape[2], int)
        tenant[slot] = np.arange(len(slot))
        species, masses = (None if each is None else each[tenant] for each in (species, masses))
        return in_units(fields, times, clock, hints, box, species=species, masses=masses)

    def _constant(self, what: str, values: Any, track: Any, example: Any) -> Any:
        """Return the one value that a column has along each track."""
        if values is None:
            return None
        codes, labels = pd.factorize(values, use_na_sentinel=False)
        if (other := codes != codes[example][track]).any():
            row = int(other.argmax())
            raise InputError(
                f"{self.place(row)} gives id {np.asarray(self.ids)[row]} another {what} than a "
                f"later row does. Give each individual one {what}, or rename that column."
            )
        return np.asarray(labels)[codes[example]]

    def _require_distinct(self, cell: Any, cells: int) -> None:
        taken = np.zeros(cells, bool)
        taken[cell] = True
        if np.count_nonzero(taken) < len(cell):
            row = int(pd.Index(cell).duplicated().argmax())
            earlier = self.place(int(np.argmax(cell == cell[row]))).rpartition(": ")[2]
            raise InputError(
                f"{self.place(row)} repeats id {np.asarray(self.ids)[row]} at time "
                f"{self.times[row]:.12g}, which {earlier} "
                "has too. Remove one, or name a column of runs with --name run=COLUMN."
            )


def _frames(times: Array, track: Any) -> tuple[Any, Array]:
    """Return each row's frame, and the frames' times. Times that differ by rounding are one."""
    frame, distinct = _ranks(times)
    steps = np.diff(np.unique(times[track == np.bincount(track).argmax()]))
    opens = np.diff(distinct, prepend=-np.inf) > (1e-2 * steps.min() if steps.size else 0)
    if opens.all():
        return frame, distinct
    return (opens.cumsum() - 1)[frame], distinct[opens]


def _require_shared(track: Any, frame: Any, frames: int) -> None:
    """Refuse tracks whose times interleave, so that they are seldom in two frames in a row."""
    steps = np.diff(np.sort(track * (2 * frames) + frame))
    if np.mean(steps[steps < frames] <= 1) < 0.2:
        raise Unsettled(
            "the individuals are not seen at the same times. Name a column of frames with "
            "--name frame=COLUMN, or interpolate the tracks to common times.",
            f"{track.max() + 1:,} tracks at {frames:,} different times",
        )


def _slots(run: Any, traits: list[Any], first: Any, last: Any) -> Any:
    """Return the particle that holds each track. Tracks that share one have the same traits.

    Where short tracks would leave the arrays mostly empty, one takes over from another that has
    ended. An empty frame stays between them, and no difference or lag reaches across a NaN.
    """
    cells = len(run) * (last.max() + 1)
    reuse = cells > max(ROOMY, 2 * np.sum(last - first + 1))
    if not reuse and not run.any():
        return np.arange(len(run))
    kind = np.zeros_like(run)
    for trait in traits:
        if trait is not None:
            kind = _ranks(kind * len(run) + _ranks(trait)[0])[0]
    if not reuse:  # the k-th track of a kind is the same particle in every run
        place = pd.Series(kind).groupby([run, kind]).cumcount().to_numpy()
        return pd.factorize(kind * len(run) + place)[0]
    # On one axis of time, the runs follow each other, and so do the kinds.
    length = last.max() + 2
    offsets = (kind * (run.max() + 1) + run) * length
    starts, ends = offsets + first, offsets + last
    arriving, leaving = (np.argsort(times, kind="stable") for times in (starts, ends))
    turn, kind = np.arange(len(run)), kind[arriving]
    busy = turn + 1 - np.searchsorted(ends[leaving] + 1, starts[arriving])
    opening = np.flatnonzero(np.diff(kind, prepend=-1))
    # With n particles for a kind, each track follows the one that left n turns before its own.
    before = turn - np.maximum.reduceat(busy, opening)[kind]
    eldest = np.empty_like(turn)
    eldest[arriving] = np.where(before >= opening[kind], leaving[before], arriving)
    while (eldest != (older := eldest[eldest])).any():
        eldest = older
    return _ranks(eldest)[0]


def _ranks(values: Any) -> tuple[Any, Any]:
    """Return each value's index among the distinct ones, and those, sorted."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "if":
        low, high = values.min(), values.max()
        if float(high) - float(low) < 4 * len(values):  # whole numbers then need no hashing
            whole = (shifted := values - low).astype(np.intp, copy=False)
            if values.dtype.kind == "i" or np.array_equal(whole, shifted):
                used = np.zeros(int(high - low) + 1, bool)
                used[whole] = True
                return whole if used.all() else (used.cumsum() - 1)[whole], used.nonzero()[0] + low
    ranks, distinct = pd.factorize(values, sort=True)
    return ranks, np.asarray(distinct)
