"""The setting of a fit to paths or clouds: the equation of motion, and whose kernel is whose."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import InputError
from ..core.samples import Samples
from ..core.types import Array
from ..inverse import Curve
from ..losses.motion.mechanics import Drift

if TYPE_CHECKING:
    from ..losses.motion.loss import Motion


@dataclass(frozen=True, eq=False)
class Particles:
    """`keys` has each curve's term, and the places in `labels` of its target and source."""

    labels: list[Any]
    keys: list[tuple[str, int, int]]
    options: dict[str, Any]
    """Those of `simulate` that the data fix."""
    reciprocal: bool
    localisation: float
    """The standard deviation of the errors of measurement, or 0 if the data show none."""
    fitting: dict[str, Any]
    """The `order` (0 for measured forces), `fitted` and `relative_to` of the fit's `Mechanics`."""
    count: int | None
    """The number of particles, if the experiments agree on it."""
    mass: float | None
    """The particles' mass, if they all have the same."""
    field: Drift | None = None
    strengths: Any = None
    """The fitted coefficients of the `field`."""
    drift: Callable[[Array], Array] | bool = False
    """The known external field, or True if there was one that a file could not hold."""

    @classmethod
    def of(
        cls,
        motion: "Motion",
        keys: list[tuple[str, int, int]],
        scalars: dict[str, float],
        localisation: float,
    ) -> Self:
        mechanics, box = motion.mechanics, motion.experiments[0].box
        options = {
            "order": mechanics.order or 2,
            "normalization": mechanics.normalization,
            "coupling": mechanics.coupling,
            "box": box if box is None or box.ndim == 2 else box[-1],
        }
        known = callable(mechanics.drift) and mechanics.drift
        strengths = np.array(list(scalars.values()))
        counts = {paths.positions.shape[2] for paths in motion.experiments}
        masses = np.unique(
            np.hstack([1 if e.masses is None else e.masses for e in motion.experiments])
        )
        return cls(
            motion.labels,
            keys,
            options,
            bool(mechanics.reciprocal),
            localisation,
            {name: getattr(mechanics, name) for name in ("order", "fitted", "relative_to")},
            counts.pop() if len(counts) == 1 else None,
            float(masses[0]) if masses.size == 1 else None,
            motion.drift,
            strengths,
            known,
        )

    @classmethod
    def of_clouds(cls, experiments: Sequence[Samples]) -> Self:
        """Return the setting of first-order particles of one species, in open space."""
        sizes = {None if s.independent else int(n) for s in experiments for n in s.sizes}
        options = {"order": 1, "normalization": "mean", "coupling": "gravitational", "box": None}
        fitting = {"order": 1, "fitted": None, "relative_to": None}
        count = sizes.pop() if len(sizes) == 1 else None
        return cls([None], [("kernel", 0, 0)], options, True, 0.0, fitting, count, 1.0)

    def index(self, term: str, species: Sequence[Any] | None) -> int:
        """Return which curve is that term's, for the action of species[1] on species[0]."""
        listed = [(self.labels[a], self.labels[b]) for name, a, b in self.keys if name == term]
        first = [name for name, _, _ in self.keys].index(term) if listed else None
        if first is None:
            raise InputError(
                "This fit has no alignment kernel. Learn with order=2, alignment=True."
            )
        if species is None and len(listed) == 1:
            return first
        pair = tuple(species) if isinstance(species, list | tuple) else ()
        for wanted in (pair, pair[::-1])[: 1 + self.reciprocal]:
            if wanted in listed:
                return first + listed.index(wanted)
        raise InputError(f"species is {species!r}. Choose one of: {', '.join(map(str, listed))}.")

    def summary(self) -> dict[str, Any]:
        """Return the settings that a reader of the result needs."""
        return self.options | {
            "order": self.fitting["order"] or "measured forces",
            "relative_to": self.fitting["relative_to"],
            "species": None if self.labels == [None] else self.labels,
            "reciprocal": self.reciprocal,
            "localisation": self.localisation,
        }

    def pair_force(self) -> tuple[float, list[str]]:
        """Return the factor from φ to the force between two particles, and what it cannot hold."""
        factor, notes = 1.0, []
        if self.options["normalization"] == "mean":
            factor /= self.count or 1
            notes += [
                f"The 1/N of the mean over N = {self.count} particles is included."
                if self.count
                else "Divide energies and forces by the number of particles."
            ]
        if self.fitting["order"] == 1:
            notes += ["The motion is overdamped, with a mobility of 1."]
        elif self.options["coupling"] == "gravitational":
            factor *= (self.mass or 1) ** 2
            notes += ["Multiply energies and forces by both masses."] * (self.mass is None)
        if len(self.labels) > 1 and not self.reciprocal:
            notes += [
                "LAMMPS takes one section for a pair of types, but each way was fitted apart."
            ]
        if self.field or self.drift or any(term != "kernel" for term, _, _ in self.keys):
            notes += ["The fit's alignment or external field is not in this table."]
        return factor, notes

    def predict(
        self,
        curves: Sequence[Curve],
        nu: float | None,
        start: ArrayLike,
        times: ArrayLike,
        /,
        **options: Any,
    ) -> Any:
        """Return the Trajectories. The options are those of `simulate`."""
        from ..particles.simulation import simulate

        if nu is None and "nu" not in options:
            raise InputError("Each experiment of this fit had its own nu. Pass nu=.")
        laws: dict[str, Any] = {}
        for (term, a, b), curve in zip(self.keys, curves, strict=True):
            laws.setdefault(term, {})[self.labels[a], self.labels[b]] = curve
        if self.labels == [None]:
            laws = {term: pairs[None, None] for term, pairs in laws.items()}
        if "drift" not in options and (self.drift is True or (self.field and self.field.friction)):
            raise InputError("This fit cannot run its external field or friction. Pass drift=.")
        field, strengths = self.field, self.strengths
        drift = (lambda x: field.columns(x, None) @ strengths) if field else self.drift or None
        known: dict[str, Any] = {
            "nu": nu,
            "alignment": laws.get("alignment"),
            "drift": drift,
            "reach": curves[0].basis.reach,
        }
        return simulate(laws["kernel"], start, times, **self.options | known | options)

    def to_record(self) -> dict[str, Any]:
        field, keys = self.field and vars(self.field), list(map(list, self.keys))
        return vars(self) | {"keys": keys, "field": field, "drift": bool(self.drift)}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        field, keys = record["field"] and Drift(**record["field"]), list(map(tuple, record["keys"]))
        record.update(keys=keys, field=field)
        return cls(**record)
