"""Fits to trajectories: choose the reach and the knots, solve, and judge."""

from dataclasses import replace

import numpy as np

from ..core import checks
from ..core.bases import Basis, BSplines
from ..core.equations import NormalEquations
from ..core.errors import InputError
from ..core.exploration import Exploration
from ..core.trajectories import Trajectories, is_shuffled
from ..fit import Fit
from ..fit.particles import Particles
from ..inverse.rough import sharpen
from ..losses.knots import refined_splines, sampled_splines
from ..losses.motion.loss import Assembled, Motion
from ..losses.motion.mechanics import Mechanics
from ..losses.motion.regression import Leftover
from .request import Call, Request
from .verdict import Agreement, judge, percent

METHODS = ("least squares", "likelihood")
ALL_PAIRS = 10_000  # up to so many particles, every pair is taken to interact
TOLERATED = 0.03  # of the rates: a residual this small may be as systematic as it likes
PERSISTENT = 0.2
HALVINGS = 3
MOST_SPLINES = 120


def learn(call: Call, method: str | None) -> Fit:
    checks.choice("method", method or METHODS[0], METHODS)
    return _fit(*_split(call))


def assemble(call: Call, method: str) -> NormalEquations:
    checks.choice("method", method, ("probabilistic", *METHODS))  # the first is the default
    request, mechanics = _split(call)
    if request.basis is None:
        raise InputError("To assemble trajectories, give a basis.")
    return _motion(request, mechanics).assemble(request.basis, bool(mechanics.alignment)).equations


def exploration(call: Call) -> Exploration:
    return _within_reach(_motion(*_split(call))).equations.exploration


def _split(call: Call) -> tuple[Request, Mechanics]:
    """Split the options into the general ones and the equation of motion."""
    names = Mechanics.names()
    return call.request(names), Mechanics(**{k: v for k, v in call.options.items() if k in names})


def _motion(request: Request, mechanics: Mechanics) -> Motion:
    if not request.direct_applies:
        raise InputError("growth and potential are for densities. For a force field, use drift=.")
    return Motion(request.experiments, mechanics, request.nu, request.comm, request.progress)


def _fit(request: Request, mechanics: Mechanics) -> Fit:
    """Collective."""
    problem = _motion(request, mechanics)
    found = problem.assemble(request.basis) if request.basis else _within_reach(problem)
    if (still := _motionless(problem)) is not None:
        # It is pinned, or else it is the origin of the coordinates. Either way it is not fitted.
        fitted = np.arange(problem.samples[0][0].shape[1]) != still
        mechanics = replace(
            mechanics, fitted=fitted if mechanics.fitted is None else mechanics.fitted
        )
        rivals = [_motion(request, replace(mechanics, relative_to=k)) for k in (None, still)]
        fits = [(rival, rival.assemble(found.equations.basis)) for rival in rivals]
        problem, found = min(fits, key=lambda pair: pair[1].regression.surprise)
    aligned = bool(problem.mechanics.alignment)
    if aligned and mechanics.alignment is None:
        plain = problem.assemble(found.equations.basis, alignment=False)
        # Noise in differenced velocities passes for alignment, so there it has to be asked for.
        unsure = any(rates.rough and rates.derivative == 2 for rates in problem.rates)
        if unsure or not _aligns(found, plain):
            found, aligned = plain, False
    basis = request.choose_basis(found.equations.basis, found.equations.exploration)
    if basis is not found.equations.basis:
        found = problem.assemble(basis, aligned)
    cancel = _cancels(problem, found)
    if request.automatic and any(rates.rough for rates in problem.rates) and not cancel:
        found = _refined(problem, found, aligned)
    equations = found.equations
    if cancel:
        blind = np.eye(equations.b.size)
        equations = replace(equations, A=1e-12 * blind, b=0 * equations.b, covariance=blind)
    estimate = request.solve(equations)
    leftover = found.regression.leftover(estimate.coefficients)
    stochastic = any(rates.rough for rates in problem.rates)
    nu = request.nu if request.nu is not None else leftover.nu * stochastic
    agreement = _agreement(leftover, request.nu if stochastic else None, problem)
    if cancel:
        agreement = Agreement(
            False, "all pair forces cancel, as on a perfect lattice, whatever φ is"
        )
    # A wrong model would pass for jumps.
    if request.automatic and len(found.keys) == 1 and agreement.holds:

        def again_in(basis: Basis) -> NormalEquations:
            return problem.assemble(basis, aligned).equations

        sharp, _ = sharpen(again_in, equations, estimate, request.solve)
        if sharp is not equations:
            # Here the residual itself is at hand, so the jumps have to lower it.
            again = problem.assemble(sharp.basis, aligned)
            rival = request.solve(again.equations)
            if again.regression.leftover(rival.coefficients).share < leftover.share:
                estimate = rival
    worst = max(estimate.curves, key=lambda curve: curve.uncertainty)
    trusted, verdict = judge(agreement, replace(estimate, curves=(worst,)))
    if len(estimate.curves) > 1:
        verdict = verdict.replace("determine φ", f"determine the least certain, {worst.name},", 1)
        verdict = verdict.replace(",.", ".")
    setting = Particles.of(problem, found.keys, estimate.scalars, leftover.localisation)
    method = "likelihood" if stochastic else "least squares"
    return Fit(estimate, method, nu, trusted, verdict, leftover.share, setting)


