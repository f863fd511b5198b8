"""Finding a density among a file's named arrays: variables by name, and axes by length."""

from collections.abc import Mapping
from itertools import permutations
from typing import Any

import numpy as np

from ..core import checks
from ..core.errors import InputError
from ..core.grid import GridDensity
from ..core.types import Array
from .hints import Hints

USUAL_NAMES = {
    "u": ("u", "density", "rho", "usol", "uu", "concentration"),
    "t": ("t", "time", "times", "ts", "tt", "tgrid", "tspan"),
    "x": ("x", "xs", "xx", "xgrid"),
    "y": ("y", "ys", "yy", "ygrid"),
    "z": ("z", "zs", "zz", "zgrid"),
    "nu": ("nu", "viscosity", "diffusivity"),
}


def grid_density(variables: Mapping[str, Any], hints: Hints) -> GridDensity:
    """Return the density in `variables`, of which only likely ones are loaded."""
    u = _find("u", variables, hints)
    if not 2 <= u.ndim <= 4:
        raise InputError(
            f"the density has shape {u.shape}, but needs a time axis and 1 to 3 space axes. "
            "Save all snapshots in one array."
        )
    axes = {role: _find(role, variables, hints) for role in "txyz"[: u.ndim]}
    order = _order(u.shape, axes, hints.order)
    u = u.transpose([order.index(role) for role in axes])
    times, *grid = axes.values()
    for a, x in enumerate(grid):
        if (np.diff(x) < 0).all():  # as an image's rows run
            grid[a], u = x[::-1], np.flip(u, a + 1)
    nu = _find("nu", variables, hints)
    return GridDensity(np.ascontiguousarray(u), grid, times, nu, hints.periodic)


def _find(role: str, variables: Mapping[str, Any], hints: Hints) -> Any:
    """Return the one variable that plays `role`. Only ν may be absent."""
    remedy = f"--name {role}=VARIABLE (in Python, names={{{role!r}: ...}})"
    if role in hints.names:
        name = checks.choice(f"the variable for {role}", hints.names[role], list(variables))
        return _as_role(role, name, variables[name])
    found = {}
    for name in variables:
        if name.rpartition(".")[2].lower().replace("_", "") in USUAL_NAMES[role]:
            values = variables[name]
            if role == "nu" or np.size(values) > 1:  # a lone T is the final time
                found[name] = _as_role(role, name, values)
    if not found:
        if role == "nu":
            return None
        raise InputError(
            f"has no array named {' or '.join(USUAL_NAMES[role][:3])} among its variables "
            f"({', '.join(variables) or 'none'}). Add it, or name it with {remedy}."
        )
    first, *others = found.values()
    if not all(np.array_equal(first, other) for other in others):
        raise InputError(f"{' and '.join(found)} could each be {role}. Choose with {remedy}.")
    return first


def _as_role(role: str, name: str, values: Any) -> Array:
    """Drop axes of length 1, and reduce a coordinate that `meshgrid` repeated to a vector."""
    array = checks.finite(name, values).squeeze()
    if role in ("u", "nu"):
        return array
    varying = [a for a in range(array.ndim) if np.diff(array, axis=a).any()]
    if len(varying) != 1:
        raise InputError(
            f"{name}, of shape {array.shape}, must vary along exactly one axis. "
            "Save the times, and each axis of a rectangular grid, as a vector."
        )
    return np.moveaxis(array, varying[0], 0).reshape(array.shape[varying[0]], -1)[:, 0]


def _order(shape: tuple[int, ...], axes: Mapping[str, Array], stated: str | None) -> str:
    """Return the roles of u's axes, such as "xt"."""
    fitting = [
        "".join(order)
        for order in permutations(axes)
        if shape == tuple(axes[role].size for role in order)
    ]
    lengths = ", ".join(f"{role} has {values.size} values" for role, values in axes.items())
    if not fitting:
        raise InputError(
            f"the density has shape {shape}, but {lengths}. "
            "Give one time for each snapshot, and one coordinate for each sample."
        )
    if stated is not None:
        return checks.choice(f"the order of axes of lengths {shape}", stated.lower(), fitting)
    # Exchanging space axes with the same steps is a reflection, which leaves φ as it is.
    for other in fitting[1:]:
        if not all(
            a == b or ("t" not in (a, b) and _same_steps(axes[a], axes[b]))
            for a, b in zip(fitting[0], other, strict=True)
        ):
            raise InputError(
                f"{lengths}, so the order of the density's axes is ambiguous. State it with "
                f"--order {fitting[0]} or --order {other} (in Python, order={fitting[0]!r})."
            )
    return fitting[0]


def _same_steps(x: Array, y: Array) -> bool:
    return np.allclose(np.diff(x), np.diff(y), rtol=1e-4, atol=0)
