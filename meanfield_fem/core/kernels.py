"""Named kernels φ(r). Positive values attract.

Each is called with its parameters to give a kernel: `cubic()`, `morse(repulsion=2.0)`. A kernel's
`potential(r)` is Φ, with Φ′ = φ.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from . import checks
from .errors import InputError
from .types import Array, Kernel

NAMED: dict[str, Callable[..., Kernel]] = {}
"""Every kernel of this module, by the name that case files use."""


class _Named:
    """Checks the parameters: lengths are positive, and the others any finite number."""

    _lengths: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        NAMED[cls.__name__] = cls

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if checks.finite(name, value).ndim:
                raise InputError(f"{name} must be one number, but is {value}.")
            if name in self._lengths:
                checks.number(name, value, positive=True)

    def __call__(self, r: ArrayLike) -> Array:
        return self._values(np.asarray(r, dtype=float))

    def potential(self, r: ArrayLike) -> Array:
        """Return Φ(r), with Φ′ = φ."""
        return self._potential(np.asarray(r, dtype=float))

    def _values(self, r: Array) -> Array:
        raise NotImplementedError

    def _potential(self, r: Array) -> Array:
        raise NotImplementedError


def _power_integral(r: Array | float, power: float) -> Array:
    """Return the antiderivative of r^power that vanishes at 0, at infinity, or else at 1."""
    return np.log(r) if power == -1 else np.power(r, power + 1.0) / (power + 1)


@dataclass(frozen=True)
class cubic(_Named):
    """φ = 3 s r², of the granular-media potential Φ = s r³, with s the `strength`."""

    strength: float = 1.0

    def _values(self, r: Array) -> Array:
        return 3 * self.strength * r**2

    def _potential(self, r: Array) -> Array:
        return self.strength * r**3


@dataclass(frozen=True)
class opinion(_Named):
    """φ = `near` r up to `switch`, then `far` r up to `reach`, then 0."""

    near: float = -1.0
    far: float = 2.0
    switch: float = 3.0
    reach: float = 4.0
    _lengths = ("switch", "reach")

    def _values(self, r: Array) -> Array:
        return np.where(r <= self.switch, self.near, self.far) * r * (r <= self.reach)

    def _potential(self, r: Array) -> Array:
        r = np.minimum(r, self.reach)
        inner = np.minimum(r, self.switch)
        return (self.near * inner**2 + self.far * (r**2 - inner**2)) / 2


@dataclass(frozen=True)
class repulsion(_Named):
    """φ = r − r^−`exponent`; below `core`, the line through 0 that meets it there."""

    exponent: float = 1.5
    core: float = 0.05
    _lengths = ("core",)

    def _values(self, r: Array) -> Array:
        outside = np.maximum(r, self.core)
        return (outside - outside**-self.exponent) * r / outside

    def _potential(self, r: Array) -> Array:
        inner, outer = np.minimum(r, self.core), np.maximum(r, self.core)
        push = _power_integral(outer, -self.exponent) - _power_integral(self.core, -self.exponent)
        return inner * self._values(inner) / 2 + (outer**2 - self.core**2) / 2 - push


@dataclass(frozen=True)
class morse(_Named):
    """φ = a r exp(−r²/ℓₐ²) − b r exp(−r²/ℓᵦ²): a Morse kernel with Gaussian wells.

    a and ℓₐ are `attraction` and `attraction_range`, b and ℓᵦ `repulsion` and `repulsion_range`.
    """

    attraction: float = 2.0
    attraction_range: float = 8**0.5
    repulsion: float = 4.0
    repulsion_range: float = 1.0
    _lengths = ("attraction_range", "repulsion_range")

    def _values(self, r: Array) -> Array:
        pull = self.attraction * np.exp(-((r / self.attraction_range) ** 2))
        push = self.repulsion * np.exp(-((r / self.repulsion_range) ** 2))
        return r * (pull - push)

    def _potential(self, r: Array) -> Array:
        def well(strength: float, length: float) -> Array:
            return -strength * length**2 / 2 * np.expm1(-((r / length) ** 2))

        pull = well(self.attraction, self.attraction_range)
        return pull - well(self.repulsion, self.repulsion_range)


@dataclass(frozen=True)
class exponential_morse(_Named):
    """The Morse potential Φ = b exp(−r/ℓᵦ) − a exp(−r/ℓₐ), with parameters named as in `morse`."""

    attraction: float = 0.5
    attraction_range: float = 2.0
    repulsion: float = 1.0
    repulsion_range: float = 0.5
    _lengths = ("attraction_range", "repulsion_range")

    def _wells(self, r: Array) -> tuple[Array, Array]:
        pull = self.attraction * np.exp(-r / self.attraction_range)
        return pull, self.repulsion * np.exp(-r / self.repulsion_range)

    def _values(self, r: Array) -> Array:
        pull, push = self._wells(r)
        return pull / self.attraction_range - push / self.repulsion_range

    def _potential(self, r: Array) -> Array:
        pull, push = self._wells(r)
        return push - pull


@dataclass(frozen=True)
class gravity(_Named):
    """Φ = −G/√(r² + ε²), with `strength` G and `softening` ε. At ε = 0 it is Newton's φ = G/r²."""

    strength: float = 1.0
    softening: float = 0.0

    def _values(self, r: Array) -> Array:
        return self.strength * r / np.hypot(r, self.softening) ** 3

    def _potential(self, r: Array) -> Array:
        return -self.strength / np.hypot(r, self.softening)


