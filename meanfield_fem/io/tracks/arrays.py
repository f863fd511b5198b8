"""Trajectories among a file's named arrays, with NaN for an individual that is lost."""

from functools import partial
from itertools import permutations
from typing import Any

import numpy as np

from ...core import checks
from ...core.errors import InputError, Unsettled
from ...core.trajectories import FIELDS, Trajectories, edge_vectors, is_shuffled, per_particle
from ...core.types import Array
from ..hints import Hints, naming_option
from ..times import Clock
from ..variables import Variables, contents, loaded, value_of, variable_for, with_own_step
from .units import in_units, stated_masses

AXES = "rtnd"  # run, time, particle, dimension


def holds_tracks(variables: Variables, hints: Hints) -> bool:
    """Are there positions, and no density? A lone array counts if its last axis is short."""
    if "positions" in hints.names or "n" in (hints.order or "").lower():
        return True
    return variable_for("u", variables, hints) is None and bool(_coordinates(variables, hints))


def from_arrays(variables: Variables, hints: Hints) -> Trajectories:
    """Return the tracks in positions[run, time, particle, dim], or in an array for each axis."""
    found = contents(variables)
    value = partial(value_of, variables=variables, hints=hints)

    def load(names: list[str]) -> Array:
        arrays = loaded(names, variables, 2, "Split it by time or by run.")
        return np.stack(arrays, -1) if len(names) > 1 or arrays[0].ndim == 2 else arrays[0]

    if not (names := _coordinates(variables, hints)):
        raise Unsettled(f"has no positions. Name them with {naming_option('positions')}.", found)
    fields = {"positions": load(names)}
    for field in FIELDS[1:]:
        if name := variable_for(field, variables, hints):
            fields[field] = load([name])
        elif all(
            parts := [variable_for(field[0] + a, variables, hints) for a in "xyz"[: len(names)]]
        ):
            fields[field] = load(parts)
        if field in fields and fields[field].shape != fields["positions"].shape:
            raise InputError(f"the {field} and the positions differ in shape. Save them alike.")
    times = value("t") if hints.times is None else np.asarray(hints.times)
    times = times if np.ndim(times) == 1 else None
    order = _order(fields["positions"], times, hints, found)
    for field, values in fields.items():
        values = values.transpose([order.index(axis) for axis in AXES if axis in order])
        fields[field] = np.ascontiguousarray(values if "r" in order else values[None])
    _, frames, count, dim = fields["positions"].shape
    if len(fields) == 1 and not hints.order and is_shuffled(fields["positions"][0]):
        raise Unsettled(
            "its particles are no nearer to themselves in the next frame than to others. If they "
            f"carry no identities, give --samples. If they do, confirm it with --order {order}.",
            found,
        )
    species, masses = per_particle("species", value("species"), count), value("mass")
    if species is not None and species.dtype.kind in "Sf":
        species = species.astype(str if species.dtype.kind == "S" else int)
    masses = per_particle(
        "masses", np.full(count, masses) if np.size(masses) == 1 and masses else masses, count
    )
    if times is None and fields.keys() != {"positions", "forces"}:  # forces need no clock
        hints = with_own_step(variables, frames, hints)
    return in_units(
        fields,
        np.arange(frames, dtype=float) if times is None else checks.increasing("times", times),
        Clock.FRAMES if times is None else Clock.TIME,
        hints,
        edge_vectors(value("box"), dim, frames),
        species=species,
        masses=stated_masses(hints, np.arange(count), species, masses),
        nu=value("nu"),
    )


def _coordinates(variables: Variables, hints: Hints) -> list[str]:
    """Return the name of the positions, or those of their components."""
    if name := variable_for("positions", variables, hints):
        return [name]
    shapes = {name: np.shape(variables[name]) for name in variables}
    large = {name: shape for name, shape in shapes.items() if sum(n > 1 for n in shape) > 1}
    if axes := [name for axis in "xyz" if (name := variable_for(axis, variables, hints)) in large]:
        # Those of `meshgrid` repeat along an axis.
        x = np.asarray(variables[axes[0]])
        return (
            []
            if any((x.take(0, a) == x.take(-1, a)).all() and x.shape[a] > 3 for a in range(x.ndim))
            else axes
        )
    if len(large) == 1:
        [(name, shape)] = large.items()
        gridded = variable_for("x", variables, hints) is not None
        if "n" in (hints.order or "").lower() or (
            len(shape) > 2 and shape[-1] <= 3 and not gridded
        ):
            return [name]
    return []


def _order(x: Array, times: Any, hints: Hints, found: str) -> str:
    """Return the roles of the axes of x, from their lengths and from how it moves along them."""
    if x.ndim not in (3, 4):
        raise InputError(f"the positions have shape {x.shape}. Save them as [time, particle, dim].")
    usual = AXES[-x.ndim :]
    orders = ["".join(order) for order in permutations(usual)]
    fitting = [o for o in orders if times is None or x.shape[o.index("t")] == len(times)]
    if not fitting:
        raise InputError(f"the positions have shape {x.shape}, but there are {len(times)} times.")
    if hints.order is not None:
        stated = hints.order.lower() + "d" * ("d" not in hints.order.lower())
        return checks.choice(f"the order of axes of lengths {x.shape}", stated, fitting)
    spatial = [o for o in fitting if x.shape[o.index("d")] <= 3] or fitting
    fitting = [o for o in spatial if o[-1] == "d"] or spatial
    fitting = [o for o in fitting if o[0] == "r"] or fitting
    if len(fitting) == 1:
        return fitting[0]
    # Neighbours in time are close, and neighbours in the list of particles seldom are.
    corner = x[(slice(40),) * x.ndim]
    steps = [np.abs(np.diff(corner, axis=axis)) for axis in range(x.ndim)]
    sizes = [np.median(s[np.isfinite(s)]) if np.isfinite(s).any() else np.inf for s in steps]
    axes = sorted({order.index("t") for order in fitting}, key=sizes.__getitem__)
    if usual in fitting and sizes[usual.index("t")] <= sizes[axes[0]]:
        return usual
    likely = next(order for order in fitting if order.index("t") == axes[0])
    other = next(order for order in fitting if order != likely)
    raise Unsettled(
        f"the positions have shape {x.shape}, and the order of their axes is ambiguous. State it "
        f"with --order {likely} or --order {other}, for run, time, particle (n) and dimension. "
        "If the points carry no identities, give --samples.",
        found,
    )
