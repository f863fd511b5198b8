"""A few numbers that tell one computation's inputs from another's, whatever the round-off."""

import inspect
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from numbers import Number
from typing import Any

import numpy as np

from .types import Array

ROUND_OFF = 1e-11
_PROBES = np.geomspace(1e-3, 1e2, 512)


def digest(values: Array, places: Array) -> Array:
    """Return sums of `values`, with weights that depend on `places`. Those of parts add up."""
    waves = (np.sum(values * np.sin(rate * places + 1)) for rate in (0.7548776662, 2.2360679775))
    return np.array([np.abs(values).sum(), *waves])


@dataclass(frozen=True, eq=False)
class Digested:
    """Stands for an array that no rank holds whole, by its `digest` at its flat indices."""

    shape: tuple[int, ...]
    sums: Array


def fingerprint(value: Any) -> list[str | Array]:
    """Return text, which must be equal, and digests, which must be close."""
    if isinstance(value, Digested):
        return [str(value.shape), value.sums]
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        plain = np.nan_to_num(value.ravel().astype(float), nan=-1, posinf=-2, neginf=-3)
        return [str(value.shape), digest(plain, np.arange(float(plain.size)))]
    if isinstance(value, np.ndarray | np.generic):
        return fingerprint(value.tolist())
    if isinstance(value, Number | str | bytes | range | None):
        return [repr(value)]
    if isinstance(value, Sequence):
        return [str(len(value)), *(part for item in value for part in fingerprint(item))]
    if isinstance(value, Mapping):
        return fingerprint([(key, value[key]) for key in sorted(value, key=str)])
    name = getattr(value, "__qualname__", type(value).__qualname__)
    if is_dataclass(value) and not isinstance(value, type):
        return fingerprint([name, *(getattr(value, field.name) for field in fields(value))])
    return fingerprint([name, _constants(value), _samples(value)])


def alike(first: list[Any], second: list[Any]) -> bool:
    """Are these the fingerprints of one value?"""

    def same(a: Any, b: Any) -> bool:
        if isinstance(a, str) or isinstance(b, str):
            return type(a) is type(b) and a == b
        return bool(np.allclose(a, b, rtol=0, atol=ROUND_OFF * a[0], equal_nan=True))

    return len(first) == len(second) and all(map(same, first, second))


def _constants(function: Any) -> list[Any]:
    """Return a function's code, and the plain values that it refers to."""
    if not inspect.isfunction(function):
        return []
    code, used = function.__code__, inspect.getclosurevars(function)
    values = [*code.co_consts, *(function.__defaults__ or ()), *used.nonlocals.values()]
    values += [used.globals[name] for name in sorted(used.globals)]
    plain = [value for value in values if isinstance(value, Number | str | np.ndarray)]
    return [code.co_code, code.co_names, plain]


def _samples(function: Any) -> Array | None:
    """Return bounded values of a function of one array, on both sides of 0."""
    for x in np.r_[-_PROBES, _PROBES], _PROBES:
        with suppress(Exception), np.errstate(all="ignore"):
            return np.arctan(np.asarray(function(x.copy()), float))
    return None
