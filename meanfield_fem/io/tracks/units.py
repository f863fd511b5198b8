"""Putting the times, positions and velocities of tracks into one system of units."""

from enum import Enum, auto
from typing import Any

import numpy as np

from ...core.errors import InputError, Unsettled
from ...core.trajectories import Trajectories, edge_vectors
from ...core.types import Array
from ..hints import Hints

DAY = 86400.0


class Clock(Enum):
    """What the times of a file count."""

    TIME = auto()
    FRAMES = auto()
    STEPS = auto()
    """A simulation's steps, whose length it does not state. Its velocities are per unit of time."""
    DAYS = auto()
    """Dates, which have no unit of their own. They become seconds if the velocities say so."""


def in_units(
    fields: dict[str, Array],
    times: Array,
    clock: Clock,
    hints: Hints,
    box: Array | None = None,
    **facts: Any,
) -> Trajectories:
    """Return fields[run, time, particle, dim] under the hints, without a constant last axis."""
    x = fields["positions"]
    if x.shape[-1] == 3 and _flat(fields, box) and np.size(hints.box) != 3:
        fields = {name: np.ascontiguousarray(values[..., :2]) for name, values in fields.items()}
        x, box = fields["positions"], None if box is None else box[..., :2, :2]
    times, clock, usual, stretch = timing(times, clock, hints)
    pixel = hints.pixel or 1.0
    if pixel != 1:
        x = fields["positions"] = x * pixel
    if hints.box is not None:
        box = edge_vectors(np.squeeze(hints.box), x.shape[-1], times.size)
    elif box is not None:
        box = box * pixel
    elif hints.periodic:
        raise Unsettled(
            "does not state the size of its periodic box. Give it with --box.",
            str(Trajectories(x, times)),
        )
    if "velocities" in fields:
        low, high, best = _speed_ratio(x, fields["velocities"], times * stretch, box)
        # Velocities are in the file's units of length and time, or already in the stated ones.
        factors = [pixel] if clock is Clock.STEPS else [pixel / stretch, 1.0, pixel]
        if fitting := [factor for factor in factors if low <= factor <= high]:
            nearest = min(fitting, key=lambda factor: abs(np.log(factor / (best or factors[0]))))
            fields["velocities"] = fields["velocities"] * nearest
        elif clock is Clock.DAYS and not hints.interval and low <= pixel * DAY <= high:
            times, stretch = times - times[0], DAY
            fields["velocities"] = fields["velocities"] * pixel
        elif clock is Clock.STEPS and not hints.interval and "forces" in fields:
            del fields["velocities"]  # forces need no clock
        else:
            ratio = best / pixel
            raise Unsettled(
                f"the positions change {ratio:.4g} times as fast as the velocities say, so their "
                "units differ. Give the time between frames in the velocities' unit, with "
                f"--interval (about {usual * stretch * ratio:.4g}), or the positions' unit of "
                f"length in theirs, with --pixel (about {pixel / best:.4g}).",
                str(Trajectories(x, times)),
            )
    if (nu := facts.pop("nu", None)) is not None:
        nu = nu * pixel**2 / stretch
    facts |= fields | {"box": box, "nu": nu if hints.nu is None else hints.nu}
    return Trajectories(times=times * stretch, **facts)


def timing(times: Array, clock: Clock, hints: Hints) -> tuple[Array, Clock, float, float]:
    """Return the times, what they count, their usual step, and what makes that the interval."""
    if hints.times is not None:
        if np.shape(hints.times) != times.shape:
            raise InputError(f"has {times.size:,} frames. Give one time for each.")
        times, clock = np.asarray(hints.times, float), Clock.TIME
    step = float(np.median(np.diff(times))) if times.size > 1 else 1.0
    usual = 1.0 if clock is Clock.FRAMES else step
    return times, clock, usual, hints.interval / usual if hints.interval else 1.0


def _flat(fields: dict[str, Array], box: Array | None) -> bool:
    """Do all particles stay in one plane z = constant, with nothing that points out of it?"""
    z = fields["positions"][..., 2]
    level = np.fmin.reduce(z, axis=None) == np.fmax.reduce(z, axis=None)
    others = (values[..., 2] for name, values in fields.items() if name != "positions")
    upright = box is None or not box[..., :2, 2].any()
    return bool(level and upright and not any(np.nan_to_num(values).any() for values in others))


def _speed_ratio(x: Array, v: Array, times: Array, box: Array | None) -> tuple[float, float, float]:
    """Return bounds on c in Δx = c v Δt, and its estimate, which is 0 if the data do not tell.

    Noise in either side pulls one of the two regressions away from c, so it lies between them.
    The bounds widen as the velocities turn further between frames.
    """
    starts = np.arange(times.size - 1)[:: max(1, x[:8].size // 2**19)]
    x, v = x[:8], v[:8]
    moves, before, after = x[:, starts + 1] - x[:, starts], v[:, starts], v[:, starts + 1]
    if box is not None:
        edges = box if box.ndim == 2 else box[starts + 1]
        moves = moves - np.rint(moves @ np.linalg.pinv(edges)) @ edges
    seen = moves / np.diff(times)[starts, None, None]
    known = np.isfinite(seen + before + after)
    seen, before, after = seen[known], before[known], after[known]
    said = (before + after) / 2
    product, squares = seen @ said, (seen @ seen) * (said @ said)
    if seen.size < 4 or product <= np.sqrt(squares) * min(0.9, 0.1 + 5 / np.sqrt(seen.size)):
        return 0.0, np.inf, 0.0
    turning = np.sum((after - before) ** 2) / (before @ before + after @ after)
    slack, best = 1.03 + 2 * turning, product / (said @ said)
    return float(best / slack), float(seen @ seen / product * slack), float(best)
