"""Case files of `forward`: the mesh, the equation, the initial state and the times."""

import inspect
import math
from collections.abc import Callable
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import (
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from ...core import checks
from ...core.errors import InputError
from ...core.kernels import NAMED
from ...core.terms import Logistic
from ...core.types import Array, Kernel
from .formulas import formula
from .schema import Table, one_or_list

MOST_CELLS = 10**8
MOST_SNAPSHOTS = 10**6

type _Range = Annotated[list[float], Field(min_length=2, max_length=2)]


class MeshTable(Table):
    """A Gmsh `file`, or an interval, rectangle or box with `cells` along each axis."""

    file: str | None = None
    x: _Range | None = None
    y: _Range | None = None
    z: _Range | None = None
    cells: Annotated[list[PositiveInt], one_or_list] = Field(default=[])
    simplices: bool = False
    periodic: bool | list[bool] = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self._either("file", "x")
        self._alone("file", "y", "z", "cells", "simplices")
        if self.file is None:
            if self.z and not self.y:
                raise InputError("z needs y. Give x for an interval, and x and y for a rectangle.")
            for name, ends in zip("xyz", self.ranges, strict=False):
                if ends[0] >= ends[1]:
                    raise InputError(f"{name} is {ends}. Give the lower end, then the upper.")
            if len(self.cells) not in (1, len(self.ranges)):
                raise InputError("give cells, as one number or as one for each axis.")
            if not 2 <= (count := math.prod(self.counts)) <= MOST_CELLS:
                raise InputError(f"asks for {count:,} cells. Use 2 to {MOST_CELLS:,} in all.")
        return self

    @property
    def ranges(self) -> list[list[float]]:
        return [ends for ends in (self.x, self.y, self.z) if ends]

    @property
    def counts(self) -> list[int]:
        return self.cells * (len(self.ranges) // len(self.cells))


class KernelTable(Table):
    """A kernel's `name`, with its parameters as further keys, or a `formula` in r."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, float]

    name: str | None = None
    formula: str | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self._either("name", "formula")
        self.function()
        return self

    def function(self) -> Kernel:
        """Return φ."""
        parameters = self.model_extra or {}
        if self.name is None:
            self._alone("formula", *parameters)
            return formula(str(self.formula), ["r"])
        named = NAMED[checks.choice("name", self.name, NAMED)]
        for key in parameters:
            checks.choice(f"a parameter of {self.name}", key, inspect.signature(named).parameters)
        return named(**parameters)


class Gaussian(Table):
    """`mass` times the normal density about `centre` whose standard deviation is `width`."""

    centre: Annotated[list[float], one_or_list]
    width: PositiveFloat
    mass: PositiveFloat | None = None


class InitialTable(Table):
    """A sum of `gaussians`, each of mass 1/n unless stated, or a `formula` in x, y and z."""

    gaussians: Annotated[list[Gaussian], Field(min_length=1)] | None = None
    formula: str | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self._either("gaussians", "formula")
        if self.formula is not None:
            formula(self.formula, "xyz")
        return self

    def function(self, dim: int) -> Callable[[Array], Array]:
        """Return u₀(x[3, n]) for a mesh of `dim` dimensions."""
        if not (gaussians := self.gaussians):
            return _field(str(self.formula), dim)
        for gaussian in gaussians:
            if len(gaussian.centre) != dim:
                raise InputError(
                    f"initial: the mesh is {dim}D, but a centre is {gaussian.centre}. "
                    f"Give it {dim} coordinate(s)."
                )

        def mixture(x: Array) -> Array:
            u = np.zeros(x.shape[1])
            for g in gaussians:
                peak = (g.mass or 1 / len(gaussians)) / (math.sqrt(2 * math.pi) * g.width) ** dim
                u += peak * np.exp(-(((x[:dim].T - g.centre) / g.width) ** 2).sum(axis=1) / 2)
            return u

        return mixture


class PotentialTable(Table):
    """The external potential V, as a `formula` in x, y and z."""

    formula: str

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        formula(self.formula, "xyz")
        return self

    def function(self, dim: int) -> Callable[[Array], Array]:
        """Return V(x[3, n]) for a mesh of `dim` dimensions."""
        return _field(self.formula, dim)


class GrowthTable(Table):
    """The source rate × u (1 − u/capacity). Without a `capacity`, it is rate × u."""

    rate: float
    capacity: PositiveFloat | None = None

    def term(self) -> Logistic:
        """Return the source."""
        return Logistic(self.rate, self.capacity or math.inf)


class TimeTable(Table):
    """Evenly spaced `snapshots` from `start` to `end`, or a list of `times`."""

    start: float = 0.0
    end: float | None = None
    snapshots: Annotated[int, Field(ge=2, le=MOST_SNAPSHOTS)] = 101
    times: list[float] | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self._either("end", "times")
        self._alone("times", "start", "snapshots")
        if self.end is not None and self.end <= self.start:
            raise InputError(f"end is {self.end:g}, but must come after start, {self.start:g}.")
        self.values()
        return self

    def values(self) -> Array:
        """Return the times of the snapshots."""
        if self.end is None:
            return checks.increasing("times", self.times or [], 2)
        return np.linspace(self.start, self.end, self.snapshots)


class SolverTable(Table):
    """Arguments of `ForwardSolver`, whose own defaults apply to those left out."""

    degree: PositiveInt | None = None
    rtol: PositiveFloat | None = None
    reach: PositiveFloat | None = None
    petsc_options: dict[str, str | bool | int | float] | None = None


class ForwardCase(Table):
    """∂ₜu = νΔu + ∇·[u (K∗u + ∇V)] + growth on a mesh, from an initial state."""

    version: Literal[1] = 1
    nu: NonNegativeFloat
    mesh: MeshTable
    kernel: KernelTable
    initial: InitialTable
    time: TimeTable
    potential: PotentialTable | None = None
    growth: GrowthTable | None = None
    solver: SolverTable = SolverTable()


def _field(text: str, dim: int) -> Callable[[Array], Array]:
    """Return the function of x[3, n] that a formula in the first `dim` coordinates spells."""
    spelled = formula(text, "xyz"[:dim])
    return lambda x: spelled(*x[:dim])
