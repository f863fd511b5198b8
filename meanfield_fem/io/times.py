"""The times of snapshots and frames, from what a file states and what the user says."""

from enum import Enum, auto

import numpy as np

from ..core import checks
from ..core.errors import InputError, Unsettled
from ..core.types import Array
from .hints import Hints


class Clock(Enum):
    """What the times of a file count."""

    TIME = auto()
    FRAMES = auto()
    STEPS = auto()
    """A simulation's steps, whose length it does not state. Its velocities are per unit of time."""
    DAYS = auto()
    """Dates, which have no unit of their own. They become seconds if the velocities say so."""


def timing(times: Array, clock: Clock, hints: Hints) -> tuple[Array, Clock, float, float]:
    """Return the times, what they count, their usual step, and what makes that the interval."""
    if hints.times is not None:
        if np.shape(hints.times) != times.shape:
            raise InputError(f"has {times.size:,} frames. Give one time for each.")
        times, clock = np.asarray(hints.times, float), Clock.TIME
    step = float(np.median(np.diff(times))) if times.size > 1 else 1.0
    usual = 1.0 if clock is Clock.FRAMES else step
    return times, clock, usual, hints.interval / usual if hints.interval else 1.0


def snapshot_times(stated: Array | None, count: int, hints: Hints, found: str) -> Array:
    """Return the times of `count` snapshots, of which the data may have `stated` their own."""
    if hints.times is not None:
        times = checks.increasing("times", hints.times)
        if times.size != count:
            raise InputError(f"has {count} snapshots, but {times.size} times were given.")
        return times
    if stated is None:
        if hints.interval is None:
            raise Unsettled(
                "states no times. Give the time between snapshots with --interval, or name their "
                "variable with --name t=NAME (in Python, interval=, times= or names=).",
                found,
            )
        stated = np.arange(count, dtype=float)
    if hints.interval is None:
        return stated
    if (stated % 1).any() or np.gcd.reduce(np.diff(stated).astype(int)) > 1:
        raise InputError("states its own times, not frame numbers. Leave out --interval.")
    return stated * hints.interval
