"""A basis of named functions, from which a formula for φ can be selected."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from .bases import Functions
from .errors import InputError
from .exploration import Exploration
from .types import Kernel


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Library(Functions):
    """Vectorised functions of r by name, such as {"r^2": np.square}, cut at `reach`."""

    names: tuple[str, ...]

    def __init__(self, functions: Mapping[str, Kernel], reach: float) -> None:
        named = isinstance(functions, Mapping) and all(isinstance(n, str) for n in functions)
        if not named or not functions:
            raise InputError(
                'A library maps names to functions of r, such as {"r^2": np.square}. For a '
                "ready-made one, use mf.Library.default(mf.exploration(data))."
            )
        super().__init__(list(functions.values()), reach)
        vars(self).update(names=tuple(functions))

    @classmethod
    def default(cls, exploration: Exploration) -> Self:
        """Powers, the logarithm, and the forces of Gaussian and exponential potentials.

        Their scales are the powers of two around the median distance, so that formulas read well.
        """
        functions: dict[str, Kernel] = {"1": np.ones_like, "r": _power(1)}
        functions |= {f"r^{p:g}": _power(p) for p in (2, 3, 4, 0.5, -0.5)}
        near, far = exploration.density[[0, -1]] / exploration.density.max()
        if near < 0.05:  # on a line, where close pairs are common, 1/r has no finite norm
            functions["r^-1"] = _power(-1)
        functions["log(r)"] = np.log
        octave = float(np.log2(exploration.quantile(0.5)))
        for scale in 2.0 ** (round(2 * octave) + np.arange(-4, 4)):
            functions[f"r exp(-r^2{_over(scale)})"] = _decay(1, 2, scale)
        for scale in 2.0 ** (round(octave) + np.arange(-2, 3)):
            functions[f"exp(-r{_over(scale)})"] = _decay(0, 1, scale)
        # Noise hides ρ's tail, so a formula has to reach further. A periodic ρ has no tail.
        return cls(functions, exploration.support[1] * (2 if far < 1e-2 else 1))

    def __repr__(self) -> str:
        return f"Library({', '.join(self.names)}; reach={self.reach:g})"


def _power(p: float) -> Kernel:
    return lambda r: r**p


def _decay(p: float, q: float, scale: float) -> Kernel:
    return lambda r: r**p * np.exp(-(r**q) / scale)


def _over(scale: float) -> str:
    return "" if scale == 1 else f"/{scale:g}"
