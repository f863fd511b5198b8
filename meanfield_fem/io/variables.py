"""A file's named arrays: which plays each role, whatever kind of data they make up."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..core import checks
from ..core.errors import InputError
from ..core.limits import require_memory
from ..core.types import Array
from .files import parsing
from .hints import USUAL_NAMES, Hints, named, plain, rivals

type Variables = Mapping[str, Any]

NAMES = {
    **USUAL_NAMES,
    "positions": ("positions", "position", "pos", "trajectories", "traj", "tracks", "coords"),
    "samples": ("samples", "clouds"),
    "velocities": ("velocities", "velocity", "vel", "v"),
    "forces": ("forces", "force", "f"),
    "mass": ("masses", "mass"),
    "species": ("species", "types", "type"),
    "box": ("box", "cell"),
}


def contents(variables: Variables) -> str:
    """Say what arrays there are."""
    shapes = [
        f"{name} ({' × '.join(map(str, np.shape(variables[name]))) or 'one value'})"
        for name in list(variables)[:30]
    ]
    more = f", and {len(variables) - 30:,} more" if len(variables) > 30 else ""
    return f"Its arrays are {', '.join(shapes) or 'none'}{more}."


def stem(name: str) -> str:
    """Return a name without its struct or group, letter case or unit."""
    return plain(name.replace("/", ".").rpartition(".")[2])


def likely(role: str, variables: Variables) -> list[str]:
    """Return the arrays with a usual name for `role`. A lone T is the final time, and not t."""
    return [
        name
        for name, values in variables.items()
        if stem(name) in NAMES.get(role, (role,))
        and (role in ("nu", "mass", "box") or np.prod(np.shape(values)) > 1)
    ]


def candidates(role: str, variables: Variables, hints: Hints) -> list[str]:
    """Return the array that `hints` names for `role`, or else the likely ones that are free."""
    if role in hints.names:
        return [named(hints.names[role], variables, role, contents(variables))]
    return [name for name in likely(role, variables) if name not in hints.names.values()]


def variable_for(role: str, variables: Variables, hints: Hints) -> Any:
    """Return the name of the array that plays `role`, or None."""
    names = candidates(role, variables, hints)
    if len(names) > 1 and role not in ("u", "x", "y", "z"):
        raise rivals(names, role, contents(variables))
    return names[0] if names else None


def value_of(role: str, variables: Variables, hints: Hints) -> Any:
    """Return the small array that plays `role`, without its axes of length 1, or None."""
    name = variable_for(role, variables, hints)
    return None if name is None else np.asarray(variables[name]).squeeze()


def loaded(names: list[str], variables: Variables, copies: int, remedy: str) -> list[Array]:
    """Return arrays of one shape, with NaN where masked, if so many `copies` fit in memory."""
    size = sum(np.prod(np.shape(variables[name]), dtype=float) for name in names)
    require_memory(8 * copies * size, f"The array {names[0]}", remedy)
    arrays = [checks.real_array(name, np.ma.filled(variables[name], np.nan)) for name in names]
    if len({array.shape for array in arrays}) > 1:
        raise InputError(f"{' and '.join(names)} differ in shape. Save them alike.")
    return arrays


def mapped(path: Path) -> Any:
    """Map the array of `numpy.save` into memory, never unpickling."""
    with parsing(path, "a .npy array of numbers, without pickled objects"):
        return np.lib.format.open_memmap(path, "r")
