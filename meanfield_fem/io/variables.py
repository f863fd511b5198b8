"""A file's named arrays: which plays each role, whatever kind of data they make up."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from ..core import checks
from ..core.errors import InputError, Unsettled
from ..core.limits import require_memory
from ..core.types import Array
from .files import parsing
from .hints import USUAL_NAMES, Hints, named, naming_option, plain, rivals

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
_STEP = re.compile(r"dt(save|out|output)?|(save|output)dt|deltat|(frame)?interval")
# What a simulation also states, by which its step may differ from that between snapshots.
_END = re.compile(r"t|time|t(end|final|max)|(end|final|total)time")
_COUNT = re.compile(r"(n|num)?steps|nt")
_NUMBERS = re.compile(r"(time)?steps?|frames?|iterations?")
_STRIDE = re.compile(r".*(every|stride|substeps)|skip|thin|(save|dump|output)(freq.*|interval)")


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


def with_own_step(variables: Variables, count: int, hints: Hints) -> Hints:
    """Return the hints, with the times of `count` snapshots if the file states their step, dt.

    Such a file has a unit of time, so an `interval` replaces dt and leaves its ν as it is.
    """
    steps = [name for name in variables if _STEP.fullmatch(stem(name))]
    if hints.times is not None or not steps:
        return hints
    step = hints.interval or _step(steps, variables, count)
    return replace(hints, times=step * np.arange(count), interval=None)


def _step(names: list[str], variables: Variables, count: int) -> float:
    """Return the one value of `names`, unless the file suggests that it is a solver's step."""
    remedy = f"Give that with --interval, or name the times with {naming_option('t')}."
    values = np.unique(np.concatenate([checks.finite(n, variables[n]).ravel() for n in names]))
    if values.size != 1:
        message = f"{' and '.join(names)} must be one number, the time between snapshots. {remedy}"
        raise Unsettled(message, contents(variables))
    step, lengths = checks.number(names[0], values[0], positive=True), np.array([count - 1, count])
    agreeing: dict[Any, Any] = {
        _END: step * lengths,
        _COUNT: lengths,
        _STRIDE: [1, step],
        _NUMBERS: [1],
    }
    for (pattern, due), name in product(agreeing.items(), variables):
        size = count if pattern is _NUMBERS else 1
        if pattern.fullmatch(stem(name)) and np.prod(np.shape(variables[name])) == size:
            stated = np.ravel(variables[name])
            if stated.dtype.kind in "iuf":
                stated = np.diff(stated) if size > 1 else stated
                if not np.isclose(stated[:, None], due, atol=0).any(axis=1).all():
                    raise Unsettled(
                        f"by its {name} and its {count} snapshots, {names[0]} = {step:g} may not "
                        f"be the time between them. {remedy}",
                        contents(variables),
                    )
    return step


def stated_in(attributes: Mapping[Any, Any]) -> dict[str, Any]:
    """Return those of a file's attributes that tell of ν or of the step in time."""
    return {
        key: attributes[key]
        for key in attributes
        if str(key).lower() in USUAL_NAMES["nu"]
        or (
            any(pattern.fullmatch(stem(str(key))) for pattern in (_STEP, _END, _COUNT, _STRIDE))
            and isinstance(attributes[key], Real)
        )
    }


def mapped(path: Path) -> Any:
    """Map the array of `numpy.save` into memory, never unpickling."""
    with parsing(path, "a .npy array of numbers, without pickled objects"):
        return np.lib.format.open_memmap(path, "r")
