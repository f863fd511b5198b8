"""Fits to densities by a loss that is quadratic in φ, with no simulation."""

from collections.abc import Sequence
from functools import reduce
from operator import add

import numpy as np

from .. import parallel
from ..core import checks
from ..core.bases import Basis
from ..core.equations import NormalEquations
from ..core.exploration import Exploration
from ..fit import Fit
from ..fit.continuum import Continuum
from ..inverse import Estimate
from ..inverse.rough import sharpen
from ..losses import pairs, probabilistic, strong, weak
from ..losses.knots import graded_splines
from ..losses.snapshots import Series
from ..report.comparisons import MOST_EXPERIMENTS, Balance
from .request import Request
from .verdict import Agreement, judge, percent

LOSSES = {"probabilistic": probabilistic.assemble, "weak": weak.assemble, "strong": strong.assemble}
TOLERATED = 0.02  # a weak residual, relative to the equation's terms
NOISY = 1e-3  # a noise level, which the probabilistic loss takes for motion
ADVICE = "Check the order of the times and ν, and whether mass is conserved (if not, growth=True)"
WEAK = (
    "The weak form of the equation: how the mass under each test function changes over a window "
    "of time, against what the model's fluxes bring. This fit made no simulation, so none is shown."
)


class Direct:
    """One loss on all the experiments. All calls are collective."""

    def __init__(self, request: Request, method: str) -> None:
        self._request, self._method = request, checks.choice("method", method, LOSSES)
        pointwise = method == "strong"
        self.series = [Series(density, request.comm, pointwise) for density in request.experiments]

    def assemble(self, basis: Basis) -> NormalEquations:
        loss, request = LOSSES[self._method], self._request
        each = zip(self.series, request.viscosities, strict=True)
        return reduce(add, (loss(series, basis, nu, request.progress) for series, nu in each))

    def solve(self, jumps: bool = True) -> tuple[NormalEquations, Estimate]:
        request, rho = self._request, exploration(self.series)
        resolution = min(series.sampling.resolution for series in self.series)
        splines = parallel.on_root(request.comm, lambda: graded_splines(rho, resolution))
        equations = self.assemble(request.choose_basis(splines, rho))
        estimate = request.solve(equations)
        if jumps and request.automatic:
            return sharpen(self.assemble, equations, estimate, request.solve)
        return equations, estimate

    def fit(self, estimate: Estimate) -> Fit:
        """Return the fit, with a verdict from the weak form of the equation."""
        request, curve = self._request, estimate.kernel
        viscosities = [max(estimate.scalars.get("nu", nu or 0), 0) for nu in request.viscosities]
        residuals = [
            weak.residual(series, curve, curve.basis.breaks, nu)
            for series, nu in zip(self.series, viscosities, strict=True)
        ]
        worst = max(residuals, key=lambda r: r.misfit / max(3 * r.noise, TOLERATED))
        level = max(residual.noise_level for residual in residuals)
        agreement = self._agreement(worst, level)
        nu = viscosities[0] if "nu" in estimate.scalars else request.nu
        moving = any(series.change() > 1e-6 for series in self.series)
        if not moving and "nu" in estimate.scalars:
            agreement = Agreement(True, "the snapshots are one steady state")
        small = negligible(self.series[0], viscosities[0], estimate)
        verdict = judge(agreement, estimate, small, moving)
        kept = tuple(
            Balance.of(WEAK, "change of mass", r.times[:, None], *r.sides)
            for r in residuals[:MOST_EXPERIMENTS]
        )
        return Fit(estimate, self._method, nu, *verdict, level, setting(self.series[0]), kept)

    def _agreement(self, residual: weak.Residual, level: float) -> Agreement:
        misfit = percent(residual.misfit)
        if residual.noise > 0.5:
            return Agreement(False, "noise or gaps in time hide whatever motion the data hold")
        if residual.misfit > max(3 * residual.noise, TOLERATED):
            return Agreement(
                False,
                f"the fitted model does not reproduce the data. It leaves {misfit} of the equation "
                f"unexplained, where noise accounts for {percent(residual.noise)}. {ADVICE}",
            )
        if self._method == "probabilistic" and level > NOISY:
            return Agreement(
                False,
                f"the data have about {percent(level)} of noise, which this loss takes for motion. "
                "Leave out the method, so that the likelihood is used",
            )
        return Agreement(True, f"the model satisfies the equation's weak form to {misfit}")


def fit(request: Request, method: str) -> Fit:
    """Collective."""
    problem = Direct(request, method)
    return problem.fit(problem.solve()[1])


def exploration(experiments: Sequence[Series]) -> Exploration:
    """Return ρ, in the mean over the experiments' time. Collective."""
    return Exploration.mean(
        [(pairs.exploration(series), series.duration) for series in experiments]
    )


def negligible(series: Series, nu: float, estimate: Estimate) -> float:
    """Return the size of a kernel whose drift is a fifth of diffusion's at a typical distance."""
    mass = abs(float(series.integral(series.sampling.values(series.pick([0])))[0]))
    return 0.2 * nu / max(mass * float(estimate.kernel.exploration.quantile(0.5)), 1e-300)


def setting(series: Series) -> Continuum:
    density, sampling = series.density, series.sampling
    mesh = getattr(density, "mesh", None)
    box = density.domain.box if mesh else sampling.walls  # type: ignore[attr-defined]
    return Continuum(np.array(box), density.periodic, sampling.resolution, mesh=mesh)
