"""The likelihood fit to unlabelled clouds, in one to three dimensions."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..core.bases import BSplines
from ..core.errors import InputError, SolverError
from ..core.samples import Samples
from ..inverse import Estimate
from ..inverse.gauss_newton import Descent
from ..losses.samples.experiment import CloudExperiment
from ..losses.simulating.law import Law
from ..losses.simulating.problem import Point
from .request import Request
from .stages import Stages
from .trail import Trail
from .verdict import VAGUE, Agreement, within_noise

MOST_DIMENSIONS = 3
STEPS = 10
SLACK = 12  # in χ²: the counts are so noisy that a step of a few deviations is still linear


class Refutation(Agreement):
    """The likelihood's kind of noise is there, but too much of it: no method should be trusted."""


def obstacle(samples: Samples) -> str | None:
    """Return why the likelihood cannot take these clouds, if it cannot."""
    if samples.dim > MOST_DIMENSIONS:
        return f"takes up to {MOST_DIMENSIONS} dimensions, not {samples.dim}"
    if not samples.independent and np.ptp(samples.sizes):
        return "takes all the particles each time, or fresh draws, but these clouds differ in size"
    return None


def solve(request: Request, pilot: Estimate) -> tuple[Estimate, Agreement]:
    """Descend from the `pilot`. Collective."""
    for reason in filter(None, map(obstacle, request.experiments)):
        raise InputError(f'method="likelihood" {reason}. Leave it out.')
    rho = pilot.kernel.exploration
    experiments = [
        CloudExperiment(samples, nu, float(rho.r[-1]), request.comm)
        for samples, nu in zip(request.experiments, request.viscosities, strict=True)
    ]

    resolution = min(e.observations.box.spacing for e in experiments)
    # On a grid of bounded size this takes seconds, so there is nothing to save.
    stages = Stages(request, experiments, rho, resolution, Trail(None, rho), most=STEPS)
    point = _start(experiments, pilot)
    if point is None:
        # Far from the truth, a free kernel can fling the outermost points out of sight for good.
        cubics = BSplines(float(rho.r[-1]), 4)
        stiff = replace(request, basis=cubics, regularizer=None, kernel=None)
        first = Stages(stiff, experiments, rho, resolution, Trail(None, rho), most=STEPS)
        point = first.held(Point.of(experiments, _spring(experiments[0], pilot, cubics)))
    heights = sum(simulation.z.size for simulation in point.simulations)
    # What is left of a step is spread over all those heights too, and hardly moves φ.
    descent = stages.free(stages.held(point) if heights else point, SLACK + heights / 10)
    return descent.estimate, _agreement(descent)


def _agreement(descent: Descent[Point]) -> Agreement:
    """Are the residuals no larger than the noise, and as fresh at each snapshot?"""
    missed = "the fitted model does not reproduce the data"
    for simulation in descent.point.simulations:
        persistence, fresh = simulation.misfit.persistence(), simulation.census.samples.independent
        chance = 4 / np.sqrt(simulation.misfit.freedom)
        if persistence > 0.15 + chance:
            advice = "each snapshot is a fresh draw" if fresh else "nothing else moves the points"
            return Agreement(
                False,
                f"{missed}. Its errors persist from one cloud to the next. Check that {advice}",
            )
        if persistence < -0.05 - chance and not fresh:
            return Agreement(
                False,
                f"{missed}. The points jitter, as from errors of measurement, which the likelihood "
                'takes for diffusion. Use method="probabilistic", or pass independent=True if '
                "each snapshot is a fresh draw",
            )
    ratio, freedom = _excess(descent.point)
    if not within_noise(ratio, freedom):
        return Refutation(
            False,
            f"{missed}. It misplaces the points by {np.sqrt(ratio):.2g} times the noise. Check "
            "the times and nu",
        )
    for simulation in descent.point.simulations:
        ratio, freedom = simulation.misfit.in_outline()
        if not within_noise(ratio / 1.5, freedom):  # the covariance of such sums is rougher
            return Agreement(
                False,
                f"{missed}. It misses the clouds' centres and spreads by {np.sqrt(ratio):.2g} "
                "times the noise. Check the times, and that nothing else moves the points",
            )
    if not descent.converged:
        return Agreement(False, "the fit is within the noise, but did not settle")
    return Agreement(True, "the model reproduces the clouds to within their noise")


def _start(experiments: list[CloudExperiment], pilot: Estimate) -> Point | None:
    """Return the pilot's simulations, if they are near the data."""
    if pilot.kernel.uncertainty < VAGUE:
        with suppress(SolverError):
            point = Point.of(experiments, Law(((1.0, pilot.kernel),), pilot.scalars))
            # Fresh draws are still off by the noise of the first cloud, too.
            return point if _excess(point)[0] < 3 else None
    return None


def _spring(experiment: CloudExperiment, pilot: Estimate, basis: BSplines) -> Law:
    """Return φ = a r, for the a that gives the clouds their variance V: V′ = 2νd − 2aV."""
    samples, nu = experiment.observations.samples, pilot.scalars.get("nu", experiment.nu) or 0.0
    variances = np.array([x.var(axis=0).sum() for x in samples.positions])
    integral = np.diff(samples.times) @ np.sqrt(variances[1:] * variances[:-1])
    gained = variances[-1] - variances[0] - 2 * nu * samples.dim * np.ptp(samples.times)
    r, projection = basis.projection
    slope = -gained / (2 * integral) if integral else 0.0
    curve = replace(pilot.kernel, basis=basis, coefficients=slope * projection @ r)
    return Law(((1.0, curve),), pilot.scalars)


def _excess(point: Point) -> tuple[float, float]:
    """Return the residuals' variance over the noise's, and their degrees of freedom."""
    misfits = [simulation.misfit for simulation in point.simulations]
    freedom = sum(misfit.freedom for misfit in misfits)
    return sum(misfit.excess * misfit.freedom for misfit in misfits) / freedom, freedom
