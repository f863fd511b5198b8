"""The setting of a fit to densities: its domain and further terms, which a prediction needs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .. import parallel
from ..core.errors import InputError
from ..core.grid import GridDensity
from ..core.terms import Logistic, Polynomial, Potential
from ..core.types import Array, Kernel

MOST_CELLS = (1000, 40, 10)  # along an axis, by dimension


@dataclass(frozen=True, eq=False)
class Continuum:
    """A box[2, dim] and the spacing of the samples in it, or else a mesh."""

    box: Array
    periodic: tuple[bool, ...]
    spacing: float
    growth: Logistic | None = None
    potential: Potential | None = None
    mesh: Any = None
    unsaved: tuple[str, ...] = field(default=())
    """What a file could not hold, and a prediction therefore has to be given again."""

    def index(self, term: str, species: object) -> int:
        """Return which curve is meant. A density has but one."""
        if term != "kernel" or species is not None:
            raise InputError("A fit to densities has one kernel, with no species and no alignment.")
        return 0

    def summary(self) -> dict[str, Any]:
        """Return the settings that a reader of the result needs."""
        growth = self.growth and vars(self.growth)
        return {"box": self.box, "periodic": self.periodic, "growth": growth}

    def pair_force(self) -> tuple[float, list[str]]:
        """Return the factor from φ to the force between two particles, and what it cannot hold."""
        return 1.0, [
            "The motion is overdamped, with a mobility of 1.",
            "For N particles, multiply energies and forces by (the integral of u) / N.",
        ]

    def predict(
        self,
        curves: Sequence[Kernel],
        nu: float | None,
        initial: Any,
        times: ArrayLike,
        /,
        **options: Any,
    ) -> Any:
        """Return the MeshDensity. The options are those of `ForwardSolver`, and `comm`."""
        from ..fem.boxes import box_mesh
        from ..fem.solver import ForwardSolver

        for name in (*self.unsaved, *["nu"] * (nu is None)):
            if name not in options:
                raise InputError(f"This fit does not hold the {name} of its data. Pass {name}=.")
        comm, mesh = parallel.world(options.pop("comm", None)), options.pop("mesh", self.mesh)
        if mesh is None:
            most = MOST_CELLS[len(self.periodic) - 1]
            cells = np.ceil(np.ptp(self.box, axis=0) / self.spacing / 3).clip(4, most)
            mesh = box_mesh(self.box, cells.astype(int).tolist(), comm)
            options.setdefault("degree", 4 if len(cells) < 3 else 3)
        if isinstance(initial, GridDensity):
            initial = initial.interpolant(0)
        known = {"periodic": self.periodic, "growth": self.growth, "potential": self.potential}
        return ForwardSolver(mesh, curves[0], **{"nu": nu, **known, **options}).solve(
            initial, times
        )

    def to_record(self) -> dict[str, Any]:
        polynomial = self.potential if isinstance(self.potential, Polynomial) else None
        unsaved = ["mesh"] * (self.mesh is not None) + ["potential"] * (
            self.potential is not polynomial
        )
        return {
            "box": self.box,
            "periodic": list(self.periodic),
            "spacing": self.spacing,
            "growth": self.growth and vars(self.growth),
            "potential": polynomial and vars(polynomial),
            "unsaved": [*self.unsaved, *unsaved],
        }

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        return cls(
            record["box"],
            tuple(record["periodic"]),
            record["spacing"],
            record["growth"] and Logistic.of(**record["growth"]),
            record["potential"] and Polynomial(**record["potential"]),
            unsaved=tuple(record["unsaved"]),
        )
