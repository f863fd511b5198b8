"""The strong loss."""

from ..core.bases import Basis
from ..core.equations import NormalEquations
from ..core.types import Progress, silent
from .snapshots import Series


def assemble(
    series: Series, basis: Basis, nu: float | None, progress: Progress = silent
) -> NormalEquations:
    """Return the normal equations, with a last row for ν if `nu` is None. Collective."""
    raise NotImplementedError
