"""Named kernels φ(r). Positive values attract.

Each is called with its parameters to give a kernel: `cubic()`, `morse(repulsion=2.0)`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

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

    def _values(self, r: Array) -> Array:
        raise NotImplementedError


@dataclass(frozen=True)
class cubic(_Named):
    """φ = 3 s r², of the granular-media potential Φ = s r³, with s the `strength`."""

    strength: float = 1.0

    def _values(self, r: Array) -> Array:
        return 3 * self.strength * r**2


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


@dataclass(frozen=True)
class repulsion(_Named):
    """φ = r − r^−`exponent`; below `core`, the line through 0 that meets it there."""

    exponent: float = 1.5
    core: float = 0.05
    _lengths = ("core",)

    def _values(self, r: Array) -> Array:
        outside = np.maximum(r, self.core)
        return (outside - outside**-self.exponent) * r / outside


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
