"""The right-hand side of a particle system, for many runs at once."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numba
import numpy as np

from ..core import checks
from ..core.errors import InputError
from ..core.types import Array
from .neighbours import pair_list
from .tabulation import Tables, look_up

SKIN = 0.2  # of the reach: a list serves until a particle has moved half as far

# The loops allocate nothing, and counting references to their arrays would cost more than a pair.
_loop = numba.njit(cache=True, _nrt=False, fastmath={"contract"})  # type: ignore[call-overload]


@dataclass(frozen=True)
class Dynamics:
    """dy/dt for states y[run, order, particle, dim]: positions, then velocities if of order 2."""

    tables: Tables
    forces: np.ndarray
    """[a, b]: where the table of b's force on a starts, or −1 if there is none."""
    alignments: np.ndarray
    kinds: np.ndarray
    sources: Array
    """The factor of the force that each particle exerts."""
    responses: Array
    """The factor of the force that each particle feels."""
    weight: float
    box: Array | None
    drift: Callable[[Array], Array] | None
    listed: bool
    """Whether to keep neighbour lists, or else to visit the nearest image of every pair."""
    lists: dict[int, tuple[Array, Any]] = field(default_factory=dict)

    def __call__(self, y: Array, runs: np.ndarray) -> Array:
        """Return dy/dt. `runs` names the rows, for their neighbour lists."""
        if y.shape[1] == 1:
            return self.pull(x := y[:, 0], x, runs)[:, None]
        rate = np.empty_like(y)
        rate[:, 0] = y[:, -1]
        rate[:, -1] = self.pull(y[:, 0], y[:, -1], runs)
        return rate

    def pull(self, x: Array, v: Array, runs: np.ndarray) -> Array:
        """Return the velocities at first order, and the accelerations at second."""
        x, v, out = np.ascontiguousarray(x), np.ascontiguousarray(v), np.zeros(x.shape)
        tables, axes, z = self.tables, (0,) * x.shape[2], np.empty(x.shape[2])
        law = (tables.cells, tables.first, tables.support**2, self.forces, self.alignments)
        bodies = (self.kinds, self.sources, self.responses)
        if self.listed:
            for k, run in enumerate(runs):
                if np.isfinite(x[k]).all():
                    pairs = self._neighbours(run, x[k])
                    _listed_pairs(x[k], v[k], out[k], axes, z, *pairs, *law, *bodies)
        elif tables.support > 0:
            _all_pairs(x, v, out, axes, z, self.box, self._dual, *law, *bodies)
        out *= self.weight
        if self.drift is not None:
            external = checks.real_array("drift(x)", self.drift(x))
            if external.shape not in (x.shape, x.shape[2:], ()):
                raise InputError(
                    f"drift must map x[..., dim] to an array of the same shape, but gave "
                    f"{external.shape} for {x.shape}. The coordinates are x[..., 0] and so on."
                )
            out += external
        return out

    @cached_property
    def _dual(self) -> Array | None:
        return None if self.box is None else np.linalg.pinv(self.box)

    def _neighbours(self, run: int, x: Array) -> Any:
        skin = SKIN * self.tables.support
        then, pairs = self.lists.get(run, (None, None))
        if then is None or np.square(x - then).sum(axis=1).max() > skin**2 / 4:
            i, j, offsets = pair_list(x, self.box, self.tables.support + skin)
            pairs = i, j, offsets - (x[j] - x[i])
            self.lists[run] = x.copy(), pairs
        return pairs


def nearest_image_reach(box: Array | None) -> float:
    """Return half the box's smallest width, within which a particle sees one image of another."""
    return np.inf if box is None else 0.5 / float(np.linalg.norm(np.linalg.pinv(box), axis=0).max())


@numba.njit(cache=True, inline="always")
def _interact(
    i: int,
    j: int,
    square: float,
    v: Array,
    out: Array,
    axes: tuple[int, ...],
    z: Array,
    cells: Array,
    first: int,
    forces: np.ndarray,
    aligns: np.ndarray,
    kinds: np.ndarray,
    sources: Array,
    responses: Array,
) -> None:
    a, b = kinds[i], kinds[j]
    ab, ba = forces[a, b], forces[b, a]
    if ab >= 0 and square > 0:
        on_i = look_up(cells, ab, first, square)
        on_j = on_i if ab == ba else look_up(cells, ba, first, square)
        on_i *= sources[j] * responses[i]
        on_j *= sources[i] * responses[j]
        for c in range(len(axes)):
            out[i, c] += on_i * z[c]
            out[j, c] -= on_j * z[c]
    ab, ba = aligns[a, b], aligns[b, a]
    if ab >= 0:
        on_i = look_up(cells, ab, first, square)
        on_j = on_i if ab == ba else look_up(cells, ba, first, square)
        for c in range(len(axes)):
            out[i, c] += on_i * (v[j, c] - v[i, c])
            out[j, c] -= on_j * (v[j, c] - v[i, c])


# `axes` is a tuple, so that the dimension is known when a loop is compiled.
@_loop
def _all_pairs(
    xs: Array,
    vs: Array,
    outs: Array,
    axes: tuple[int, ...],
    z: Array,
    box: Array | None,
    dual: Any,
    cells: Array,
    first: int,
    limit: float,
    forces: np.ndarray,
    aligns: np.ndarray,
    kinds: np.ndarray,
    sources: Array,
    responses: Array,
) -> None:
    for run in range(len(xs)):
        x, v, out = xs[run], vs[run], outs[run]
        for i in range(len(x)):
            for j in range(i):
                for c in range(len(axes)):
                    z[c] = x[j, c] - x[i, c]
                if box is not None:
                    for edge in range(len(axes)):
                        turns = 0.0
                        for c in range(len(axes)):
                            turns += z[c] * dual[c, edge]
                        turns = np.rint(turns)
                        for c in range(len(axes)):
                            z[c] -= turns * box[edge, c]
                square = 0.0
                for c in range(len(axes)):
                    square += z[c] * z[c]
                if square <= limit:
                    _interact(
                        i,
                        j,
                        square,
                        v,
                        out,
                        axes,
                        z,
                        cells,
                        first,
                        forces,
                        aligns,
                        kinds,
                        sources,
                        responses,
                    )


@_loop
def _listed_pairs(
    x: Array,
    v: Array,
    out: Array,
    axes: tuple[int, ...],
    z: Array,
    left: np.ndarray,
    right: np.ndarray,
    shifts: Array,
    cells: Array,
    first: int,
    limit: float,
    forces: np.ndarray,
    aligns: np.ndarray,
    kinds: np.ndarray,
    sources: Array,
    responses: Array,
) -> None:
    for pair in range(len(left)):
        i, j, square = left[pair], right[pair], 0.0
        for c in range(len(axes)):
            z[c] = x[j, c] - x[i, c] + shifts[pair, c]
            square += z[c] * z[c]
        if square <= limit:
            _interact(
                i,
                j,
                square,
                v,
                out,
                axes,
                z,
                cells,
                first,
                forces,
                aligns,
                kinds,
                sources,
                responses,
            )