def _within_reach(problem: Motion) -> Assembled:
    """Return the equations in splines that reach as far as the interaction shows.

    A few particles in the open are all taken to interact. Otherwise the reach grows for as long as
    its outer third matters.
    """
    pairs, nearest = problem.distances
    noisy = any(rates.rough for rates in problem.rates)
    size = (
        40 if noisy else 120 if len(problem.labels) == 1 and not problem.mechanics.alignment else 72
    )
    count = max(paths.positions.shape[2] for paths in problem.experiments)
    boxes = [paths.box for paths in problem.experiments if paths.box is not None]
    if boxes:
        sides = np.concatenate([np.linalg.norm(box, axis=-1).ravel() for box in boxes])
        reach, limit = sides[sides > 0].min() / 2, 1.2 * sides.max()
    else:
        extents = [
            np.nanmax(x, axis=(0, 1)) - np.nanmin(x, axis=(0, 1)) for x, _ in problem.samples
        ]
        reach = limit = min(1.1 * max(map(np.linalg.norm, extents)), 1.5 * pairs.max())
    if count > ALL_PAIRS:
        reach = min(reach, 6 * np.median(nearest))
    if problem.mechanics.reach:
        reach = limit = problem.mechanics.reach
    while True:
        splines = sampled_splines(pairs, nearest, float(reach), size, wide=not noisy)
        found = problem.assemble(splines)
        if (
            reach >= limit
            or _cancels(problem, found)
            or not found.regression.needs(_outer(found, splines))
        ):
            return found
        reach = min(1.5 * reach, limit)


def _refined(problem: Motion, found: Assembled, aligned: bool) -> Assembled:
    """Noisy paths start with few splines. Add knots where the data can show finer detail."""
    for _ in range(HALVINGS):
        leftover = found.regression.leftover(found.regression.coefficients)
        # A wrong model would pass for detail.
        if leftover.persistence > PERSISTENT:
            break
        if (finer := refined_splines(found.equations, MOST_SPLINES)) is None:
            break
        found = problem.assemble(finer, aligned)
    return found


def _outer(found: Assembled, splines: BSplines) -> np.ndarray:
    """Return the columns of the splines that lie in the outer third of the reach."""
    outer = np.flatnonzero(
        splines.knots[: splines.size] >= min(splines.reach * 2 / 3, splines.breaks[-2])
    )
    return np.concatenate([block.start + outer for block in found.equations.blocks])


def _aligns(found: Assembled, plain: Assembled) -> bool:
    """Does alignment explain more than chance, and a fair part of what is left without it?"""
    first = plain.equations.blocks[-1].stop
    columns = np.arange(first, found.equations.blocks[-1].stop)
    shares = [each.regression.leftover(each.regression.coefficients) for each in (found, plain)]
    systematic = shares[1].persistence > PERSISTENT
    return found.regression.needs(columns) and (
        not systematic or shares[0].share < 0.7 * shares[1].share
    )


def _motionless(problem: Motion) -> int | None:
    """Return the one particle that never moves, in a second-order system of one species."""
    mechanics, x = problem.mechanics, problem.samples[0][0]
    if mechanics.order != 2 or mechanics.relative_to is not None or problem.labels != [None]:
        return None
    still = np.flatnonzero((x == x[0]).all(axis=(0, 2)))
    return int(still[0]) if still.size == 1 and len(problem.experiments) == 1 else None


def _cancels(problem: Motion, found: Assembled) -> bool:
    """Are most features mere round-off, beside what a single neighbour would give?"""
    paths, equations = problem.experiments[0], found.equations
    factors = [np.min(f) for f in problem.mechanics.masses(paths) if f is not None]
    count = paths.positions.shape[2] if problem.mechanics.normalization == "mean" else 1
    alone = np.diag(equations.unknowns[0].gram) * (np.prod(factors) / count) ** 2
    summed = np.abs(np.diag(equations.A))[equations.blocks[0]]
    return bool(np.mean((summed < 1e-12 * alone)[alone > 0]) > 0.8)


def _unlabelled(paths: Trajectories) -> bool:
    """Would rates be taken from positions that jump like shuffled points?"""
    return paths.velocities is None and is_shuffled(
        paths.frames("positions", slice(1), slice(20))[0]
    )


def _agreement(leftover: Leftover, nu: float | None, problem: Motion) -> Agreement:
    rates = ("forces", "velocities", "accelerations")[problem.mechanics.order or 0]
    share = percent(leftover.share)
    if problem.mechanics.order and any(map(_unlabelled, problem.experiments)):
        return Agreement(
            False,
            "the particles are no nearer to themselves in the next frame than to others. If their "
            "ids only number each frame's points, pass them as samples",
        )
    if leftover.worst > 1.5:
        return Agreement(False, f"for some particles, the model's {rates} are worse than none")
    if leftover.share < TOLERATED:
        return Agreement(True, f"the model reproduces the {rates} to {share}")
    advice = "drift=True, " * (problem.drift is None) + "another order, or frames closer in time"
    if leftover.persistence > PERSISTENT:
        return Agreement(
            False,
            f"the fitted model does not reproduce the data. It leaves {share} of the {rates} "
            f"unexplained, and that persists from frame to frame (correlation "
            f"{leftover.persistence:.2f}), so something besides the pairs moves the particles. "
            f"Try {advice}",
        )
    if nu and not 1 / 1.5 < leftover.nu / nu < 1.5:
        return Agreement(
            False,
            f"the unexplained motion amounts to ν = {leftover.nu:.2g}, not the {nu:.2g} given. "
            f"Leave out nu, or try {advice}",
        )
    return Agreement(True, f"what the model leaves of the {rates} is uncorrelated noise")
