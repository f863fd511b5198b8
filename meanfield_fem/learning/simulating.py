"""Fits to densities through the forward solver, and the default, which may make one."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..core.errors import InputError, SolverError
from ..core.terms import Logistic
from ..core.types import Array
from ..fit import Fit
from ..fit.continuum import Continuum
from ..inverse import Estimate
from ..inverse.gauss_newton import Descent
from ..losses.simulating.experiment import Experiment
from ..losses.simulating.law import Law
from ..losses.simulating.margins import Margins
from ..losses.simulating.misfit import Likelihood, Loss, Residuals
from ..losses.simulating.observations import Observations
from ..losses.simulating.open_space import OpenExperiment
from ..losses.simulating.problem import Point
from ..losses.simulating.shares import points_of, require_room
from ..losses.snapshots import Series
from ..report.comparisons import MOST_EXPERIMENTS, Snapshots, shown
from . import direct
from .request import Request
from .stages import Stages, splines
from .trail import Trail, trail_of
from .verdict import Agreement, judge, percent

MOST_NODES = 100_000  # of a mesh, beyond which hundreds of tangents are too dear for a default
LONG = 100  # snapshots
TOLERATED = 0.01  # a systematic misfit, relative to u
SETTLED = 1e-4  # the precision of a direct loss, below which a simulation has nothing to add


def fit(request: Request, method: str) -> Fit:
    """Return the fit by the likelihood or the Wasserstein distance. Collective."""
    loss: Loss = Likelihood
    if method == "wasserstein":
        from ..losses.simulating.wasserstein import Wasserstein

        loss = Wasserstein
    problem = Simulating(request, loss)
    problem, descent = problem.settle(problem.start())
    return problem.fit(method, descent)


def best_fit(request: Request) -> Fit:
    """Return the probabilistic fit, unless the likelihood explains the data better. Collective."""
    if not request.direct_applies:
        return fit(request, "likelihood")
    first = direct.Direct(request, "probabilistic")
    equations, estimate = first.solve()
    plain = first.fit(estimate)
    meshed = [data for data in request.experiments if hasattr(data, "mesh")]
    if max(map(points_of, meshed), default=0) > MOST_NODES:
        return plain
    try:
        require_room(request.experiments, request.comm)
    except InputError as error:
        return plain if plain.trusted else replace(plain, verdict=f"{plain.verdict} {error}")
    problem = Simulating(request)
    again = problem.attempt(problem.law(estimate))
    plain = replace(plain, comparisons=problem.comparisons(again)) if again else plain
    before = problem.misfit(again) if again else np.inf
    noise = max(e.observations.noise_level() / e.observations.rms for e in problem.experiments)
    # With snapshots this clean and this close, the direct integrals are the more exact of the two.
    if plain.trusted and equations.precision < SETTLED and before < max(TOLERATED, 30 * noise):
        return plain
    problem, descent = problem.settle(problem.start([again] if again else []))
    if plain.trusted and problem.misfit(descent.point) > 0.9 * before:
        return plain
    return problem.fit("likelihood", descent)


class Simulating:
    """All the experiments, ready to be simulated. All calls are collective."""

    def __init__(
        self, request: Request, loss: Loss = Likelihood, margins: Margins | None = None
    ) -> None:
        self.request, self._loss, self._margins = request, loss, margins
        require_room(request.experiments, request.comm)
        observed = [Observations(data, request.comm, margins) for data in request.experiments]
        self._visible = [Series(seen.visible(), request.comm) for seen in observed]
        self.rho = direct.exploration(self._visible)
        plain = not (request.growth or request.potential)
        self.experiments = [
            OpenExperiment(seen, nu, loss, 1.15 * float(self.rho.r[-1]))
            if plain and OpenExperiment.suits(seen)
            else Experiment(seen, nu, loss)
            for seen, nu in zip(observed, request.viscosities, strict=True)
        ]
        self._resolution = min(experiment.resolution for experiment in self.experiments)

    def law(self, estimate: Estimate | None = None) -> Law:
        """Return the law of a direct estimate, or else one without interaction."""
        request, seen = self.request, self.experiments[0].observations
        scalars = {}
        if request.viscosities[0] is None:
            guess = float(self.rho.quantile(0.68) ** 2 / np.ptp(seen.times) / 16)
            found = estimate.scalars["nu"] if estimate else 0
            scalars["nu"] = found if found > 0 else guess
        potential = request.potential_terms(seen.box, seen.periodic)
        shapes = potential if isinstance(potential, dict) else {}
        scalars |= dict.fromkeys([*shapes, *["rate", "crowding"] * (request.growth is True)], 0.0)
        return Law(
            ((1.0, estimate.kernel),) if estimate else (),
            scalars,
            shapes,
            None if isinstance(potential, dict) else potential,
            request.growth if isinstance(request.growth, Logistic) else None,
        )

    def attempt(self, law: Law) -> Point | None:
        """Return the simulations under a law, unless the solver fails on it."""
        with suppress(SolverError):
            return Point.of(self.experiments, law)
        return None

    def start(self, known: Sequence[Point] = ()) -> Point:
        """Return the best of the known points, no interaction, and the weak form's estimate."""
        points: list[Point | None] = [Point.of(self.experiments, self.law())]
        if self.request.direct_applies:
            basis = splines(self.experiments, self.rho, self._resolution)
            plain = replace(self.request, basis=basis, regularizer=None, kernel=None)
            points.append(self.attempt(self.law(direct.Direct(plain, "weak").solve(False)[1])))
        return min(filter(None, [*points, *known]), key=self.misfit)

    def misfit(self, point: Point) -> float:
        """Return the size of the residuals, relative to u."""
        return float(np.sqrt(np.mean([residuals.size**2 for residuals in self._residuals(point)])))

    def settle(self, point: Point) -> tuple["Simulating", Descent[Point]]:
        """Descend, also in any other box that the grids may stand for, and return the best.

        Half a cell matters to mass at a wall, and noise or growth hides it from the total mass.
        """
        doubts = {margins for e in self.experiments for margins in e.observations.other_margins()}

        def data() -> list[object]:
            return [experiment.observations.identity() for experiment in self.experiments]

        with trail_of(self.request, data, self._loss.__qualname__, self.rho) as trail:
            ends = [(self, self.descend(point, trail))]
            for margins in sorted(doubts):
                other = Simulating(self.request, self._loss, margins)
                if start := other.attempt(ends[0][1].point.law):
                    ends.append((other, other.descend(start, trail)))
        return min(ends, key=lambda end: end[0].misfit(end[1].point))

    def descend(self, point: Point, trail: Trail) -> Descent[Point]:
        # A line resolves its initial state, but a long series magnifies what is left of its noise.
        # The scale of a transport is wary enough as it is.
        observed = [experiment.observations for experiment in self.experiments]
        wary = self._loss is Likelihood and any(o.dim > 1 or o.times.size > LONG for o in observed)
        stages = Stages(
            self.request,
            self.experiments,
            self.rho,
            self._resolution,
            trail,
            self._margins,
            wary=wary,
        )
        if any(experiment.initial for experiment in self.experiments):
            point = stages.held(point)
            for experiment, simulation in zip(self.experiments, point.simulations, strict=True):
                experiment.observations.learn_noise(simulation.values)
        # Off the line steps are dear, and what is left of one is mostly in the initial states.
        heights = sum(simulation.z.size for simulation in point.simulations)
        return stages.free(point, heights / 20 if self.experiments[0].observations.dim > 1 else 0)

    def fit(self, method: str, descent: Descent[Point]) -> Fit:
        """Return the fit, with ρ from its simulations and a verdict from their residuals."""
        request, point, seen = self.request, descent.point, self.experiments[0].observations
        rho = direct.exploration([Series(s.density, request.comm) for s in point.simulations])
        curve = replace(descent.estimate.kernel, exploration=rho)
        estimate = replace(descent.estimate, curves=(curve,))
        law = point.law.towards(estimate, 1)
        nu = max(law.scalars["nu"], 0) if "nu" in law.scalars else request.nu
        residuals = self._residuals(point)
        agreements = [_agreement(each, descent.converged) for each in residuals]
        small = direct.negligible(self._visible[0], point.simulations[0].density.nu or 0, estimate)
        moving = any(each.moving for each in residuals)
        verdict = judge(min(agreements, key=lambda a: a.holds), estimate, small, moving)
        mesh, spacing = getattr(seen.density, "mesh", None), float(seen.spacing.min())
        setting = Continuum(seen.box, seen.periodic, spacing, law.growth, law.potential, mesh)
        level = max(r.level for r in residuals)
        return Fit(estimate, method, nu, *verdict, level, setting, self.comparisons(point))

    def comparisons(self, point: Point) -> tuple[Snapshots, ...]:
        """Return what a report shows of the simulations."""
        pairs = zip(self.experiments[:MOST_EXPERIMENTS], point.simulations, strict=False)
        return tuple(_comparison(e.observations, simulation.values) for e, simulation in pairs)

    def _residuals(self, point: Point) -> list[Residuals]:
        pairs = zip(self.experiments, point.simulations, strict=True)
        return [Residuals.of(e.observations, simulation.values) for e, simulation in pairs]


