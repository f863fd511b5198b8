"""Pairs of an operator's inputs and outputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...core import checks
from ...core.errors import InputError
from ...core.grid import GridDensity
from . import Operator


@dataclass(frozen=True, init=False, eq=False, repr=False)
class OperatorData:
    """Pairs with R_φ[uₖ] = fₖ + noise. Both may be noisy, and have any sign.

    `u` and `f` are two GridDensity or two MeshDensity objects whose snapshots are the pairs, or
    arrays [pair, x, y, z] on `axes`, which may be `periodic`. A grid's walls are at its outermost
    points or, if those are `centred` in cells, half a cell further out.
    """

    operator: Operator
    u: Any
    f: Any
    centred: bool

    def __init__(
        self,
        operator: Operator,
        u: Any,
        f: Any,
        axes: Sequence[ArrayLike] | None = None,
        periodic: bool | Sequence[bool] = False,
        *,
        centred: bool = False,
    ) -> None:
        if isinstance(operator, type) or not callable(operator):
            raise InputError(
                f"operator is {operator!r}. Pass mf.operators.Integral(), NonlocalDiffusion() or "
                "MeanField(), or a function of (phi, u)."
            )
        u, f = as_field("u", u, axes, periodic), as_field("f", f, axes, periodic)
        if u.times.size != f.times.size:
            raise InputError(
                f"There are {u.times.size} inputs u but {f.times.size} outputs f. Give one f per u."
            )
        if type(u) is not type(f) or not _same_nodes(u, f):
            raise InputError("u and f must share one grid or one function space. Interpolate f.")
        vars(self).update(operator=operator, u=u, f=f, centred=bool(centred))

    @property
    def mesh(self) -> Any:
        return getattr(self.u, "mesh", None)

    def __repr__(self) -> str:
        where = "mesh" if self.mesh else "grid"
        pairs = f"{self.u.times.size} pairs on a {self.u.dim}D {where}"
        return f"OperatorData({name_of(self.operator)}, {pairs})"


def as_field(name: str, values: Any, axes: Sequence[ArrayLike] | None, periodic: Any) -> Any:
    """Return a GridDensity or a MeshDensity with no missing samples."""
    if not isinstance(values, GridDensity) and type(values).__name__ != "MeshDensity":
        if axes is None:
            raise InputError(f"{name} has no grid. Pass axes=[x, ...], or a GridDensity.")
        if np.ma.is_masked(values):
            raise InputError(f"{name} has missing samples. Leave those pairs out.")
        array = checks.finite(name, values)
        if array.ndim < 2:
            raise InputError(f"{name} must be [pair, x, y, z]. For one pair, pass {name}[None].")
        try:
            return GridDensity(array, axes, np.arange(len(array)), periodic=periodic)
        except InputError as error:
            raise InputError(f"{name}, whose pairs count as times, is not valid: {error}") from None
    if getattr(values, "masked", False):
        raise InputError(f"{name} has missing samples. Leave those pairs out.")
    if np.any(periodic) and not any(values.periodic):
        raise InputError(f"periodic= is for arrays. Give it to the density {name} itself.")
    return values


def name_of(operator: Operator) -> str:
    return getattr(operator, "__name__", type(operator).__name__)


def _same_nodes(u: Any, f: Any) -> bool:
    if not isinstance(u, GridDensity):
        return u.mesh is f.mesh and u.space.ufl_element() == f.space.ufl_element()
    return u.u.shape == f.u.shape and all(
        np.abs(x - y).max() < 1e-3 * np.diff(x).min() for x, y in zip(u.axes, f.axes, strict=True)
    )
