"""Finding a density among a file's named arrays: variables by name, and axes by length."""

from collections.abc import Mapping
from itertools import permutations
from typing import Any

import numpy as np

from ...core import checks
from ...core.errors import InputError, Unsettled
from ...core.grid import GridDensity
from ...core.types import Array
from ..hints import Hints, named, naming_option, rivals
from ..lazy import LazyArray
from ..variables import Variables, candidates, contents, likely, with_own_step
from .units import calibrated


def grid_density(variables: Variables, hints: Hints) -> GridDensity:
    """Return the density in `variables`, of which only likely ones are loaded."""
    found = contents(variables)
    u = LazyArray.of(variables[density_name(variables, hints)]).squeeze()
    if not 2 <= u.ndim <= 4:
        raise Unsettled(
            f"the density has shape {u.shape}, but needs a time axis and 1 to 3 space axes. "
            "Save all snapshots in one array.",
            found,
        )
    axes = {role: find(role, variables, hints) for role in "txyz"[: u.ndim]}
    if hints.times is not None:
        axes["t"] = checks.increasing("times", hints.times)
    order = _order(u.shape, axes, hints.order, found)
    times, *grid = axes.values()
    u = u.transpose([order.index(role) for role in axes])
    if times is None:
        hints = with_own_step(variables, u.shape[0], hints)
    return calibrated(u, grid, times, hints, found, find("nu", variables, hints))


def density_name(variables: Variables, hints: Hints) -> str:
    """Return the name of the density: the one given, a usual one, or the only array's."""
    found = contents(variables)
    if "u" in hints.names:
        return named(hints.names["u"], variables, "u", found)
    names = likely("u", variables) or [
        name
        for name, values in variables.items()
        if sum(n > 1 for n in np.shape(values)) > 1
        and not any(likely(role, {name: values}) for role in "txyz")
        and name not in hints.names.values()
    ]
    if not names:
        raise Unsettled(f"has no array of snapshots. Name it with {naming_option('u')}.", found)
    if len(names) > 1:
        raise rivals(names, "u", found)
    return names[0]


def find(role: str, variables: Variables, hints: Hints) -> Array | None:
    """Return the one coordinate, or ν, that plays `role`, or None."""
    if not (names := candidates(role, variables, hints)):
        return None
    first, *others = [_as_role(role, name, variables[name]) for name in names]
    if not all(np.array_equal(first, other) for other in others):
        raise rivals(names, role, contents(variables))
    return first


def _as_role(role: str, name: str, values: Any) -> Array:
    """Drop axes of length 1, and reduce a coordinate that `meshgrid` repeated to a vector."""
    array = checks.finite(name, values).squeeze()
    if role == "nu":
        return array
    varying = [a for a in range(array.ndim) if np.diff(array, axis=a).any()]
    if len(varying) != 1:
        raise InputError(
            f"{name}, of shape {array.shape}, must vary along exactly one axis. "
            "Save the times, and each axis of a rectangular grid, as a vector."
        )
    return np.moveaxis(array, varying[0], 0).reshape(array.shape[varying[0]], -1)[:, 0]


def _order(
    shape: tuple[int, ...], axes: Mapping[str, Array | None], stated: str | None, found: str
) -> str:
    """Return the roles of u's axes, such as "xt". Without any coordinates, time comes first."""
    known = {role: values for role, values in axes.items() if values is not None}
    fitting = [
        "".join(order)
        for order in permutations(axes)
        if all(shape[order.index(role)] == values.size for role, values in known.items())
    ]
    lengths = ", ".join(f"{role} has {values.size} values" for role, values in known.items())
    if not fitting:
        raise InputError(
            f"the density has shape {shape}, but {lengths}. "
            "Give one time for each snapshot, and one coordinate for each sample."
        )
    if stated is not None:
        return checks.choice(f"the order of axes of lengths {shape}", stated.lower(), fitting)
    # Exchanging space axes with the same steps is a reflection, which leaves φ as it is.
    for other in fitting[1:] if known else []:
        if not all(
            a == b or ("t" not in (a, b) and _same_steps(axes[a], axes[b]))
            for a, b in zip(fitting[0], other, strict=True)
        ):
            raise Unsettled(
                f"{lengths}, so the order of the density's axes is ambiguous. State it with "
                f"--order {fitting[0]} or --order {other} (in Python, order={fitting[0]!r}).",
                found,
            )
    return fitting[0]


def _same_steps(x: Array | None, y: Array | None) -> bool:
    if x is None or y is None:
        return x is y
    return np.allclose(np.diff(x), np.diff(y), rtol=1e-4, atol=0)
