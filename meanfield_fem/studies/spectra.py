"""What a data set can tell about φ: the spectrum of its operator L_G on L²(ρ).

The loss is ⟨φ, L_G φ⟩ − 2⟨φ, b⟩, so with L_G ψₖ = λₖ ψₖ its minimiser is Σₖ ⟨b, ψₖ⟩/λₖ ψₖ.
An error σₖ in ⟨b, ψₖ⟩ becomes σₖ/λₖ in φ, and that decides how many terms the data determine.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import parallel
from ..core import checks
from ..core.bases import Basis, Combinations
from ..core.equations import NormalEquations, Spectrum
from ..core.errors import InputError
from ..core.quadrature import gauss
from ..core.samples import Samples
from ..core.trajectories import Trajectories
from ..core.types import Array, Kernel, Progress, silent
from ..inverse import Estimate
from ..inverse.whitening import Regression, uncalibrated_noise
from ..learning import assemble, learn
from ..learning.request import Request
from ..losses.operators.data import OperatorData
from .study import Line, Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

ROUND_OFF = 1e-13  # of the largest eigenvalue


class Split(NamedTuple):
    """Relative errors in L²(ρ), whose squares add up to that of the whole error."""

    inside: float
    outside: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Identifiability(Study):
    """The eigenpairs, of which the first `rank` span the identifiable subspace."""

    equations: NormalEquations
    estimate: Estimate
    spectrum: Spectrum
    rank: int

    @property
    def coercivity(self) -> float:
        """The least of ⟨φ, L_G φ⟩ / ‖φ‖² over the basis."""
        return float(self.spectrum.values[-1])

    def eigenfunctions(self, unknown: int = 0) -> Combinations:
        """Return all ψₖ, to be called with r. With several unknowns, it is their part in one."""
        basis, block = self.equations.unknowns[unknown].basis, self.equations.blocks[unknown]
        return Combinations(basis, self.spectrum.vectors[block])

    def subspace(self, unknown: int = 0) -> Combinations:
        """Return an orthonormal basis of the identifiable subspace."""
        every = self.eigenfunctions(unknown)
        return Combinations(every.parent, every.vectors[:, : self.rank])

    def unidentifiable(self, k: int = 0, unknown: int = 0) -> Kernel:
        """Return the k-th of orthonormal directions outside that subspace, the smoothest first.

        An eigenfunction there may live in ρ's far tail, and be so large that adding it is no
        small change. So these are ordered by their norm in H¹, with no weight ρ.
        """
        count = self.spectrum.values.size - self.rank
        if checks.integer("k", k, 0) >= count:
            raise InputError(
                f"The data leave {count} directions of this basis undetermined, so there is none "
                f"numbered {k}. Use a richer basis, or a smaller tolerance."
            )
        outside, plain = self.spectrum.vectors[:, self.rank :], []
        for each, block in zip(self.equations.unknowns, self.equations.blocks, strict=True):
            r, weights = gauss(each.basis.breaks, 4)
            values, length = each.basis.matrix(r) @ outside[block], each.exploration.quantile(0.5)
            plain.append(np.sqrt(weights)[:, None] * values)
            plain.append(length * np.diff(values, axis=0) / np.sqrt(np.diff(r))[:, None])
        mixture = np.linalg.svd(np.vstack(plain), full_matrices=False).Vh[-1 - k]
        every = self.eigenfunctions(unknown)
        one = Combinations(every.parent, every.vectors[:, self.rank :] @ mixture[:, None])
        return lambda r: one(r)[..., 0]

    def split(self, estimate: Kernel | Sequence[Kernel], truth: Kernel | Sequence[Kernel]) -> Split:
        """Return the errors inside and outside the subspace. Give a function for each unknown.

        What the basis cannot express counts as outside.
        """
        unknowns = self.equations.unknowns
        found, exact = ([f] if callable(f) else list(f) for f in (estimate, truth))
        if not len(found) == len(exact) == len(unknowns):
            names = ", ".join(unknown.name for unknown in unknowns)
            raise InputError(f"Give an estimate and a truth for each of: {names}.")
        inside, whole, size = np.zeros(self.rank), 0.0, 0.0
        for k, unknown in enumerate(unknowns):
            r, weights = unknown.exploration.rule(unknown.basis.breaks)
            true = checks.kernel_values(exact[k], r, "truth")
            error = checks.kernel_values(found[k], r, "estimate") - true
            inside += (weights * error) @ self.subspace(k).matrix(r)
            whole, size = whole + float(weights @ error**2), size + float(weights @ true**2)
        if size == 0:
            raise InputError("truth is 0 wherever ρ is not, so no error is relative to it.")
        seen = min(float(inside @ inside), whole)
        return Split(float(np.sqrt(seen / size)), float(np.sqrt((whole - seen) / size)))

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Draw the Picard plot and, unless `ax` is given, some eigenfunctions beside it."""
        from matplotlib.figure import Figure

        if ax is None:
            ax, right = Figure(figsize=(10, 4), dpi=150, layout="constrained").subplots(1, 2)
            rho, count = self.equations.exploration, self.spectrum.values.size
            r = np.linspace(rho.support[0], float(rho.quantile(0.99)), 600)
            values = self.eigenfunctions()(r)
            if self.rank < count:
                right.plot(r, self.unidentifiable()(r), "k", lw=0.8, label="unidentifiable")
            for k in range(min(3, self.rank)):
                right.plot(r, values[:, k], label=f"ψ{k + 1}")
            right.fill_between(r, 2 * rho(r) / rho(r).max(), color="0.9", label="ρ, scaled")
            right.set(title="Eigenfunctions", xlabel="distance r")
            right.legend(fontsize="small")
        ax.axvspan(0.5, self.rank + 0.5, color="0.93", label="identifiable")
        return super().plot(ax)


