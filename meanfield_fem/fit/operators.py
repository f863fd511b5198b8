"""The setting of a fit to an operator's inputs and outputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from ..core import checks
from ..core.errors import InputError
from ..core.types import Array
from ..inverse import Curve
from ..losses.operators import SHIPPED, Operator
from ..losses.operators.data import OperatorData, as_field, name_of
from ..losses.operators.loss import Action


@dataclass(frozen=True, eq=False)
class Mapped:
    """The operator (None if a file could not hold it) and, for data on a grid, that grid."""

    name: str
    operator: Operator | None
    axes: list[Array] | None
    periodic: list[bool]
    centred: bool

    @classmethod
    def of(cls, data: OperatorData) -> Self:
        axes = None if data.mesh else list(data.u.axes)
        return cls(name_of(data.operator), data.operator, axes, list(data.u.periodic), data.centred)

    def index(self, term: str, species: object) -> int:
        if term != "kernel" or species is not None:
            raise InputError("An operator has one kernel, with no species and no alignment.")
        return 0

    def summary(self) -> dict[str, Any]:
        return {"operator": self.name, "periodic": self.periodic, "centred": self.centred}

    def pair_force(self) -> tuple[float, list[str]]:
        return 1.0, ["φ is the kernel of an operator, and is a force only for MeanField."]

    def predict(
        self, curves: Sequence[Curve], nu: float | None, u: Any, times: Any, /, **options: Any
    ) -> Any:
        """Return R_φ[u]: a density for a density, and an array for an array on the data's grid."""
        if times is not None:
            raise InputError("An operator's fit maps u to f, and takes no times. Call predict(u).")
        for name in options:
            checks.choice("The option", name, ("operator", "comm"))
        if (operator := options.get("operator", self.operator)) is None:
            raise InputError(f"A file cannot hold your operator {self.name}. Pass operator=.")
        field = as_field("u", u, self.axes, not hasattr(u, "periodic") and self.periodic)
        action = Action(operator, field, self.centred, options.get("comm"))
        f = action.nodes.wrap(action.apply(curves[0]))
        return f if field is u else f.u

    def to_record(self) -> dict[str, Any]:
        return vars(self) | {"operator": self.operator in SHIPPED.values()}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        record.update(operator=SHIPPED[record["name"]] if record["operator"] else None)
        return cls(**record)
