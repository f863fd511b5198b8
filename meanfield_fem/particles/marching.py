"""Advance many runs together, each with its own steps, so that none depends on the others."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..core.types import Array
from . import pacing, schemes
from .dynamics import Dynamics
from .frames import Keep

MOST_STEPS = 10**8
_WINDOW = 20_000  # steps, after which a run's pace is compared with MOST_STEPS


class Brownian:
    """Increments of √(2ν) B for each run, from a stream that its index and the seed fix.

    A rejected increment is not drawn again, which would bias the law. A Brownian bridge halves
    it, and both halves wait on a stack.
    """

    def __init__(self, nu: float, seed: int, runs: range, shape: tuple[int, ...]) -> None:
        self._nu, self._streams = nu, [np.random.default_rng([seed, run]) for run in runs]
        count, size = len(runs), math.prod(shape)
        ahead = int(np.clip(2**21 // (count * size), 1, 256))
        self._normals, self._used = np.empty((count, ahead, size)), np.full(count, ahead)
        self._spans, self._increments = np.zeros((count, 1)), np.zeros((count, 1, size))
        self._top, self._short = np.zeros(count, int), True

    def propose(self, paces: Any, shape: tuple[int, ...]) -> Array:
        """Return the noise in states of that shape, for the steps that follow the last verdicts.

        Where an increment waits, its span replaces the step that was planned.
        """
        if self._short:
            for row in np.flatnonzero(self._used == self._normals.shape[1]):
                self._streams[row].standard_normal(out=self._normals[row])
                self._used[row] = 0
            if self._top.max() + 1 == self._spans.shape[1]:
                self._spans = np.hstack([self._spans, self._spans])
                self._increments = np.hstack([self._increments, self._increments])
        noise, stacks = np.zeros((*shape[:2], self._normals.shape[2])), self._increments
        self._short = _propose(
            paces, self._nu, self._normals, self._used, self._spans, stacks, self._top, noise
        )
        return noise.reshape(shape)


@pacing.loop
def _propose(
    paces: Any,
    nu: float,
    normals: Array,
    used: np.ndarray,
    spans: Array,
    increments: Array,
    tops: np.ndarray,
    noise: Array,
) -> bool:
    """Fill `noise`, and return whether some run is out of normals, or of room on its stack."""
    short = False
    for k in range(len(paces)):
        pace = paces[k]
        run = pace.run
        top, stack, drawn = tops[run], increments[run], normals[run, used[run]]
        if not pace.good:
            spans[run, top] = spans[run, top + 1] = spans[run, top] / 2
            scale = math.sqrt(nu * spans[run, top])
            for n in range(drawn.size):
                half, bridge = stack[top, n] / 2, scale * drawn[n]
                stack[top, n], stack[top + 1, n] = half - bridge, half + bridge
            top += 1
            used[run] += 1
        elif top:
            top -= 1
        else:
            spans[run, 0], scale = pace.h, math.sqrt(2 * nu * pace.h)
            for n in range(drawn.size):
                stack[0, n] = scale * drawn[n]
            used[run] += 1
        tops[run], pace.h = top, spans[run, top]
        for n in range(drawn.size):
            noise[k, -1, n] = stack[top, n]
        short |= used[run] == normals.shape[1] or top + 1 == spans.shape[1]
    return short


def march(
    dynamics: Dynamics,
    scheme: Callable[..., schemes.Step],
    control: pacing.Control | float,
    brownian: Brownian | None,
    times: Array,
    start: Array,
    keep: Keep,
    progress: Callable[[float], None],
) -> tuple[Array, np.ndarray]:
    """Hand the frames from start[run, order, particle, dim] to `keep`, and return the time that
    each run has reached, and its number of frames. `control` may be a fixed step, which is
    shortened to meet `times`.
    """
    y, rows, paces = start.copy(), np.arange(len(start)), np.zeros(len(start), pacing.PACE)
    keep(rows, paces["frame"], y)
    reached, made = np.full(len(y), times[-1]), np.full(len(y), times.size)
    if times.size == 1:
        return reached, made
    times, rate, count = np.array(times), dynamics(y, rows), 0
    marks, least = np.full(len(y), times[0]), np.ptp(times) * _WINDOW / MOST_STEPS
    judge = None if isinstance(control, float) else control
    stride, nu = (judge.stride, judge.nu) if judge else (np.inf, 0.0)
    paces["run"], paces["left"], paces["good"] = rows, times[1] - times[0], True
    paces["wanted"] = judge.opening(rate) if judge else control
    while rows.size:
        pacing.plan(paces, rate, stride, nu)
        noise = brownian.propose(paces, y.shape) if brownian else None
        h = paces["h"][:, None, None, None]
        new, new_rate, error = scheme(partial(dynamics, runs=rows), y, rate, h, noise)
        pacing.screen(paces, new, new_rate)
        if judge:
            judge.review(paces, y, rate, error)
        rejected, arrived, ended = pacing.advance(paces, times, judge is not None)
        if rejected:
            again = ~paces["good"]
            new[again], new_rate[again] = y[again], rate[again]
        y, rate, frame, count = new, new_rate, paces["frame"], count + 1
        if arrived:
            some = slice(None) if arrived == rows.size else paces["arrived"]
            keep(rows[some], frame[some], y[some])
            progress(frame.min() / (times.size - 1))
        if ended or count % _WINDOW == 0:
            going = frame < times.size - 1
            now, failed = times[frame + going] - paces["left"], paces["failed"]
            if judge and count % _WINDOW == 0:
                failed |= going & (now - marks[rows] < least)
                marks[rows] = now
            reached[rows[failed]], made[rows[failed]] = now[failed], frame[failed] + 1
            going &= ~failed
            judge = judge.of(going) if judge else None
            y, rate, rows, paces = y[going], rate[going], rows[going], paces[going]
    return reached, made
