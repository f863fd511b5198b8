"""From a density's samples and the user's hints to a GridDensity in the user's units."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...core import checks
from ...core.errors import InputError, Unsettled
from ...core.grid import GridDensity, is_even
from ...core.types import Array
from ..hints import Hints
from ..lazy import LazyArray
from ..times import snapshot_times

_SMALL = 2**22  # samples that are read, and so checked, at once


def calibrated(
    samples: Any,
    axes: Sequence[Array | None],
    times: Array | None,
    hints: Hints,
    found: str,
    nu: Any = None,
) -> GridDensity:
    """Return the density samples[time, x, y, z], whose coordinates are None where not stated."""
    if hints.masses is not None:
        raise InputError("holds a density, which has no masses. Leave out --masses.")
    u = LazyArray.of(samples)
    times = snapshot_times(times, u.shape[0], hints, found)
    sides: Any = [None] * len(axes) if hints.box is None else checks.finite("box", hints.box)
    if np.ndim(sides) > 1 or np.size(sides) not in (1, len(axes)):
        raise InputError(f"holds a {len(axes)}D density. Give the box one side, or one an axis.")
    grid = []
    for k, (x, side) in enumerate(zip(axes, np.broadcast_to(sides, len(axes)), strict=True), 1):
        if x is not None and (np.diff(x) < 0).all():  # as an image's rows run
            x, u = x[::-1], u.flip(k)
        grid.append(_axis("txyz"[k], x, u.shape[k], side, hints, found))
    quantum = None
    if hints.counts:
        if not all(map(is_even, grid)):
            raise InputError("counts need evenly spaced bins. Divide by the bins' sizes instead.")
        quantum = float(1 / np.prod([np.ptp(x) / (x.size - 1) for x in grid]))
        u = replace(u, scale=quantum)
    nu = hints.viscosity(None if nu is None else checks.number("nu", nu), hints.interval or 1)
    values: Any = u
    masked = hints.masked
    if u.size <= _SMALL or type(u.source) is np.ndarray:
        values = np.ascontiguousarray(checks.real_array("u", np.asarray(u)))
        masked = _has_gaps(values, hints, found)
    periodic = hints.box is not None or hints.periodic
    return GridDensity(values, grid, times, nu, periodic, masked=masked, quantum=quantum)


def _axis(
    role: str, x: Array | None, size: int, side: float | None, hints: Hints, found: str
) -> Array:
    if x is None:
        if hints.pixel is None and side is None:
            raise Unsettled(
                f"has no array named {role}. Give the spacing with --pixel, or name the "
                f"coordinates with --name {role}=NAME (in Python, pixel= or names=).",
                found,
            )
        x = np.arange(size) * (1.0 if hints.pixel or side is None else side / size)
    x = checks.increasing(role, x, 4) * (hints.pixel or 1)
    step = np.ptp(x) / (size - 1)
    if side is not None and min(abs(side / step - n) for n in (size - 1, size)) > 0.05:
        raise InputError(
            f"the box has the side {side:g}, but {role} has {size} points {step:g} apart. "
            "Give --periodic in place of --box."
        )
    return x


def _has_gaps(u: Array, hints: Hints, found: str) -> bool:
    if hints.counts and (u < 0).any():
        raise InputError("has negative values, which cannot be counts. Leave out --counts.")
    gaps = np.isnan(u)
    if gaps.any() and not hints.masked:
        raise Unsettled(
            f"u{np.argwhere(gaps)[0].tolist()} is nan, one of {gaps.sum():,} gaps. If they are "
            "missing samples, give --masked (in Python, masked=True).",
            found,
        )
    return bool(gaps.any())
