"""One pass over trajectories: the sums of products of each row [features | rate]."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from ... import parallel
from ...core.bases import BSplines
from ...core.errors import InputError
from ...core.limits import require_memory
from ...core.trajectories import Trajectories
from ...core.types import Array, Progress
from ...particles.pairs import PairSums
from .mechanics import Drift, Mechanics
from .rates import Rates

BLOCK = 2**19  # values of the features in a block of frames, which then stays in the cache
FEW = 32  # up to so many bodies of unequal mass each have a noise level of their own


@dataclass(eq=False)
class Moments:
    """Σ zᵀz and Σ z(t − 1)ᵀ z(t) over a group's rows z = √dt [features | rate]."""

    kind: int
    same: Array
    lagged: Array
    totals: Array
    """The number of rows, that of the rows with a predecessor, Σ dt, and Σ 1/dt."""

    def add(self, rows: "Rows", last: "Rows | None") -> None:
        """Add a block of rows, which follows the row `last`."""
        self.same += rows.times(rows)
        used = rows.spans > 0
        spans, links = rows.spans[used], np.count_nonzero(used[:, 1:] & used[:, :-1])
        # A single run's rows need no copy.
        for run in range(len(used)) if len(used) < 8 else [slice(None)]:
            self.lagged += rows[run, :-1].times(rows[run, 1:])
        if last is not None:
            self.lagged += last.times(rows[:, 0])
            links += np.count_nonzero((last.spans > 0) & used[:, 0])
        self.totals += rows.y.shape[-1] * np.array(
            [spans.size, links, spans.sum(), np.sum(1 / spans)]
        )


@dataclass(frozen=True)
class Rows:
    """[scale × F | y], for F[run, row, particle, dim, column]. Rows that span no time are 0."""

    F: Array
    y: Array
    spans: Array
    """[run, row, particle, 1]"""
    scale: float

    def __getitem__(self, index: Any) -> "Rows":
        return Rows(self.F[index], self.y[index], self.spans[index], self.scale)

    def times(self, other: "Rows") -> Array:
        """Return selfᵀ other."""
        F, G = (rows.F.reshape(-1, rows.F.shape[-1]) for rows in (self, other))
        y, z = self.y.ravel(), other.y.ravel()
        products = np.empty((F.shape[1] + 1,) * 2)
        products[:-1, :-1] = F.T @ G * (self.scale * other.scale)
        products[:-1, -1], products[-1, -1] = z @ F * self.scale, y @ z
        products[-1, :-1] = products[:-1, -1] if other is self else y @ G * other.scale
        return products


