"""Reading part of a grid's snapshots, and telling whether a periodic axis ends where it began."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from ..core import checks
from ..core.grid import GridDensity
from ..core.types import Array

SNAPSHOTS, LINES = 16, 32  # how many are looked at for a repeat, the lines along each other axis


def read(density: GridDensity, start: int, stop: int, *box: slice) -> Array:
    """Read and check u[start:stop, *box]."""
    u, times = density.u, range(start, stop)
    kept = [range(n)[part] for n, part in zip(u.shape[1:], box, strict=False)]
    shape = (len(times), *map(len, kept), *u.shape[1 + len(box) :])
    if shape[1:] == tuple(u.shape[1:]):
        return density.snapshots(start, stop)
    if type(u) is np.ndarray:  # checked already
        return u[start:stop, *box]
    # All that a source must offer is slices of time, so it may hold whole snapshots for a moment.
    step = max(1, prod(shape) // prod(u.shape[1:]))
    values = np.empty(shape)
    for k in times[::step] if values.size else ():
        when = slice(k, min(k + step, stop))
        values[k - start : when.stop - start] = part = checks.real_array("u", _part(u, when, box))
        if np.isinf(part).any() if density.masked else not np.isfinite(part).all():
            density.snapshots(when.start, when.stop)  # which says where
    return values


def derived(
    densities: Sequence[GridDensity], rule: Callable[..., Array], quantum: float | None = None
) -> GridDensity:
    """Return the density rule(u, ...) of some on one grid, point by point and as it is read."""
    like, u = densities[0], _Derived(densities, rule)
    return GridDensity(u, like.axes, like.times, like.nu, like.periodic, quantum=quantum)


@dataclass(frozen=True)
class _Derived:
    densities: Sequence[GridDensity]
    rule: Callable[..., Array]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.densities[0].u.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, index: Any) -> Array:
        when, *box = index if isinstance(index, tuple) else (index,)
        start, stop, _ = when.indices(self.shape[0])
        return self.rule(*(read(density, start, stop, *box) for density in self.densities))


def _part(u: Any, when: slice, box: tuple[slice, ...]) -> Any:
    if hasattr(u, "ndim"):
        with suppress(Exception):  # a failure to read at all comes again below
            return u[when, *box]
    return np.asarray(u[when])[:, *box]


def repeats(density: GridDensity, axis: int) -> bool:
    """Is the last point of a periodic axis the first one again, rather than its neighbour?

    u is smooth across the seam only if the points on its two sides are set the right way apart.
    Equal ends do not settle it, since cell centres of a symmetric u have them too. Where noise
    hides the answer, the period is taken to be the rounder of the two lengths that it may be.
    """
    box = [slice(None, None, -(-x.size // LINES)) for x in density.axes]
    box[axis] = slice(None)
    picks = np.unique(np.linspace(0, density.times.size - 1, SNAPSHOTS).astype(int))
    u = np.concatenate([read(density, k, k + 1, *box) for k in picks])
    u = np.moveaxis(u, axis + 1, 0).reshape(u.shape[axis + 1], len(picks), -1)
    jumps = u[-1] - u[0]
    equal = bool(np.abs(jumps).max() < 1e-3 * np.abs(u[1] - u[0]).max())
    if len(u) < 8:
        return equal
    misfits = narrow = _misfits(u, 4)
    if equal:
        return bool(narrow[0].sum() < 10 * narrow[1].sum())
    if len(jumps) < 2 or np.mean(jumps[1:] * jumps[:-1]) >= 0.75 * np.mean(jumps**2):
        return False  # a jump that lasts is no noise
    for width in (w for w in (6, 9, 14, 20, 30, 45) if w <= len(u) / 4):
        wide = _misfits(u, width)
        if wide.mean(axis=1).min() > 1.5 * narrow.mean(axis=1).min():
            break  # more than noise is left over
        misfits = wide
    gains = misfits[1] - misfits[0]
    if gains.size > 4 and abs(gains.mean()) > 4 * gains.std() / np.sqrt(gains.size - 1):
        return bool(gains.mean() > 0)
    extent = float(np.ptp(density.axes[axis]))
    step = extent / (len(u) - 1)
    return step != 1 and _digits(extent) < _digits(extent + step)  # a count of pixels is not chosen


def _digits(length: float) -> int:
    """Return how many digits it takes to write a length or its ratio to π, or 3 if more."""
    forms = [(n, x) for n in (1, 2) for x in (length, length / np.pi)]
    return min((n for n, x in forms if abs(float(f"{x:.{n}g}") / x - 1) < 1e-5), default=3)


def _misfits(u: Array, width: int) -> Array:
    """Return the variances [2, line] about polynomials across the seam, with a repeat and not."""
    around = np.concatenate([u[-width:], u[:width]]).reshape(2 * width, -1)
    terms, variances = min(width + 1, 7), []
    for gap in 0, 1:
        x = np.r_[np.arange(1 - width, 1) - gap / 2, np.arange(width) + gap / 2] / width
        rest = np.linalg.qr(np.vander(x, terms), "complete")[0][:, terms:]
        variances.append(np.mean((rest.T @ around) ** 2, axis=0))
    return np.array(variances)