def identifiability(
    data: Any,
    basis: Basis | None = None,
    nu: float | None = None,
    *,
    tolerance: float = 0.25,
    truth: Kernel | None = None,
    comm: parallel.Comm | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Identifiability:
    """Study the operator of any data that `assemble` takes, with its `options`. Collective.

    The identifiable subspace is the longest run of leading eigenfunctions in which least squares
    is expected to err by under `tolerance` × ‖φ‖. The default basis is that of a direct fit. An
    estimated ν is held fixed. A `truth` serves only to split the estimate's error.
    """
    tolerance = checks.number("tolerance", tolerance, positive=True)
    first = data[0] if isinstance(data, list | tuple) and data else data
    comm = mesh.comm if (mesh := getattr(first, "mesh", None)) else parallel.world(comm)
    # Samples are assembled only with a ν.
    needs_nu = nu is None and isinstance(first, Samples) and first.nu is None
    if basis is None or needs_nu:
        density = not isinstance(first, OperatorData | Trajectories | Samples)
        direct = {"method": "probabilistic"} if density else {}
        pilot = learn(data, nu, comm=comm, progress=progress, **direct | options)
        basis, nu = basis or pilot.estimate.kernel.basis, pilot.nu if needs_nu else nu
    equations = assemble(data, basis, nu, comm=comm, progress=progress, **options)
    with parallel.one_blas_thread():
        estimate = Request([], [], comm, progress).solve(equations)
        spectrum, sides, errors = parallel.on_root(comm, lambda: _picard(equations, estimate))
    floor = max(ROUND_OFF * spectrum.values[0], 1e-150)
    values = spectrum.values.clip(floor)
    size = np.linalg.norm([curve.norm for curve in estimate.curves])
    determined = np.sqrt(np.cumsum((errors / values) ** 2)) <= tolerance * size
    rank = int(np.sum(determined & (values > floor)))
    columns = {
        "eigenvalue λ": values,
        "|⟨b, ψ⟩|": sides,
        "|⟨b, ψ⟩| / λ": sides / values,
        "expected error of ⟨b, ψ⟩": errors,
    }
    k = np.arange(1.0, values.size + 1)
    study = Identifiability(
        "Picard plot",
        "index of the eigenfunction",
        "size",
        [Line(label, k, y[:, None], power_law=False) for label, y in columns.items()],
        {"dimension": values.size, "identifiable dimension": rank},
        ("linear", "log"),
        equations=equations,
        estimate=estimate,
        spectrum=spectrum,
        rank=rank,
    )
    study.findings["coercivity"] = study.coercivity
    if rank:
        study.findings["coercivity on the identifiable subspace"] = float(values[rank - 1])
    if truth is not None:
        inside, outside = study.split(estimate.curves, truth)
        study.findings.update({"error inside": inside, "error outside": outside})
    return study


def _picard(equations: NormalEquations, estimate: Estimate) -> tuple[Spectrum, Array, Array]:
    """Return the eigenpairs, |⟨b, ψₖ⟩| and its standard deviation."""
    spectrum, c = equations.spectrum(), estimate.coefficients
    functions, vectors = slice(equations.blocks[-1].stop), spectrum.vectors
    residual = equations.b - equations.A @ c
    if equations.tests is not None:
        residual = equations.tests @ np.linalg.lstsq(equations.tests, residual)[0]
    b = equations.A[functions, functions] @ c[functions] + residual[functions]
    noise = 1.0
    if not equations.calibrated:  # as the solver judges it
        regression = Regression.of(equations)
        level = float(np.mean((regression.y - regression.J @ c) ** 2))
        noise = uncalibrated_noise(equations, level, regression.y)
    variances = np.sum(vectors * (equations.covariance[functions, functions] @ vectors), axis=0)
    return spectrum, np.abs(b @ vectors), np.sqrt(noise * np.abs(variances))
