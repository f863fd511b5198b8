"""Case files that describe a system of particles."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from ...core.errors import InputError
from ...core.limits import require_memory
from ...core.types import Array
from .formulas import formula
from .forward import KernelTable, TimeTable
from .schema import Table

type _Vector = Annotated[list[float], Field(min_length=1)]
type Side = Annotated[float, Field(gt=0, allow_inf_nan=True)]


class CloudTable(Table):
    """Listed `points`, or draws: uniform from `lower` to `upper`, or normal about `centre`."""

    points: Annotated[list[_Vector], Field(min_length=1)] | None = None
    lower: _Vector | None = None
    upper: _Vector | None = None
    centre: _Vector | None = None
    width: NonNegativeFloat = 1.0

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self._alone("points", "lower", "upper", "centre", "width")
        self._alone("centre", "lower", "upper")
        self._alone("width", "lower", "upper")
        if not (self.points or self.centre or (self.lower and self.upper)):
            raise InputError("give points, or lower and upper, or centre and width.")
        if (
            len({len(row) for row in self.points or [self.lower or [], self.upper or []] if row})
            > 1
        ):
            raise InputError("give every point the same number of coordinates.")
        if self.lower and self.upper and np.less(self.upper, self.lower).any():
            raise InputError(f"upper is {self.upper}, but cannot be below lower, {self.lower}.")
        return self

    @property
    def dim(self) -> int:
        return len(self.points[0] if self.points else self.centre or self.lower or [])

    def draw(self, count: int, random: np.random.Generator) -> Array:
        """Return [count, dim]."""
        if self.lower and self.upper:
            return random.uniform(self.lower, self.upper, (count, self.dim))
        if self.centre:
            return random.normal(self.centre, self.width, (count, self.dim))
        return np.array(self.points)


class GroupTable(Table):
    """Particles that share a species, a mass and the law of their start."""

    positions: CloudTable
    velocities: CloudTable | None = None
    count: PositiveInt | None = None
    mass: PositiveFloat | None = None
    species: str | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.size:
            raise InputError("count is missing.")
        for cloud in self.positions, self.velocities:
            if cloud and cloud.points and len(cloud.points) != self.size:
                raise InputError(f"has {self.size} particles, but {len(cloud.points)} points.")
        return self

    @property
    def size(self) -> int:
        return self.count or len(self.positions.points or [])


class PairTable(Table):
    """The action of the species `by` `on` another, and the reverse unless that is listed too."""

    on: str
    by: str
    kernel: KernelTable | None = None
    alignment: KernelTable | None = None


class ParticleCase(Table):
    """The arguments of `simulate`."""

    version: Literal[1] = 1
    nu: NonNegativeFloat = 0.0
    seed: NonNegativeInt = 0
    runs: PositiveInt = 1
    order: Literal[1, 2] = 1
    coupling: str = "gravitational"
    normalization: str = "mean"
    box: list[Side] | list[list[float]] | None = None
    reach: PositiveFloat | None = None
    step: PositiveFloat | None = None
    rtol: PositiveFloat | None = None
    drift: list[str] | None = None
    particles: Annotated[list[GroupTable], Field(min_length=1)]
    kernel: KernelTable | None = None
    alignment: KernelTable | None = None
    pairs: list[PairTable] = Field(default=[])
    time: TimeTable

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self._alone("pairs", "kernel", "alignment")
        if not (self.kernel or self.alignment or self.pairs or self.drift):
            raise InputError("kernel is missing.")
        if len({(pair.on, pair.by) for pair in self.pairs}) < len(self.pairs):
            raise InputError("pairs lists a pair twice. Remove one.")
        clouds = [c for group in self.particles for c in (group.positions, group.velocities) if c]
        if len({cloud.dim for cloud in clouds}) > 1:
            raise InputError("particles: give all positions and velocities the same dimension.")
        for key in "mass", "species":
            if len({getattr(group, key) is None for group in self.particles}) > 1:
                raise InputError(f"particles: give every group its {key}, or none of them.")
        if self.drift is not None and not len(self.drift) == clouds[0].dim <= 3:
            raise InputError("drift must have one formula for each axis, in up to 3 dimensions.")
        return self

    def arguments(self) -> dict[str, Any]:
        """Return the keywords of `simulate`. Each run's start depends on its index and the seed."""
        groups, times = self.particles, self.time.values()
        sizes, dim = [group.size for group in groups], groups[0].positions.dim
        count = self.runs * sum(sizes)
        require_memory(32.0 * count * dim, f"Starting {count:,} particles", "Ask for fewer runs.")
        states = np.zeros((2, self.runs, sum(sizes), dim))
        for run in range(self.runs):
            random = np.random.default_rng([self.seed, run, 1])
            for group, end in zip(groups, np.cumsum(sizes), strict=True):
                for state, cloud in zip(states, (group.positions, group.velocities), strict=True):
                    if cloud:
                        state[run, end - group.size : end] = cloud.draw(group.size, random)

        def spread(key: str) -> Any:
            values = [getattr(group, key) for group in groups]
            return None if values[0] is None else np.repeat(values, sizes)

        plain = "nu seed order coupling normalization box reach step rtol"
        return {key: getattr(self, key) for key in plain.split()} | {
            "phi": self._kernels("kernel"),
            "alignment": self._kernels("alignment"),
            "start": states[0],
            "velocities": states[1] if any(group.velocities for group in groups) else None,
            "times": times,
            "masses": spread("mass"),
            "species": spread("species"),
            "drift": vector_field(self.drift) if self.drift else None,
        }

    def _kernels(self, key: str) -> Any:
        if table := getattr(self, key):
            return table.function()
        tables = {(pair.on, pair.by): getattr(pair, key) for pair in self.pairs}
        if not any(tables.values()):
            return None
        return {pair: t.function() if t else np.zeros_like for pair, t in tables.items()}


def vector_field(texts: list[str]) -> Callable[[Array], Array]:
    components = [formula(text, "xyz"[: len(texts)]) for text in texts]
    return lambda x: np.stack([f(*np.moveaxis(x, -1, 0)) for f in components], axis=-1)
