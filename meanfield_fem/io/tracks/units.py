"""Putting the times, positions and velocities of tracks into one system of units."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...core.errors import InputError, Unsettled
from ...core.trajectories import Trajectories, edge_vectors, particle_masses
from ...core.types import Array
from ..hints import Hints
from ..times import Clock, timing

DAY = 86400.0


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
    facts |= fields | {"box": box, "nu": hints.viscosity(facts.get("nu"), stretch)}
    return Trajectories(times=times * stretch, **facts)


def stated_masses(hints: Hints, names: Any, species: Any, masses: Array | None) -> Array | None:
    """Return each individual's mass: the one stated for its name or species, else the file's."""
    if hints.masses is None:
        return masses
    if not isinstance(hints.masses, Mapping):
        return particle_masses(hints.masses, len(names))
    stated = {str(key).casefold(): mass for key, mass in hints.masses.items()}
    # Species come first, since LAMMPS numbers both its atoms and its types from 1.
    for labels in [names] if species is None else [species, names]:
        keys = [str(label).casefold() for label in labels]
        if stated.keys() & keys:
            break
    else:
        labels, masses = names if species is None else species, None
    found = np.array([stated.get(key, np.nan) for key in keys], float)
    if masses is not None:
        found = np.where(np.isnan(found), masses, found)
    if np.isnan(found).any():
        raise InputError(
            f"masses are given for {', '.join(map(str, hints.masses))}, but not for "
            f"{labels[np.isnan(found).argmax()]}. Give one for every body, or for every species."
        )
    return found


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
