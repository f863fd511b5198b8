"""Terms that may join diffusion and interaction: growth, and an external potential."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from math import inf
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .checks import real, real_array
from .errors import InputError
from .types import Array

type Potential = Callable[[Array], ArrayLike]
"""V(x), for x[3, n]. Mass moves down its slope."""


@dataclass(frozen=True, init=False)
class Logistic:
    """The source rate × u (1 − u/capacity), which is rate × u − crowding × u²."""

    rate: float
    crowding: float

    def __init__(self, rate: float, capacity: float = inf) -> None:
        limit = real_array("capacity", capacity)
        if limit.size != 1 or not limit.item() > 0:
            raise InputError(f"capacity must be one number above 0, or inf, but is {capacity}.")
        rate = real("rate", rate)
        vars(self).update(rate=rate, crowding=rate / limit.item())

    @classmethod
    def of(cls, rate: float, crowding: float) -> Self:
        """Return the source rate × u − crowding × u², with either of any sign."""
        growth = cls(rate)
        vars(growth).update(crowding=real("crowding", crowding))
        return growth

    @property
    def capacity(self) -> float:
        """The density at which growth stops."""
        return self.rate / self.crowding if self.crowding else inf

    def __call__(self, u: Array) -> Array:
        """Return the source at the densities u."""
        return u * (self.rate - self.crowding * u)

    def slope(self, u: Array) -> Array:
        """Return the source's derivative with respect to u."""
        return self.rate - 2 * self.crowding * u

    def __repr__(self) -> str:
        return f"Logistic.of(rate={self.rate!r}, crowding={self.crowding!r})"


@dataclass(frozen=True, eq=False)
class Polynomial:
    """V(x) = Σₖ coefficients[k] Πₐ (xₐ − centre[a])^powers[k, a]."""

    centre: Array
    powers: np.ndarray
    coefficients: Array

    def __call__(self, x: Array) -> Array:
        offsets = x[: len(self.centre)].T - self.centre
        return (offsets[:, None] ** self.powers).prod(axis=2) @ self.coefficients

    @classmethod
    def monomials(cls, centre: Array, degree: int) -> dict[str, Self]:
        """Return those of degree 1 to `degree`, under names such as "x^2 y"."""
        powers = [p for p in product(range(degree + 1), repeat=len(centre)) if 0 < sum(p) <= degree]
        names = (
            " ".join(f"{a}^{n}" if n > 1 else a for a, n in zip("xyz", p, strict=False) if n)
            for p in powers
        )
        return {
            n: cls(centre, np.array([p]), np.ones(1)) for n, p in zip(names, powers, strict=True)
        }


def combined(shapes: Sequence[Potential], coefficients: Sequence[float]) -> Potential:
    """Return Σₖ coefficients[k] shapes[k], as a Polynomial if the shapes are monomials."""
    monomials = [shape for shape in shapes if isinstance(shape, Polynomial)]
    if len(monomials) == len(shapes):
        powers = np.vstack([shape.powers for shape in monomials])
        return Polynomial(monomials[0].centre, powers, np.array(coefficients))
    return lambda x: sum(c * np.asarray(f(x)) for c, f in zip(coefficients, shapes, strict=True))


def potential_values(potential: Potential, points: Array) -> Array:
    """Return V[n], finite, at points[n, dim]."""
    if not callable(potential):
        raise InputError(f"potential must be a function of x[3, n], but is {potential!r}.")
    count, dim = points.shape
    x = np.zeros((3, count))
    x[:dim] = points.T
    with np.errstate(all="ignore"):
        values = real_array("potential(x)", potential(x) if count else 0.0)
    if values.shape not in ((), (count,), (1, count)):
        raise InputError(
            f"potential must map x[3, n] to n values, but gave shape {values.shape} for "
            f"n = {count}. The coordinates are x[0], x[1] and x[2]."
        )
    values = np.broadcast_to(values, (1, count))[0]
    if (bad := np.flatnonzero(~np.isfinite(values))).size:
        raise InputError(
            f"potential is {values[bad[0]]:g} at x = {points[bad[0]].round(6).tolist()}. "
            "It must be finite all over the domain, walls included."
        )
    return values
