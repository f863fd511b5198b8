"""Samples among a file's named arrays: points[time, sample, dim], or points[row, dim]."""

from functools import partial

import numpy as np

from ...core import checks
from ...core.errors import InputError, Unsettled
from ...core.samples import Samples
from ...core.trajectories import is_shuffled
from ...core.types import Array
from ..hints import Hints, naming_option
from ..times import Clock
from ..variables import Variables, contents, loaded, value_of, variable_for, with_own_step
from .units import MIXED, from_clouds, from_rows, oriented


def holds_samples(variables: Variables, hints: Hints) -> bool:
    """Is there no density, but points named as samples, shuffled, or with a time for each row?"""
    if variable_for("u", variables, hints) is not None:
        return False
    if hints.unlabelled or variable_for("samples", variables, hints):
        return True
    time, names = variable_for("t", variables, hints), _coordinates(variables, hints)
    if time is None or not names or np.squeeze(variables[time]).ndim != 1:
        return False
    times = np.ravel(variables[time])
    rows = [name for name in variables if times.size in np.shape(variables[name])]
    if set(rows) != {time, *names}:
        return False
    shape = np.shape(variables[names[0]])
    stated = any(variable_for(role, variables, hints) for role in ("positions", "x"))
    if stated and not hints.order and len(shape) == 3 and shape[0] == times.size:
        return len(names) == 1 and is_shuffled(np.asarray(variables[names[0]])[:20])
    return np.unique(times).size <= times.size / 2


def from_arrays(variables: Variables, hints: Hints) -> Samples | list[Samples]:
    """Return the samples, or a list of them for points[run, time, sample, dim]."""
    found = contents(variables)
    value = partial(value_of, variables=variables, hints=hints)
    if not (names := _coordinates(variables, hints)):
        raise Unsettled(f"has no points. Name them with {naming_option('positions')}.", found)
    if np.any(value("box")):
        raise InputError("has a periodic box, but samples are in open space. Leave it out.")
    for role, message in ("species", MIXED), ("mass", "has unequal masses, but samples are alike."):
        if (values := value(role)) is not None and np.unique(values).size > 1:
            raise InputError(message)
    times, nu = value("t"), value("nu")

    def samples(clouds: list[Array]) -> Samples:
        if times is not None:
            return from_clouds(clouds, checks.increasing("t", times), Clock.TIME, hints, nu)
        stepped = with_own_step(variables, len(clouds), hints)
        return from_clouds(clouds, np.arange(len(clouds), dtype=float), Clock.FRAMES, stepped, nu)

    if getattr(cells := variables[names[0]], "dtype", None) == np.dtype(object):  # MATLAB's
        return samples(oriented({f"{names[0]}[{k}]": cell for k, cell in enumerate(cells)}, hints))
    arrays = loaded(names, variables, 4, "Keep fewer samples.")
    x = np.stack([array.squeeze() for array in arrays], -1) if len(names) > 1 else arrays[0]
    if times is not None and times.ndim == 1 and np.unique(times).size < times.size:
        x = np.atleast_2d(x)
        if x.ndim > 2 or times.size not in x.shape:
            raise InputError(f"has {times.size:,} times that repeat, but not a point for each.")
        x = x if len(x) == times.size else x.T
        return from_rows(x, checks.finite("times", times), Clock.TIME, hints, nu)
    x = x[..., None] if x.ndim == 2 else x
    stated = times if hints.times is None else hints.times
    order = _order(x.shape, None if stated is None else np.size(stated), hints, found)
    x = x.transpose([order.index(axis) for axis in "rtnd" if axis in order])
    if _is_padded(x):
        raise InputError("some clouds end in rows of zeros, as if padded. Pad them with NaN.")
    runs = [samples(list(run)) for run in x.reshape(-1, *x.shape[-3:])]
    return runs if len(runs) > 1 else runs[0]


def _is_padded(x: Array) -> bool:
    """Do points of x[..., sample, dim] lie at exactly 0 only at the ends of clouds, unequally?"""
    zero = ~x.any(axis=-1)
    counts = zero.sum(axis=-1)[~zero[..., 0]]
    trailing = (zero[..., 1:] >= zero[..., :-1]).all()
    return bool(trailing and counts.size and np.ptp(counts) > 1)


def _coordinates(variables: Variables, hints: Hints) -> list[str]:
    """Return the name of the points, or those of their components."""
    for role in "positions", "samples":
        if name := variable_for(role, variables, hints):
            return [name]
    if axes := [name for axis in "xyz" if (name := variable_for(axis, variables, hints))]:
        return axes
    large = [name for name in variables if sum(n > 1 for n in np.shape(variables[name])) > 1]
    return large if len(large) == 1 else []


def _order(shape: tuple[int, ...], count: int | None, hints: Hints, found: str) -> str:
    """Return the roles of the axes: the stated ones, or the usual ones if their lengths agree."""
    if len(shape) not in (3, 4):
        raise InputError(f"the points have shape {shape}. Save them as [time, sample, dim].")
    usual = "rtnd"[-len(shape) :]
    order = (hints.order or usual).lower()
    order += "d" * ("d" not in order)
    if sorted(order) != sorted(usual):
        raise InputError(f"order is {hints.order!r}. Give the letters of {usual}, in any order.")
    length = dict(zip(order, shape, strict=True))
    odd = length["n"] < length["d"] or (count is None and length["n"] < length["t"])
    if count not in (None, length["t"]) or (odd and not hints.order):
        raise Unsettled(
            f"the points have shape {shape}, which does not look like {order}"
            + f" at {count} times" * (count is not None)
            + ". State the axes with --order, from r (run), t, n (sample) and d (dimension).",
            found,
        )
    return order
