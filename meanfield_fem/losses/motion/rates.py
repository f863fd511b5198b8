"""What is to be explained: forces, velocities or accelerations, measured or differenced."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from ...core.errors import InputError
from ...core.trajectories import Trajectories
from ...core.types import Array

GAP = 5  # a step this many times longer than its neighbours is a gap, and nothing spans it


@dataclass(frozen=True, eq=False)
class Rates:
    """The `derivative` of a `field`, from the frames `before` and `after` each row's own.

    Smooth paths take central differences of sixth order. Rough ones take the forward difference
    of Itô's integral, since central ones are biased. Second differences of noisy positions are
    averaged, with the other side of the equation, over `width` frames each way: its weak form.
    """

    paths: Trajectories
    field: str
    derivative: int
    before: int = 0
    after: int = 0
    width: int = 1
    rough: bool = False

    @classmethod
    def of(cls, paths: Trajectories, order: int, nu: float | None) -> Self:
        """Choose the scheme from a sample of the paths."""
        if order == 0:
            return cls(paths, "forces", 0)
        field = "positions" if paths.velocities is None else "velocities"
        derivative, frames = order - (field == "velocities"), paths.times.size
        if derivative == 0:
            return cls(paths, field, 0)
        if frames <= derivative:
            raise InputError(
                f"Order {order} needs at least {derivative + 1} frames, or measured forces."
            )
        runs = slice(max(1, 2**18 // np.prod(paths.positions.shape[1:])))
        length = max(8, 2**18 // np.prod(paths.positions.shape[2:]))
        some = slice(start := max(0, (frames - length) // 2), start + length)
        sample, times = _unwrapped(paths, field, runs, some)[:, :, :1000], paths.times[some]
        rough = bool(nu) or _is_rough(sample, times, derivative)
        if derivative == 1 and (rough or frames < 5):
            return cls(paths, field, 1, 0, 1, rough=True)
        half = 1 if rough else int(np.clip((frames - 2) // 3, 1, 3))
        width = _width(_differences(sample, times, 2, 1, 1)) if rough else 1
        return cls(paths, field, derivative, half, half, width, rough)

    @property
    def ito(self) -> bool:
        return self.after > self.before

    @property
    def centres(self) -> range:
        """The frames that have a row."""
        margin = self.width - 1
        return range(self.before + margin, self.paths.times.size - self.after - margin, self.width)

    def frames(self, rows: range) -> slice:
        """Return the frames that enter these rows."""
        return slice(rows[0] - self.width + 1, rows[-1] + self.width)

    def read(self, runs: slice, frames: slice, moving: bool) -> tuple[Array, Array | None, Array]:
        """Return the rates, the velocities if `moving`, and the time that each frame stands for."""
        paths, wide = self.paths, slice(frames.start - self.before, frames.stop + self.after)
        values, times = _unwrapped(paths, self.field, runs, wide), paths.times[wide]
        velocities = None
        if moving and paths.velocities is not None:
            velocities = paths.frames("velocities", runs, frames)
        elif moving:
            velocities = _differences(values, times, 1, self.before, self.after)
        if self.derivative == 0:
            return values, velocities, np.ones(times.size)
        rates = _differences(values, times, self.derivative, self.before, self.after)
        span = self.before + self.after
        rates[:, self._broken[wide.start : wide.stop - span]] = np.nan
        return rates, velocities, (times[span:] - times[:-span]) / span

    @cached_property
    def _broken(self) -> np.ndarray:
        """Whether the stencil that starts at each frame spans a gap."""
        steps = np.diff(self.paths.times)
        gaps = steps > GAP * ndimage.median_filter(steps, 5, mode="mirror")
        return sliding_window_view(gaps, self.before + self.after).any(axis=1)

    def averaged(self, values: Array) -> Array:
        """Return values[run, frame, ...] as rows [run, row, ...]."""
        return _averaged(values, self.width)


def _averaged(values: Array, width: int) -> Array:
    if width == 1:
        return values
    window = np.hanning(2 * width + 1)[1:-1] / width
    return sliding_window_view(values, window.size, axis=1)[:, ::width] @ window


def _unwrapped(paths: Trajectories, field: str, runs: slice, frames: slice) -> Array:
    """Read a field, with the jumps of positions across a periodic box taken out."""
    values = paths.frames(field, runs, frames)
    if field != "positions" or paths.box is None:
        return values
    box = paths.box if paths.box.ndim == 2 else paths.box[frames][1:]
    crossings = np.nan_to_num(np.rint(np.diff(values, axis=1) @ np.linalg.pinv(box))) @ box
    return np.concatenate([values[:, :1], values[:, 1:] - crossings.cumsum(axis=1)], axis=1)


def _differences(values: Array, times: Array, derivative: int, before: int, after: int) -> Array:
    """Differentiate values[run, frame, ...] at every frame that has the neighbours for it."""
    size = before + after + 1
    stencils = times[np.arange(times.size - size + 1)[:, None] + np.arange(size)]
    unit = stencils[:, -1:] - stencils[:, :1]
    offsets = (stencils - stencils[:, before, None]) / unit
    weights = np.linalg.inv(offsets[..., None] ** np.arange(size))[:, derivative]
    weights = (weights * derivative / unit**derivative)[..., None, None]
    count, own = len(stencils), values[:, before : before + len(stencils)]
    others = [k for k in range(size) if k != before]
    return sum((weights[:, k] * (values[:, k : k + count] - own) for k in others), 0 * own)


def _is_rough(sample: Array, times: Array, derivative: int) -> bool:
    """Do the rates jump about from frame to frame, as noise makes them?"""
    if times.size < derivative + 4:
        return derivative == 1
    # A few thousand values settle it: take the best-observed particles.
    best = np.argsort(np.isnan(sample[..., 0]).sum(axis=(0, 1)), kind="stable")
    sample = sample[:, :, best[: max(16, 2**14 // sample[:, :, 0].size)]]
    rates = _differences(sample, times, derivative, derivative - 1, 1)
    first, second = (np.abs(np.diff(rates, n, axis=1)) for n in (1, 2))
    known = np.isfinite(second) & (second > 0)
    if not known.any():
        return False
    # Rounding makes the paths of particles at rest rough, and is not noise worth the name.
    floor = 1e-6 * np.sqrt(np.nanmean(rates**2))
    return bool(np.median(second[known]) > max(np.median(first[:, 1:][known]), floor))


def _width(accelerations: Array) -> int:
    """Return the least width whose averages no longer alternate, as differences of noise do."""
    width, known = 1, np.isfinite(accelerations).mean()
    while 8 * width < accelerations.shape[1]:
        rows = np.nan_to_num(_averaged(accelerations, width))
        if np.sum(rows[:, 1:] * rows[:, :-1]) >= -0.2 * np.sum(rows**2):
            break
        if np.isfinite(_averaged(accelerations, 2 * width)).mean() < 0.7 * known:
            break  # the tracks are too short for wider windows
        width *= 2
    return width