def _comparison(seen: Observations, simulated: Array) -> Snapshots:
    """Return a few snapshots at a bounded number of points, and the misfit of all. Collective."""
    layout, known, frames = seen.layout, seen.counts > 0, shown(seen.times.size, seen.dim)
    observed, few = np.where(known[frames], seen.values[frames], np.nan), seen.share.excerpt()
    points, *sides = (layout.gather(a, few) for a in (seen.points.T, observed, simulated[frames]))
    squares = layout.sum(known * (seen.values - simulated) ** 2, 1) / layout.sum(known, 1)
    some = Snapshots.of(points.T, seen.times[frames], *sides)
    return replace(some, times=seen.times, misfit=np.sqrt(squares) / seen.rms)


def _agreement(residuals: Residuals, converged: bool) -> Agreement:
    if not residuals.structured:
        return Agreement(False, "the snapshots show nothing but noise")
    size, noise = percent(residuals.size), percent(residuals.noise)
    if residuals.scatter is not None:
        holds = residuals.size < 1.5 * residuals.scatter + TOLERATED
        benchmark = f"replicates scatter by {percent(residuals.scatter)}"
    else:
        holds = residuals.systematic < max(0.5 * residuals.noise, TOLERATED)
        benchmark = f"the noise is {noise}"
    if not holds:
        return Agreement(
            False,
            f"the fitted model does not reproduce the data. It is off by {size}, where "
            f"{benchmark}. {direct.ADVICE}",
        )
    if not converged:
        return Agreement(False, f"the fit is within {size} of the data, but did not settle")
    return Agreement(True, f"the model reproduces the data to {size}, where {benchmark}")
