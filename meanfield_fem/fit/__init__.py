"""The result of learning: the kernel, how sure it is, and ways to keep and show it."""

import os
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .. import parallel
from ..core.errors import InputError
from ..core.exploration import Exploration
from ..core.terms import Logistic
from ..core.types import Array
from ..inverse import Curve, Estimate
from ..report import comparisons
from ..report.comparisons import Comparison
from .continuum import Continuum
from .operators import Mapped
from .particles import Particles

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type Species = Sequence[Any] | None

SETTINGS: dict[str, Any] = {"Continuum": Continuum, "Particles": Particles, "Mapped": Mapped}


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A learned law of interaction. It is the same on every rank."""

    estimate: Estimate
    method: str
    nu: float | None
    """The viscosity, given or estimated; None if the experiments each had their own."""
    trusted: bool
    """Does the model reproduce the data, and do the data determine it?"""
    verdict: str
    """Why, in a sentence or two."""
    noise_level: float
    """The noise's standard deviation over the root mean square of the data."""
    setting: Continuum | Particles | Mapped
    comparisons: tuple[Comparison, ...] = ()
    """For each of the first few experiments on densities, what the verdict compared."""

    @property
    def growth(self) -> Logistic | None:
        """The logistic growth, given or fitted."""
        return getattr(self.setting, "growth", None)

    @property
    def parameters(self) -> dict[str, float]:
        """Every fitted number that has a name: θ, ν, and those of growth and of a potential."""
        return self.estimate.parameters | self.estimate.scalars

    @property
    def standard_errors(self) -> dict[str, float]:
        """Those of the `parameters`."""
        return self.estimate.parameter_errors | self.estimate.standard_errors

    @property
    def formula(self) -> str:
        """φ in symbols, if it was selected from a library."""
        return self.estimate.formula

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

    def curve(self, species: Species = None, term: str = "kernel") -> Curve:
        """Return the "kernel" or the "alignment" with which species[1] acts on species[0]."""
        return self.estimate.curves[self.setting.index(term, species)]

    def kernel(self, r: ArrayLike, species: Species = None) -> Array:
        """Return φ(r). Positive values attract."""
        return self.curve(species)(r)

    def alignment(self, r: ArrayLike, species: Species = None) -> Array:
        """Return the rate a(r) at which velocities align."""
        return self.curve(species, "alignment")(r)

    def potential(self, r: ArrayLike, species: Species = None) -> Array:
        """Return Φ(r), with Φ′ = φ, and Φ = 0 beyond the reach."""
        return self.curve(species).potential(r)

    def band(
        self, r: ArrayLike, level: float = 0.95, species: Species = None
    ) -> tuple[Array, Array]:
        """Return the lower and upper ends of the pointwise credible band."""
        return self.curve(species).band(r, level)

    def identifiable(self, r: ArrayLike, species: Species = None) -> np.ndarray:
        """Do the data determine φ(r)?"""
        return self.curve(species).identifiable(r)

    def predict(self, initial: Any, times: Any = None, **options: Any) -> Any:
        """Run the learned model from `initial`, in the data's domain. Collective.

        `initial` is a function of x[3, n], or a GridDensity, whose first snapshot is taken. The
        result is a MeshDensity. The options, such as `mesh`, are those of `ForwardSolver`.
        For trajectories and samples, the arguments are those of `simulate`. For an operator,
        `predict(u)` applies it.
        """
        if times is None and not isinstance(self.setting, Mapped):
            raise InputError("A prediction needs times. Call predict(initial, times).")
        return self.setting.predict(self.estimate.curves, self.nu, initial, times, **options)

    def plot(self, species: Species = None, term: str | None = None, **options: Any) -> "Figure":
        """Draw every curve with its band over ρ, or the one that `species` and `term` choose.

        The options, for one curve, are `ax` and a `truth` to compare with.
        """
        from ..report.figures import curves_figure, kernel_figure

        if species is None and term is None and not options:
            return curves_figure(self.estimate.curves)
        return kernel_figure(self.curve(species, term or "kernel"), **options)

    def write(
        self,
        folder: str | PathLike[str],
        data: Any = None,
        overwrite: bool = False,
        *,
        comm: parallel.Comm | None = None,
        files: Sequence[str | PathLike[str]] = (),
        options: Mapping[str, Any] | None = None,
    ) -> list[str]:
        """Write the tables, figures, report and reloadable fit, and return their names. Collective.

        The `data`, their `files` and the `options` of the fit are recorded. Trajectories and
        samples are also compared with the model.
        """
        from .results import result_folder, write

        target = result_folder(folder, overwrite, parallel.world(comm))
        return write(self, target, data, files, options or {})

    def save(
        self,
        path: str | PathLike[str],
        comm: parallel.Comm | None = None,
        *,
        overwrite: bool = False,
    ) -> None:
        """Write an HDF5 file for `load`. Collective."""
        from ..io.archive import write_record

        if not overwrite and parallel.on_root(parallel.world(comm), lambda: os.path.lexists(path)):
            raise InputError(f"{path} already exists. Choose another name, or pass overwrite=True.")
        record = vars(self) | {
            "estimate": self.estimate.to_record(),
            "setting": self.setting.to_record(),
            "comparisons": list(map(comparisons.to_record, self.comparisons)),
        }
        record["kind"] = type(self.setting).__name__
        write_record(path, "fit", record, parallel.world(comm))

    def facts(self) -> dict[str, str]:
        """Return the method and the fitted numbers, as text."""
        lines = {"method": self.method, "prior": self.estimate.kernel.prior}
        lines |= {"formula": self.formula} if self.formula else {}
        if not isinstance(self.setting, Mapped):
            lines["nu"] = "each experiment's own" if self.nu is None else f"{self.nu:.4g}"
        errors = self.standard_errors
        lines |= {name: f"{v:.5g} ± {errors[name]:.2g}" for name, v in self.parameters.items()}
        for curve in self.estimate.curves:
            span = curve.identifiable_range
            where = "for r from {:.3g} to {:.3g}".format(*span) if span else "nowhere"
            doubt = f"{100 * curve.uncertainty:.2g}%" if curve.uncertainty < 0.99 else "all of it"
            lines[curve.name] = f"identifiable {where}, uncertain by {doubt}"
        return lines

    def __repr__(self) -> str:
        table = (f"  {name:<9} {text}" for name, text in self.facts().items())
        return "\n".join([textwrap.fill(self.verdict, 100), *table])

    def _repr_html_(self) -> str:
        from ..report.page import card

        return card(self.verdict, self.trusted, self.facts(), self.plot())


def load(path: str | PathLike[str], comm: parallel.Comm | None = None) -> Fit:
    """Read a fit that `Fit.save` wrote. Collective."""
    from ..io.archive import read_record

    record = read_record(path, "fit", parallel.world(comm))
    record["estimate"] = Estimate.from_record(record["estimate"])
    record["comparisons"] = tuple(map(comparisons.from_record, record["comparisons"]))
    setting = SETTINGS[record.pop("kind")]
    return Fit(**record | {"setting": setting.from_record(record["setting"])})
