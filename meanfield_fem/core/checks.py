"""Checks of users' input, which return it in the form that the library computes with."""

from collections.abc import Collection, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .errors import InputError
from .types import Array, Kernel


def real_array(name: str, values: ArrayLike) -> Array:
    """Return `values` as an array of doubles."""
    try:
        if np.iscomplexobj(values):
            raise TypeError("it is complex")
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of real numbers, but: {error}.") from None


def unmasked(values: Any) -> Any:
    """Return a masked array with NaN where it is masked, and anything else as it is."""
    masked = isinstance(values, np.ma.MaskedArray)
    return np.ma.filled(values.astype(float), np.nan) if masked else values


def finite(name: str, values: ArrayLike, first: int = 0) -> Array:
    """Return `values` as finite doubles. `first` is the index of their first row in the whole."""
    array = real_array(name, values)
    if not np.isfinite(array).all():
        rows = np.atleast_1d(array)
        index = np.argwhere(~np.isfinite(rows))[0]
        value = rows[tuple(index)]
        index[0] += first
        raise InputError(
            f"{name} must be finite, but {name}{index.tolist()} is {value}. "
            "Remove or replace the NaNs and infinities."
        )
    return array


def increasing(name: str, values: ArrayLike, at_least: int = 1) -> Array:
    """Return `values` as a finite, strictly increasing vector."""
    array = finite(name, values)
    if array.ndim != 1 or array.size < at_least:
        raise InputError(
            f"{name} must be a vector of at least {at_least} values, but has shape {array.shape}."
        )
    if (wrong := np.flatnonzero(np.diff(array) <= 0)).size:
        i = wrong[0] + 1
        raise InputError(
            f"{name} must increase, but {name}[{i}] = {array[i]:g} comes after {array[i - 1]:g}. "
            f"Sort the data by {name}, and drop repeats."
        )
    return array


def real(name: str, value: Any) -> float:
    """Return `value` as a finite float of either sign."""
    array = real_array(name, value)
    if array.size != 1 or not np.isfinite(array).all():
        raise InputError(f"{name} must be one finite number, but is {value}.")
    return array.item()


def number(name: str, value: Any, *, positive: bool = False) -> float:
    """Return `value` as a finite float that is at least 0, or above 0 if `positive`."""
    array = real_array(name, value)
    if array.size != 1 or not 0 <= array.item() < np.inf or (positive and array.item() == 0):
        bound = "above 0" if positive else "that is 0 or more"
        raise InputError(f"{name} must be one finite number {bound}, but is {value}.")
    return array.item()


def integer(name: str, value: Any, at_least: int) -> int:
    """Return `value` as an int that is not below `at_least`."""
    if not isinstance(value, Integral) or int(value) < at_least:
        raise InputError(f"{name} must be a whole number, {at_least} or more, but is {value!r}.")
    return int(value)


def counts(name: str, values: Sequence[int], at_least: int) -> list[int]:
    """Return two or more increasing whole numbers, none below `at_least`."""
    increasing(name, values, 2)
    return [integer(f"each of {name}", value, at_least) for value in values]


def choice(name: str, value: str, valid: Collection[str]) -> str:
    """Return `value` if it is one of `valid`."""
    if not isinstance(value, str) or value not in valid:
        raise InputError(f"{name} is {value!r}. Choose one of: {', '.join(map(repr, valid))}.")
    return value


def periodic(value: Any, dim: int) -> tuple[bool, ...]:
    """Return one flag for each axis."""
    flags = np.asarray(value)
    if flags.dtype != bool or flags.shape not in ((), (dim,)):
        raise InputError(f"periodic must be True, False or {dim} of those, but is {value!r}.")
    return tuple(np.broadcast_to(flags, dim).tolist())


def kernel_values(kernel: Kernel, r: Array, name: str = "kernel") -> Array:
    """Return φ(r), finite and in the shape of r."""
    try:
        with np.errstate(all="ignore"):
            values = np.broadcast_to(real_array(f"{name}(r)", kernel(r)), r.shape)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} must map an array of distances to an array of the same shape, but: {error} "
            "Write it with NumPy functions, and with np.where in place of `if`."
        ) from error
    if not np.isfinite(values).all():
        bad = ~np.isfinite(values)
        raise InputError(
            f"{name} is {values[bad][0]} at r = {r[bad][0]:g}. It must be finite for all r > 0."
        )
    return values
