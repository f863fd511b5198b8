"""Snapshots of a density on a rectangular grid."""

from collections.abc import Callable, Sequence, Sized
from dataclasses import dataclass
from typing import Any, Self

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
    and may end with a repeat of its first point. Missing samples are the masked entries of a
    masked array, or NaNs if `masked` is true.
    """

    u: Any
    axes: tuple[Array, ...]
    times: Array
    nu: float | None
    periodic: tuple[bool, ...]
    masked: bool
    """Whether NaNs in `u` stand for missing samples."""
    quantum: float | None
    """For a histogram, the density that one count stands for."""

    def __init__(
        self,
        u: Any,
        axes: Sequence[ArrayLike],
        times: ArrayLike,
        nu: float | None = None,
        periodic: bool | Sequence[bool] = False,
        *,
        masked: bool = False,
        quantum: float | None = None,
    ) -> None:
        if not isinstance(axes, Sized) or not 1 <= len(axes) <= 3:
            raise InputError(
                "axes must list 1 to 3 coordinate vectors. In one dimension, write axes=[x]."
            )
        grid = tuple(checks.increasing(n, x, 4) for n, x in zip("xyz", axes, strict=False))
        times = checks.increasing("times", times)
        if isinstance(u, np.ma.MaskedArray):
            masked = masked or bool(np.ma.is_masked(u))
            u = checks.unmasked(u)
        if not hasattr(u, "shape") or type(u) is np.ndarray:
            u = _checked(u, masked)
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
        quantum = None if quantum is None else checks.number("quantum", quantum, positive=True)
        vars(self).update(masked=bool(masked), quantum=quantum)

    @classmethod
    def from_counts(
        cls,
        counts: ArrayLike,
        edges: Sequence[ArrayLike],
        times: ArrayLike,
        population: float = 1.0,
        **options: Any,
    ) -> Self:
        """Return the density counts[time, x, y, z] / (population × bin volume) of histograms.

        The bins are even. With `population` the number of individuals, the density has mass 1.
        """
        bounds = [checks.increasing("edges", e, 5) for e in edges]
        if not all(map(is_even, bounds)):
            raise InputError("The bins' edges must be evenly spaced. Count again in even bins.")
        volume = np.prod([np.ptp(e) / (e.size - 1) for e in bounds])
        quantum = 1 / (checks.number("population", population, positive=True) * volume)
        counts = np.ma.asarray(counts)
        if (counts < 0).any():
            raise InputError("counts cannot be negative. Pass other data to GridDensity itself.")
        centres = [(e[1:] + e[:-1]) / 2 for e in bounds]
        return cls(counts * quantum, centres, times, quantum=quantum, **options)

    @property
    def dim(self) -> int:
        return len(self.axes)

    def snapshots(self, start: int, stop: int) -> Array:
        """Read and check u[start:stop], which has NaNs only if the density is `masked`."""
        return _checked(self.u[start:stop], self.masked, start)

    def interpolant(self, k: int) -> Callable[[Array], Array]:
        """Return the spline through snapshot k, as a function of x[3, n] that is never negative."""
        from scipy import interpolate

        u, knots = checks.finite("u", self.snapshots(k, k + 1)[0]), []
        degree = min(5, min(u.shape) - 1)
        for axis, x in enumerate(self.axes):
            spline = interpolate.make_interp_spline(x, u, degree, axis=axis)
            knots.append(spline.t)
            u = np.moveaxis(spline.c, 0, axis)
        product = interpolate.NdBSpline(tuple(knots), u, degree)
        return lambda x: product(x[: self.dim].T).clip(0)

    def __repr__(self) -> str:
        box = " × ".join(f"[{x[0]:g}, {x[-1]:g}]" for x in self.axes)
        points = " × ".join(str(x.size) for x in self.axes)
        return (
            f"GridDensity({self.times.size} snapshots from t = {self.times[0]:g} to "
            f"{self.times[-1]:g}, {points} points on {box})"
        )


@dataclass(frozen=True, eq=False)
class Replicates:
    """Repeated measurements of one experiment: the same grid, times and initial state."""

    densities: Sequence[GridDensity]

    def __post_init__(self) -> None:
        if not self.densities or not all(isinstance(d, GridDensity) for d in self.densities):
            raise InputError("Replicates takes a list of GridDensity objects.")
        layouts = [[d.times.tolist(), *(x.tolist() for x in d.axes)] for d in self.densities]
        if any(layout != layouts[0] for layout in layouts):
            raise InputError(
                "Replicates must share their axes and times. Pass others as a plain list."
            )

    @property
    def nu(self) -> float | None:
        return self.densities[0].nu

    @property
    def masked(self) -> bool:
        return any(density.masked for density in self.densities)

    def mean(self) -> GridDensity:
        """Return the mean of the samples that are not missing."""
        first = self.densities[0]
        stack = np.ma.masked_invalid([d.snapshots(0, d.times.size) for d in self.densities])
        quantum = first.quantum and first.quantum / len(stack)
        return GridDensity(
            stack.mean(axis=0), first.axes, first.times, first.nu, first.periodic, quantum=quantum
        )


def _checked(u: ArrayLike, masked: bool, first: int = 0) -> Array:
    u = checks.real_array("u", u)
    try:
        checks.finite("u", np.where(np.isnan(u), 0, u) if masked else u, first)
    except InputError as error:
        raise InputError(f"{error} If they mark missing samples, pass masked=True.") from None
    return u


def is_even(axis: Array) -> bool:
    """Are the points evenly spaced, up to the rounding of a text file or of single precision?"""
    even, spacing = np.linspace(axis[0], axis[-1], axis.size, retstep=True)
    return bool(np.abs(axis - even).max() <= 2e-3 * spacing)