@dataclass(frozen=True)
class lennard_jones(_Named):
    """Φ = 4ε [(σ/r)¹² − (σ/r)⁶], with ε the well's `depth` and σ the `diameter`."""

    depth: float = 1.0
    diameter: float = 1.0
    _lengths = ("diameter",)

    def _values(self, r: Array) -> Array:
        sixth = (self.diameter / r) ** 6
        return 24 * self.depth * sixth * (1 - 2 * sixth) / r

    def _potential(self, r: Array) -> Array:
        sixth = (self.diameter / r) ** 6
        return 4 * self.depth * sixth * (sixth - 1)


@dataclass(frozen=True)
class power_law(_Named):
    """φ = a rᵖ − b r^q.

    a and p are `attraction` and `attraction_power`, b and q `repulsion` and `repulsion_power`.
    """

    attraction: float = 1.0
    attraction_power: float = 1.0
    repulsion: float = 0.0
    repulsion_power: float = -1.0

    def _sum(self, term: Callable[[Array, float], Array], r: Array) -> Array:
        terms = (self.attraction, self.attraction_power), (-self.repulsion, self.repulsion_power)
        return sum((c * term(r, power) for c, power in terms if c), np.zeros_like(r))

    def _values(self, r: Array) -> Array:
        return self._sum(np.power, r)

    def _potential(self, r: Array) -> Array:
        return self._sum(_power_integral, r)


@dataclass(frozen=True)
class bounded_confidence(_Named):
    """Opinions attract within `reach`: φ = s r (1 − r²/reach²)², with s the `strength`."""

    strength: float = 1.0
    reach: float = 1.0
    _lengths = ("reach",)

    def _values(self, r: Array) -> Array:
        return self.strength * r * np.maximum(1 - (r / self.reach) ** 2, 0) ** 2

    def _potential(self, r: Array) -> Array:
        outside = np.maximum(1 - (r / self.reach) ** 2, 0)
        return self.strength * self.reach**2 * (1 - outside**3) / 6


@dataclass(frozen=True)
class cucker_smale(_Named):
    """The rate of alignment a = s/(1 + r²/ℓ²)^β, with `strength` s, `length` ℓ and `exponent` β."""

    strength: float = 1.0
    length: float = 1.0
    exponent: float = 0.5
    _lengths = ("length",)

    def _values(self, r: Array) -> Array:
        return self.strength * (1 + (r / self.length) ** 2) ** -self.exponent

    def _potential(self, r: Array) -> Array:
        shape = special.hyp2f1(0.5, self.exponent, 1.5, -((r / self.length) ** 2))
        return self.strength * r * shape