class Pass:
    """The moments of one experiment, in some splines. Collective."""

    def __init__(
        self,
        rates: Rates,
        mechanics: Mechanics,
        kinds: np.ndarray,
        splines: BSplines,
        drift: Drift | None,
        comm: parallel.Comm,
        progress: Progress,
    ) -> None:
        self._rates, self._mechanics, self._drift = rates, mechanics, drift
        paths = self._paths = rates.paths
        strengths, self._responses = mechanics.masses(paths)
        # A row that only leads in to this rank's is another rank's, and stays out of the tallies.
        self.sums, aside = (
            PairSums(splines, kinds, strengths, bool(mechanics.alignment)) for _ in range(2)
        )
        self.sources = int(kinds.max()) + 1
        columns = self.sums.columns + (len(drift.names) if drift else 0)
        groups = _groups(paths, mechanics, kinds)
        square = (columns + 1, columns + 1)
        require_memory(
            8
            * (
                3 * np.prod(paths.positions.shape[2:]) * rates.width * columns
                + 4 * len(groups) * columns**2
            ),
            f"A frame of {kinds.size:,} particles, with {columns:,} coefficients for each,",
            "Use fewer splines or species.",
        )
        self.moments = [
            Moments(int(kinds[g][0]), np.zeros(square), np.zeros(square), np.zeros(4))
            for g in groups
        ]
        with parallel.together(comm):
            lasts: list[Rows | None] = []
            for runs, rows, lead, done in _blocks(rates, columns, comm):
                block = self._rows(runs, rows, aside if lead else self.sums)
                lasts = [None] * len(groups) if lead or rows[0] == rates.centres[0] else lasts
                for k, group in enumerate(groups):
                    mine = block[:, :, group]
                    if not lead:
                        self.moments[k].add(mine, lasts[k])
                    lasts[k] = mine[:, -1]
                progress("assembling", done)
        self.sums.reduce(comm)
        for m in self.moments:
            m.same, m.lagged, m.totals = (
                parallel.total(a, comm) for a in (m.same, m.lagged, m.totals)
            )

    def _rows(self, runs: slice, rows: range, sums: PairSums) -> Rows:
        """Return the features and the rates, each times the root of its span of time."""
        paths, mechanics, frames = self._paths, self._mechanics, self._rates.frames(rows)
        x = paths.frames("positions", runs, frames)
        moving = bool(mechanics.alignment or (self._drift and self._drift.friction))
        y, v, spans = self._rates.read(runs, frames, moving)
        box = paths.box
        if box is not None and box.ndim == 3:
            box = np.tile(box[frames], (len(x), 1, 1))
        flat = (-1, *x.shape[2:])
        F = sums(
            x.reshape(flat), box, v.reshape(flat) if mechanics.alignment and v is not None else None
        )
        F = F.reshape(*x.shape, -1)
        present = _finite(x)
        factor = np.ones((1, 1, 1, 1)) if self._responses is None else self._responses[:, None]
        mechanics.exempt_alignment(F, self._responses)
        if mechanics.normalization == "mean":
            factor = factor / present.sum(axis=2, keepdims=True).clip(1)
        if callable(mechanics.drift):
            y = y - mechanics.drift(np.nan_to_num(x))
        known = present & _finite(y if v is None else y + v)
        if self._drift or mechanics.relative_to is not None or self._rates.width > 1:
            F *= factor[..., None]
            if self._drift:
                external = self._drift.columns(
                    np.nan_to_num(x), None if v is None else np.nan_to_num(v)
                )
                F = np.concatenate([F, external], axis=4)
            if mechanics.relative_to is not None:
                F -= F[:, :, [mechanics.relative_to]]
            factor = np.ones((1, 1, 1, 1))
        average = self._rates.averaged
        spans = average(np.where(known, spans[:, None, None], np.nan)) * self._rates.width
        roots = np.sqrt(spans := np.fmax(spans, 0))  # NaN becomes 0
        F = average(F)
        weights, scale = factor * roots, 1.0
        if np.ptp(weights) <= 1e-12 * weights.max():  # the usual case, which saves a pass over F
            scale = float(weights.mean())
        else:
            F *= weights[..., None]
        y = average(np.where(known, y, 0)) * roots
        return Rows(F, y, spans, scale)


def _finite(values: Array) -> np.ndarray:
    """Return whether each vector is finite, as [..., 1]. `all` is slow along so short an axis."""
    finite = np.isfinite(values)
    return reduce(np.logical_and, (finite[..., k, None] for k in range(values.shape[-1])))


def _groups(
    paths: Trajectories, mechanics: Mechanics, kinds: np.ndarray
) -> list[slice | np.ndarray]:
    """Return the sets of particles whose rows share their kernels and their noise."""
    fitted = np.ones(kinds.size, bool) if mechanics.fitted is None else mechanics.fitted.copy()
    if mechanics.relative_to is not None:
        fitted[mechanics.relative_to] = False
    if kinds.size <= FEW and paths.masses is not None and np.ptp(paths.masses) > 0:
        return list(np.flatnonzero(fitted)[:, None])
    groups = [np.flatnonzero(fitted & (kinds == kind)) for kind in np.unique(kinds[fitted])]
    return [slice(None) if group.size == kinds.size else group for group in groups]


def _blocks(
    rates: Rates, columns: int, comm: parallel.Comm
) -> Iterator[tuple[slice, range, bool, float]]:
    """Yield this rank's runs and rows, whether they only lead in to the next, and the progress."""
    runs, _, count, dim = rates.paths.positions.shape
    centres = rates.centres
    if not centres:
        raise InputError("The paths are too short to difference. Give more frames.")
    rows = max(1, BLOCK // (count * dim * columns * rates.width))
    together, parts = max(1, rows // len(centres)), -(-len(centres) // rows)
    mine = parallel.share(-(-runs // together) * parts, comm)
    for k in mine:
        first, start = k // parts * together, k % parts * rows
        some = slice(first, first + together)
        if k == mine[0] and start:
            yield some, centres[start - 1 : start], True, 0.0
        yield some, centres[start : start + rows], False, (k + 1 - mine[0]) / len(mine)
