"""Advance many runs together, each with its own steps, so that none depends on the others."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..core.types import Array
from . import schemes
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
        ahead = int(np.clip(2**21 // (len(runs) * np.prod(shape)), 1, 256))
        self._normals = np.empty((len(runs), ahead, *shape))
        self._used = np.full(len(runs), ahead)
        self._depth = np.zeros(len(runs), int)
        self._spans, self._increments = np.zeros((len(runs), 1)), np.zeros((len(runs), 1, *shape))

    def propose(self, rows: np.ndarray, h: Array) -> tuple[Array, Array]:
        """Return the next spans and increments: those that wait, or else new ones over h."""
        fresh = self._depth[rows] == 0
        new = rows[fresh]
        self._spans[new, 0], self._increments[new, 0] = h[fresh], self._draw(new, h[fresh])
        self._depth[new] = 1
        top = rows, self._depth[rows] - 1
        return self._spans[top], self._increments[top]

    def settle(self, rows: np.ndarray, accepted: np.ndarray) -> None:
        """Drop the accepted increments, and halve the others."""
        self._depth[rows[accepted]] -= 1
        if not (rows := rows[~accepted]).size:
            return
        depth = self._depth[rows]
        if depth.max() == self._spans.shape[1]:
            self._spans = np.hstack([self._spans, self._spans])
            self._increments = np.hstack([self._increments, self._increments])
        span, half = self._spans[rows, depth - 1] / 2, self._increments[rows, depth - 1] / 2
        bridge = self._draw(rows, span / 2)
        self._spans[rows, depth - 1] = self._spans[rows, depth] = span
        self._increments[rows, depth - 1] = half - bridge
        self._increments[rows, depth] = half + bridge
        self._depth[rows] += 1

    def _draw(self, rows: np.ndarray, h: Array) -> Array:
        for row in rows[self._used[rows] == self._normals.shape[1]]:
            self._streams[row].standard_normal(out=self._normals[row])
            self._used[row] = 0
        normals = self._normals[rows, self._used[rows]]
        self._used[rows] += 1
        return np.sqrt(2 * self._nu * h)[:, None, None] * normals


def march(
    dynamics: Dynamics,
    scheme: Callable[..., schemes.Step],
    control: schemes.Control | float,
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
    y, rows, frame = start.copy(), np.arange(len(start)), np.zeros(len(start), int)
    keep(rows, frame, y)
    spans, duration = np.diff(times), times[-1] - times[0]
    reached, marks = np.full(len(y), times[-1]), np.zeros(len(y))
    made = np.full(len(y), times.size)
    if not spans.size:
        return reached, made
    rate, left = dynamics(y, rows), np.full(len(y), spans[0])
    wanted = np.full(len(y), control) if isinstance(control, float) else control.opening(rate)
    calm, count = np.zeros(len(y), int), 0
    while rows.size:
        h: Any = wanted
        if not isinstance(control, float):
            h = np.minimum(h, control.longest(rate))
        h = left / np.maximum(np.ceil(left / h - 1e-6), 1)
        noise = None
        if brownian:
            noise = np.zeros_like(y)
            h, noise[:, -1] = brownian.propose(rows, h)
        new, new_rate, error = scheme(
            partial(dynamics, runs=rows), y, rate, h[:, None, None, None], noise
        )
        good = np.isfinite(new + new_rate).all(axis=(1, 2, 3))
        if isinstance(control, float):
            failed = ~good
        else:
            excess = np.where(good, control.excess(y, rate, h, error), np.inf)
            good = excess <= 1
            if scheme is schemes.checked_splitting:
                # Only a constant step is symplectic, so it grows only after a long calm.
                calm = np.where(excess < 1e-3, calm + 1, 0)
                wanted = np.where(
                    good, np.where(calm >= 8, np.maximum(wanted, 2 * h), wanted), h / 2
                )
                calm %= 8
            else:
                factor = 0.8 * excess ** (-0.7 if brownian else -0.2)
                wanted = h * factor.clip(0.2, 1.5 if brownian else 5)
            # A violent start needs tiny steps, and is resolved as long as they grow again.
            failed = ~(h > 1e-14 * (times[frame + 1] - times[0] - left) + 1e-60 * duration) & ~good
        if brownian:
            brownian.settle(rows, good)
        if good.all():
            y, rate, left = new, new_rate, left - h
        else:
            y[good], rate[good], left = new[good], new_rate[good], left - np.where(good, h, 0)
        count += 1
        if count % _WINDOW == 0 and not isinstance(control, float):
            elapsed = times[frame + 1] - left - times[0]
            failed |= elapsed - marks[rows] < duration * _WINDOW / MOST_STEPS
            marks[rows] = elapsed
        if failed.any():
            reached[rows[failed]] = (times[frame + 1] - left)[failed]
            made[rows[failed]] = frame[failed] + 1
        if (arrived := good & ~failed & (left <= 1e-12 * spans[frame])).any():
            frame[arrived] += 1
            keep(rows[arrived], frame[arrived], y[arrived])
            left[arrived] = spans[np.minimum(frame[arrived], spans.size - 1)]
            progress(frame.min() / spans.size)
        if not (going := ~failed & (frame < spans.size)).all():
            control = control if isinstance(control, float) else control.of(going)
            y, rate, left, wanted = y[going], rate[going], left[going], wanted[going]
            rows, frame, calm = rows[going], frame[going], calm[going]
    return reached, made
