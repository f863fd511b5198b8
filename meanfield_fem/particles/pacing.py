"""Choose and judge each run's steps, in compiled loops: NumPy's calls would cost more than forces.

States are y[run, order, particle, dim]. The loops update `paces`, which has a `PACE` for each run.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numba
import numpy as np

from ..core.types import Array

PACE = np.dtype(
    [
        ("run", int),
        ("frame", int),  # the last that was reached
        ("left", float),  # the time to the next
        ("wanted", float),  # the step that the errors so far call for
        ("h", float),  # the step that is tried
        ("calm", int),  # steps in a row whose error was tiny
        ("good", bool),  # the step is accepted
        ("arrived", bool),  # and it ends on a frame
        ("failed", bool),
    ],
    align=True,
)

loop = numba.njit(cache=True, _nrt=False, error_model="numpy")  # type: ignore[call-overload]


@dataclass(frozen=True)
class Control:
    """Judges steps. `length` is each run's spacing, and `stride` the most that particles may close
    in on each other in a step, lest they pass through a short-ranged kernel unnoticed."""

    rtol: float
    nu: float
    length: Array
    stride: float
    jumps: bool
    symplectic: bool

    def of(self, runs: slice | np.ndarray) -> Self:
        """Return the judge of some of the runs."""
        return replace(self, length=self.length[runs])

    def opening(self, rate: Array) -> Array:
        """Return a cautious first step, since a long one may pass its test by chance."""
        runs = zip(self.length / 100, rate, strict=True)
        steps = [_crossing(distance, own, self.nu) for distance, own in runs]
        return np.where(np.isfinite(rate).all(axis=(1, 2, 3)), steps, 0)  # which fails at once

    def review(self, paces: Any, y: Array, rate: Array, error: Array) -> None:
        """Reject the steps whose error is too large, and choose the next ones."""
        floor = self.rtol ** (1 if self.jumps else 2)
        _review(paces, y, rate, error, self.length, self.rtol, floor, self.nu, self.symplectic)


@loop
def plan(paces: Any, rate: Array, stride: float, nu: float) -> None:
    """Set steps that are no longer than wanted or than the stride allows, and that meet a frame."""
    for k in range(len(paces)):
        pace = paces[k]
        h = min(pace.wanted, _crossing(stride, rate[k], nu)) if stride < np.inf else pace.wanted
        pace.h = pace.left / max(np.ceil(pace.left / h - 1e-6), 1.0)


@loop
def screen(paces: Any, y: Array, rate: Array) -> None:
    """Accept the steps that have led to finite states and rates."""
    for k in range(len(paces)):
        paces[k].good = _peak(y[k, 0]) + _peak(y[k, -1]) + _peak(rate[k, -1]) < np.inf


@loop
def advance(paces: Any, times: Array, adaptive: bool) -> tuple[int, int, int]:
    """Move the clocks on, and count the runs that are rejected, that arrive, and that end."""
    rejected = arrived = ended = 0
    for k in range(len(paces)):
        pace = paces[k]
        if pace.good:
            pace.left -= pace.h
        else:
            # A violent start needs tiny steps, and is resolved as long as they grow again.
            elapsed = times[pace.frame + 1] - times[0] - pace.left
            least = 1e-14 * elapsed + 1e-60 * (times[-1] - times[0])
            pace.failed = not (adaptive and pace.h > least)
            rejected += 1
        span = times[pace.frame + 1] - times[pace.frame]
        pace.arrived = pace.good and pace.left <= 1e-12 * span
        if pace.arrived:
            pace.frame += 1
            pace.left = times[min(pace.frame + 1, times.size - 1)] - times[pace.frame]
            arrived += 1
        ended += pace.failed or pace.frame == times.size - 1
    return rejected, arrived, ended


@loop
def _review(
    paces: Any,
    y: Array,
    rate: Array,
    error: Array,
    length: Array,
    rtol: float,
    floor: float,
    nu: float,
    symplectic: bool,
) -> None:
    for k in range(len(paces)):
        pace = paces[k]
        h, excess = pace.h, 0.0  # the error, as a multiple of what is allowed
        change = h * _peak(rate[k, -1]) + math.sqrt(2 * nu * h)
        for order in range(y.shape[1] - 1, -1, -1):
            size = _peak(y[k, order])
            if order < y.shape[1] - 1:
                change = h * _peak(rate[k, 0]) + h * change
            if nu:  # Euler's error relative to the step's motion is the square root of Heun's.
                allowed = rtol**0.5 * change + floor * (size if order else length[k])
            else:
                allowed = rtol * (size + change if order else length[k] + 1e-3 * size)
            excess = max(excess, _peak(error[k, order]) / (allowed + 1e-300))
        excess = excess if pace.good else np.inf
        pace.good = excess <= 1
        if symplectic:  # Only a constant step is, so it grows only after a long calm.
            pace.calm = pace.calm + 1 if excess < 1e-3 else 0
            if not pace.good:
                pace.wanted = h / 2
            elif pace.calm == 8:
                pace.wanted, pace.calm = max(pace.wanted, 2 * h), 0
        else:
            factor = 0.8 * excess ** (-0.7 if nu else -0.2)
            pace.wanted = h * min(max(factor, 0.2), 1.5 if nu else 5.0)


@loop
def _crossing(distance: float, rate: Array, nu: float) -> float:
    """Return the time in which two particles of a run may close in by that distance."""
    speed = 0.0
    for c in range(rate.shape[2]):
        low, high = np.inf, -np.inf
        for p in range(rate.shape[1]):
            low, high = min(low, rate[0, p, c]), max(high, rate[0, p, c])
        speed = max(speed, high - low)
    # Noise moves a position by √(2νh), or through the velocity by √(2νh³/3).
    spread = (distance * distance / (2 * nu)) ** (1 / (2 * len(rate) - 1)) if nu else np.inf
    return min(distance / speed, spread)


@loop
def _peak(values: Array) -> float:
    """Return the largest magnitude, which is infinite if there is a NaN."""
    bits = 0  # positive doubles sort as their bits do, and integer extremes vectorise
    for value in values.flat:
        bits = max(bits, int(np.float64(abs(value)).view(np.int64)))
    peak = float(np.int64(bits).view(np.float64))
    return peak if peak < np.inf else np.inf
