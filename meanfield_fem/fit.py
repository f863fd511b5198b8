"""The result of learning: the kernel, how sure it is, and ways to keep and show it."""

from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from . import parallel
from .core.exploration import Exploration
from .core.types import Array
from .inverse import Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A learned law of interaction. It is the same on every rank."""

    estimate: Estimate
    method: str
    nu: float | None
    """The viscosity, given or estimated; None if the experiments each had their own."""

    @property
    def exploration(self) -> Exploration:
        """ρ, the law of the distances in the data."""
        return self.estimate.kernel.exploration

    @property
    def spectrum(self) -> Array:
        """The eigenvalues of the data's operator on L²(ρ), within the basis, largest first."""
        return self.estimate.spectrum

    @property
    def coercivity(self) -> float:
        """The least eigenvalue: 0 if the data are blind to a function in the basis."""
        return self.estimate.coercivity

    @property
    def identifiable_range(self) -> tuple[float, float] | None:
        """The least and the greatest distance at which the data determine φ, if there is any."""
        return self.estimate.identifiable_range

    def kernel(self, r: ArrayLike) -> Array:
        """Return φ(r). Positive values attract."""
        return self.estimate.kernel(r)

    def potential(self, r: ArrayLike) -> Array:
        """Return Φ(r), with Φ′ = φ, and Φ = 0 beyond the largest distance in the data."""
        return self.estimate.potential(r)

    def band(self, r: ArrayLike, level: float = 0.95) -> tuple[Array, Array]:
        """Return the lower and upper ends of the pointwise credible band."""
        return self.estimate.band(r, level)

    def identifiable(self, r: ArrayLike) -> np.ndarray:
        """Do the data determine φ(r)?"""
        return self.estimate.identifiable(r)

    def plot(self, **options: Any) -> "Figure":
        """Draw φ and its band over ρ. Options: `ax`, and a `truth` to compare with."""
        from .report.figures import kernel_figure

        return kernel_figure(self, **options)

    def save(self, path: str | PathLike[str], comm: parallel.Comm | None = None) -> None:
        """Write an HDF5 file for `load`. Collective."""
        from .io.archive import write_record

        record = {**vars(self), "estimate": self.estimate.to_record()}
        write_record(path, "fit", record, parallel.world(comm))

    def __repr__(self) -> str:
        curve, span = self.estimate.kernel, self.identifiable_range
        error = self.estimate.standard_errors.get("nu")
        lines = {
            "method": self.method,
            "prior": curve.prior,
            "nu": "each experiment's own" if self.nu is None else f"{self.nu:.4g}",
            "uncertainty": (
                f"{curve.uncertainty:.2%} of the kernel, in L²(ρ)"
                if curve.uncertainty < 1
                else "larger than the kernel"
            ),
            "identifiable": "r from {:.3g} to {:.3g}".format(*span) if span else "nowhere",
        }
        if error is not None:
            lines["nu"] += f" ± {error:.2g} (estimated)"
        return "\n".join(["Fit", *(f"  {name:<13}{text}" for name, text in lines.items())])


def load(path: str | PathLike[str], comm: parallel.Comm | None = None) -> Fit:
    """Read a fit that `Fit.save` wrote. Collective."""
    from .io.archive import read_record

    record = read_record(path, "fit", parallel.world(comm))
    return Fit(**{**record, "estimate": Estimate.from_record(record["estimate"])})
