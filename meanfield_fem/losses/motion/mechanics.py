"""The equation of motion that trajectories are fitted to."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from ...core import checks
from ...core.errors import InputError
from ...core.terms import Polynomial
from ...core.trajectories import Trajectories, per_particle
from ...core.types import Array


@dataclass(frozen=True)
class Mechanics:
    """The options of `learn` for trajectories. Those left as None are settled from the data."""

    order: int | None = None
    """1 or 2. Measured forces are fitted as they are, unless an order is given."""
    normalization: str | None = None
    coupling: str | None = None
    alignment: bool | None = None
    drift: bool | Callable[[Array], Array] = False
    """A known external field of x[..., dim], or True to fit a polynomial, and friction."""
    reciprocal: bool | None = None
    """Does species a act on b as b does on a?"""
    fitted: Any = None
    """A flag for each particle. The others act, but their own motion is not explained."""
    relative_to: int | None = None
    """The particle from which the positions are measured, and which accelerates too."""
    reach: float | None = None

    @classmethod
    def names(cls) -> list[str]:
        return [field.name for field in fields(cls)]

    def settled(self, paths: Trajectories, sample: Array) -> Self:
        """Return the options, checked and filled in, given positions[frame, particle, dim]."""
        if self.order not in (None, 1, 2):
            raise InputError(f"order must be 1 or 2, but is {self.order!r}.")
        order = self.order or (0 if paths.forces is not None else 1)
        present = np.isfinite(sample).all(axis=2).sum(axis=1)
        summed = order == 0 or np.ptp(present[present > 0]) > 0
        normalization = self.normalization or ("sum" if summed else "mean")
        coupling = self.coupling or ("gravitational" if order == 2 else "inertial")
        checks.choice("normalization", normalization, ("mean", "sum"))
        checks.choice("coupling", coupling, ("gravitational", "inertial"))
        if self.alignment and (order == 1 or (order == 0 and paths.velocities is None)):
            raise InputError("Alignment acts on velocities. Pass order=2.")
        if not isinstance(self.drift, bool) and not callable(self.drift):
            raise InputError("drift must be True, to fit it, or a function of x[..., dim].")
        count = sample.shape[1]
        fitted = per_particle("fitted", self.fitted, count)
        if fitted is not None and (fitted.dtype != bool or not fitted.any()):
            raise InputError("fitted must be a flag for each particle, and true for some.")
        if self.relative_to is not None and (
            checks.integer("relative_to", self.relative_to, 0) >= count or paths.species is not None
        ):
            raise InputError(f"relative_to must be a particle below {count}, with one species.")
        return replace(
            self,
            order=order,
            normalization=normalization,
            coupling=coupling,
            alignment=order == 2 if self.alignment is None else self.alignment,
            reciprocal=order == 0 if self.reciprocal is None else self.reciprocal,
            fitted=fitted,
            reach=self.reach and checks.number("reach", self.reach, positive=True),
        )

    def masses(self, paths: Trajectories) -> tuple[Array | None, Array | None]:
        """Return the factors, where not 1, on each particle's action and on its response."""
        masses = paths.masses
        if masses is None or self.order == 1:
            return None, None
        if self.coupling == "gravitational":
            return masses, masses if self.order == 0 else None
        return None, 1 / masses if self.order == 2 else None

    def exempt_alignment(self, F: Array, responses: Array | None) -> None:
        """Undo in F[..., particle, dim, column] what the `responses` will do to the alignment."""
        if self.alignment and responses is not None and self.order == 2:
            F[..., F.shape[-1] // 2 :] /= responses[:, None, None]


@dataclass(frozen=True, eq=False)
class Drift:
    """An external field to be fitted: monomials along each axis, and in second order a friction."""

    centre: Array
    degree: int
    friction: bool

    @property
    def names(self) -> list[str]:
        shapes = ["1", *self._monomials()]
        axes = (
            "xyz"[: len(self.centre)]
            if len(self.centre) <= 3
            else [f"x{a}" for a in range(len(self.centre))]
        )
        return [f"drift {a}: {shape}" for a in axes for shape in shapes] + [
            "friction"
        ] * self.friction

    def columns(self, x: Array, v: Array | None) -> Array:
        """Return the fields [..., dim, name] at x[..., dim]."""
        flat = x.reshape(-1, x.shape[-1]).T
        values = np.column_stack(
            [np.ones(flat.shape[1]), *(m(flat) for m in self._monomials().values())]
        )
        fields = np.einsum("ab,nk->nabk", np.eye(len(flat)), values).reshape(*x.shape, -1)
        return (
            np.concatenate([fields, -v[..., None]], -1)
            if self.friction and v is not None
            else fields
        )

    def _monomials(self) -> dict[str, Polynomial]:
        return Polynomial.monomials(self.centre, self.degree) if self.degree else {}
