"""The likelihood fit to unlabelled clouds, in one to three dimensions."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..core.bases import BSplines
from ..core.errors import InputError, SolverError
from ..core.quadrature import spread
from ..core.samples import Samples, StoredClouds
from ..inverse import Estimate
from ..inverse.gauss_newton import Descent
from ..losses.samples.experiment import CloudExperiment
from ..losses.simulating.law import Law
from ..losses.simulating.problem import Linearized, Point
from .request import Request
from .sample_priors import CloudRequest
from .stages import Stages
from .trail import Trail
from .verdict import VAGUE, Agreement, within_noise

MOST_DIMENSIONS = 3
MOST_SNAPSHOTS = 400  # each holds megabytes of weights and tangents
STEPS = 10
SLACK = 12  # in χ²: the counts are so noisy that a step of a few deviations is still linear


class Refutation(Agreement):
    """The likelihood's kind of noise is there, but not that much of it: trust no method."""


def obstacle(samples: Samples) -> str | None:
    """Return why the likelihood cannot take these clouds, if it cannot."""
    if samples.dim > MOST_DIMENSIONS:
        return f"takes up to {MOST_DIMENSIONS} dimensions, not {samples.dim}"
    if not samples.independent and np.ptp(samples.sizes):
        return "takes all the particles each time, or fresh draws, but these clouds differ in size"
    first = samples.positions[0][0]
    if all((x == first).all() for x in samples.positions):
        return "needs points apart, but those of an experiment all coincide"
    if samples.independent and samples.times.size > MOST_SNAPSHOTS:
        return f"takes up to {MOST_SNAPSHOTS} snapshots of fresh draws, not {samples.times.size}"
    return None


def solve(request: CloudRequest, pilot: Estimate) -> tuple[Estimate, Agreement]:
    """Descend from the `pilot`. Collective."""
    for reason in filter(None, map(obstacle, request.experiments)):
        raise InputError(f'method="likelihood" {reason}. Leave it out.')
    rho = pilot.kernel.exploration
    experiments = [
        CloudExperiment(_thinned(samples), nu, float(rho.r[-1]), request.comm)
        for samples, nu in zip(request.experiments, request.viscosities, strict=True)
    ]

    resolution = min(e.observations.box.spacing for e in experiments)

    def stages(request: Request, experiments: list[CloudExperiment]) -> Stages:
        # On a grid of bounded size this takes seconds, so there is nothing to save.
        return Stages(request, experiments, rho, resolution, Trail(None, rho), most=STEPS)

    # While the first cloud is held with all its noise, a larger ν would gain by wiping that out.
    fixed = [e.with_nu(pilot.scalars.get("nu", e.nu)) for e in experiments]
    point = _start(fixed, pilot)
    if point is None:
        # Far from the truth, a free kernel can fling the outermost points out of sight for good.
        cubics = BSplines(float(rho.r[-1]), 4)
        stiff = replace(request, basis=cubics, regularizer=None, kernel=None)
        point = stages(stiff, fixed).held(Point.of(fixed, _spring(fixed[0], pilot, cubics)))
    heights = sum(simulation.z.size for simulation in point.simulations)
    if heights:
        point = stages(request, fixed).held(point)
    point = replace(point, law=replace(point.law, scalars=pilot.scalars))
    # What is left of a step is spread over all those heights too, and hardly moves φ.
    descent = stages(request, experiments).free(point, SLACK + heights / 10)
    if descent.converged and _creeping(descent):
        descent = stages(request, experiments).free(descent.point)
        descent = replace(descent, converged=not _creeping(descent))
    agreement = _agreement(descent)
    if agreement.holds and request.nu:
        agreement = _overstated(request, request.nu, experiments, descent) or agreement
    return request.near_zero(descent.equations, descent.estimate), agreement


def _creeping(descent: Descent[Point]) -> bool:
    """Is ν still on its way? From far too small a start, it takes short steps for long."""
    if (before := descent.point.law.scalars.get("nu")) is None:
        return False
    step = abs(descent.estimate.scalars["nu"] - before)
    return step > max(descent.estimate.standard_errors["nu"], before / 5)


def _overstated(
    request: Request, nu: float, experiments: list[CloudExperiment], descent: Descent[Point]
) -> Refutation | None:
    """Refute a stated ν that is clearly too large. Its noise would cover any misfit."""
    point = replace(descent.point, law=replace(descent.point.law, scalars={"nu": nu}))
    loose, unknown = [e.with_nu(None) for e in experiments], descent.equations.unknowns[0]
    freed = request.solve(Linearized(loose, request.solve, unknown, True, point).equations)
    found, error = freed.scalars["nu"], freed.standard_errors["nu"]
    if nu - found < max(3.5 * error, nu / 3):
        return None
    return Refutation(
        False,
        f"the clouds diffuse less than nu = {nu:g} says, and a false attraction would make up for "
        "it. Check that nu is σ²/2 for a noise of σ dB, or leave it out",
    )


def _thinned(samples: Samples) -> Samples:
    """Skip snapshots of the same particles. Their steps add up, so few lose little."""
    if (count := samples.times.size) <= MOST_SNAPSHOTS // 2 or samples.independent:
        return samples
    kept = spread(count, MOST_SNAPSHOTS // 2)
    clouds = samples.positions
    some = clouds.picked(kept) if isinstance(clouds, StoredClouds) else [clouds[k] for k in kept]
    return Samples(some, samples.times[kept])


def _agreement(descent: Descent[Point]) -> Agreement:
    """Are the residuals no larger than the noise, and as fresh at each snapshot?"""
    spacing = max(simulation.census.box.spacing for simulation in descent.point.simulations)
    if descent.estimate.kernel.exploration.quantile(0.25) < spacing:
        return Agreement(
            False,
            f"a quarter of all pairs lie within one cell of the likelihood's grid, {spacing:.2g}, "
            'as in tight clusters or among far outliers. Use method="probabilistic"',
        )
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
            f"the times and nu, and that no cluster is narrower than a cell, {spacing:.2g}",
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
            point = Point.of(experiments, Law(((1.0, pilot.kernel),)))
            # Fresh draws are still off by the noise of the first cloud, too.
            return point if _excess(point)[0] < 3 else None
    return None


def _spring(experiment: CloudExperiment, pilot: Estimate, basis: BSplines) -> Law:
    """Return φ = a r, for the a that gives the clouds their variance V: V′ = 2νd − 2aV."""
    samples, nu = experiment.observations.samples, experiment.nu or 0.0
    variances = np.array([x.var(axis=0).sum() for x in samples.positions])
    integral = np.diff(samples.times) @ np.sqrt(variances[1:] * variances[:-1])
    gained = variances[-1] - variances[0] - 2 * nu * samples.dim * np.ptp(samples.times)
    r, projection = basis.projection
    slope = -gained / (2 * integral) if integral else 0.0
    curve = replace(pilot.kernel, basis=basis, coefficients=slope * projection @ r)
    return Law(((1.0, curve),))


def _excess(point: Point) -> tuple[float, float]:
    """Return the residuals' variance over the noise's, and their degrees of freedom."""
    misfits = [simulation.misfit for simulation in point.simulations]
    freedom = sum(misfit.freedom for misfit in misfits)
    return sum(misfit.excess * misfit.freedom for misfit in misfits) / freedom, freedom
