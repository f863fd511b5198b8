"""Snapshots of a density on a rectangular grid."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import checks
from .errors import InputError
from .types import Array


@dataclass(frozen=True, init=False, eq=False, repr=False)
class GridDensity:
    """u[time, x, y, z] at increasing, possibly uneven, `times` and `axes`, in 1 to 3 dimensions.

    `u` may be a memory map, an HDF5 dataset, or anything else with a `shape` that can be sliced
    by time: it is then read a few snapshots at a time. `nu` is the viscosity, if the data's source
    states one. `periodic` is one flag, or one for each axis. A periodic axis is evenly spaced,
    and may end with a repeat of its first point.
    """

    u: Any
    axes: tuple[Array, ...]
    times: Array
    nu: float | None
    periodic: tuple[bool, ...]

    def __init__(
        self,
        u: Any,
        axes: Sequence[ArrayLike],
        times: ArrayLike,
        nu: float | None = None,
        periodic: bool | Sequence[bool] = False,
    ) -> None:
        if not isinstance(axes, Sized) or not 1 <= len(axes) <= 3:
            raise InputError(
                "axes must list 1 to 3 coordinate vectors. In one dimension, write axes=[x]."
            )
        grid = tuple(checks.increasing(n, x, 4) for n, x in zip("xyz", axes, strict=False))
        times = checks.increasing("times", times)
        if isinstance(u, np.ma.MaskedArray):
            u = np.ma.filled(u.astype(float), np.nan)
        if not hasattr(u, "shape") or type(u) is np.ndarray:
            u = checks.finite("u", u)
        if tuple(u.shape) != (expected := (times.size, *map(len, grid))):
            raise InputError(
                f"u has shape {tuple(u.shape)}, but the times and axes call for {expected}. "
                "Order it as u[time, x, y, z]."
            )
        wraps = checks.periodic(periodic, len(grid))
        if not all(is_even(x) for x, wrap in zip(grid, wraps, strict=True) if wrap):
            raise InputError("Periodic axes must be evenly spaced. Interpolate u to such a grid.")
        nu = None if nu is None else checks.number("nu", nu)
        vars(self).update(u=u, axes=grid, times=times, nu=nu, periodic=wraps)

    @property
    def dim(self) -> int:
        return len(self.axes)

    def snapshots(self, start: int, stop: int) -> Array:
        """Read and check u[start:stop]."""
        return checks.finite("u", self.u[start:stop], first=start)

    def __repr__(self) -> str:
        box = " × ".join(f"[{x[0]:g}, {x[-1]:g}]" for x in self.axes)
        points = " × ".join(str(x.size) for x in self.axes)
        return (
            f"GridDensity({self.times.size} snapshots from t = {self.times[0]:g} to "
            f"{self.times[-1]:g}, {points} points on {box})"
        )


def is_even(axis: Array) -> bool:
    """Are the points evenly spaced, up to the rounding of a text file or of single precision?"""
    even, spacing = np.linspace(axis[0], axis[-1], axis.size, retstep=True)
    return bool(np.abs(axis - even).max() <= 2e-3 * spacing)
