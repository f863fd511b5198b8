"""Fits to unlabelled clouds: weigh the balances by their noise, solve, and judge."""

from dataclasses import replace
from functools import reduce

import numpy as np
from scipy import linalg

from ..core import checks
from ..core.bases import Basis, BSplines
from ..core.equations import NormalEquations, Unknown
from ..core.errors import InputError, SolverError
from ..core.exploration import Exploration
from ..core.types import Array
from ..fit import Fit
from ..fit.particles import Particles
from ..inverse import Curve, Estimate
from ..losses.samples.balance import REFINED, Balance, Clouds, default_splines, windows
from ..losses.samples.moments import Probes
from . import counts
from .request import Call, Request
from .sample_priors import CloudRequest, has_core
from .verdict import Agreement, judge, within_noise

METHODS = ("probabilistic", "likelihood")
WINDOWS = 6
VAGUE_CORE = 0.15  # a core that is open by more may be far narrower and higher than it seems
APART = 3  # joint stated errors, beyond which two fits cannot both be right
SETTLED = 2  # stated errors between a fit and the kernel that its noise was reckoned for


class Problem:
    """The balances of all the experiments, in several windows of time. Calls are collective."""

    def __init__(self, request: Request) -> None:
        self.request, clouds = request, _clouds(request)
        splines, tests = default_splines(clouds)
        probes = Probes.of(splines, tests, request.experiments[0].dim)

        def balances(basis: Basis) -> list[Balance]:
            return [Balance(c, basis, probes, windows(c.samples.times, WINDOWS)) for c in clouds]

        self.balances = balances(request.basis or splines)
        rho = Exploration.mean([(balance.exploration, 1) for balance in self.balances])
        basis = request.choose_basis(splines, rho)
        if basis is not self.balances[0].basis:
            self.balances = balances(basis)
        self.unknown = Unknown(basis, rho)
        span = np.ptp(request.experiments[0].times)
        # A diffusivity that alone would spread the clouds about as wide as they are.
        self._ceiling = float(rho.quantile(0.5) ** 2 / span)

    def solve(self) -> Estimate:
        """Return the estimate. The noise depends on φ, so each round weighs the next."""
        stated = self.request.viscosities
        c: Array = np.zeros(self.unknown.basis.size)
        if None in stated:
            return self._scan()
        known = [nu or 0.0 for nu in stated]
        for turn in range(2 + (not self.balances[0].drawn)):
            # Without noise and without a pilot, nothing would set the first round's weights.
            estimate = self._round(c, known, None if turn or all(known) else self._ceiling / 100)
            c = estimate.kernel.coefficients
        return estimate

    def _settled(self, estimate: Estimate) -> bool:
        """Is the estimate near the kernel that the last round's noise was reckoned for?"""
        curve, step = estimate.kernel, estimate.kernel.coefficients - self._pilot
        moved = np.sqrt(step @ self.unknown.gram @ step)
        return bool(moved <= SETTLED * curve.uncertainty * curve.norm)

    def _round(self, pilot: Array, viscosities: list[float], jitter: float | None) -> Estimate:
        pairs = zip(self.balances, viscosities, strict=True)
        system = np.vstack(
            [
                _whitened(np.c_[b.J, b.y + nu * b.D], b.covariance(pilot, nu, jitter))
                for b, nu in pairs
            ]
        )
        self.J, self.y, self._pilot = system[:, :-1], system[:, -1], pilot
        A = self.J.T @ self.J
        self.equations = NormalEquations(A, self.J.T @ self.y, (self.unknown,), A, calibrated=True)
        return self.request.solve(self.equations)

    def _scan(self) -> Estimate:
        """Average the fits over ν, each weighed by its misfit relative to its own noise.

        ν multiplies the noisiest term, so as one more coefficient it would shrink towards 0.
        """

        def along(values: Array, c: Array, jitter: float | None) -> tuple[list[Estimate], Array]:
            estimates, misfits = [], []
            for nu in values:
                estimates.append(self._round(c, [nu] * len(self.balances), jitter))
                c = estimates[-1].kernel.coefficients
                misfits.append(np.sum((self.y - self.J @ c) ** 2))
            return estimates, np.array(misfits) - min(misfits)

        values = self._ceiling * np.geomspace(1e-4, 1, 11)
        estimates, misfits = along(values, np.zeros(self.unknown.basis.size), None)
        plausible, best = np.flatnonzero(misfits < 9), values[misfits.argmin()]
        first, last = max(plausible[0] - 1, 0), min(plausible[-1] + 1, values.size - 1)
        values = np.geomspace(values[first], values[last], 11)
        # A martingale that grows with ν favours a high ν, and a fixed one a low ν. Both count.
        jitters = [None] if all(s.independent for s in self.request.experiments) else [best, None]
        scans = [along(values, estimates[first].kernel.coefficients, j) for j in jitters]
        estimates, values = [e for found, _ in scans for e in found], np.tile(values, len(scans))
        odds = np.exp(-np.array([misfits for _, misfits in scans]) / 2)
        weights = (odds / odds.sum(axis=1, keepdims=True)).ravel() / len(scans)

        curves = [estimate.kernel for estimate in estimates]
        points = np.c_[[curve.coefficients for curve in curves], values]
        mean, k = weights @ points, weights.argmax()
        # Each value stands for its whole step of the scan.
        step = np.vstack([np.gradient(p, axis=0) for p in np.split(points, len(scans))])[k]
        between = ((points - mean).T * weights) @ (points - mean) + np.outer(step, step) / 12
        within = sum(w * c.spread @ c.spread.T for w, c in zip(weights, curves, strict=True))
        final = self._round(mean[:-1], [mean[-1]] * len(self.balances), None)
        covariance = within + between[:-1, :-1]
        curve = Curve.of(self.unknown, mean[:-1], covariance, curves[k].prior, curves[k].strength)
        errors = {"nu": float(np.sqrt(between[-1, -1]))}
        return replace(
            final, curves=(curve,), scalars={"nu": float(mean[-1])}, standard_errors=errors
        )

    def widened(self, curve: Curve) -> Curve:
        """Add to the band, in the default splines, the part of φ that is finer than the tests.

        That part is mostly the prior's guess. Where there is much of it, as at a jump, about as
        much again has been missed.
        """
        points, projection = curve.basis.projection
        coarse = projection @ BSplines.on(curve.basis.breaks[::REFINED])(points)
        gram, c = self.unknown.gram, curve.coefficients
        # The last term keeps the projection tame where no pairs are.
        tested = coarse.T @ (gram + 1e-6 * np.eye(c.size))
        fine = c - coarse @ np.linalg.solve(tested @ coarse, tested @ c)
        variances = np.convolve(fine**2, [1, 2, 1], "same")
        variances *= fine @ gram @ fine / (variances @ np.diag(gram) + 1e-300)
        covariance = curve.spread @ curve.spread.T + np.diag(variances)
        return Curve.of(self.unknown, c, covariance, curve.prior, curve.strength)

    def agreement(self, estimate: Estimate) -> Agreement:
        """Does the law that `solve` found balance every window of time, to within the noise?"""
        count = self.y.size
        excess = float(np.sum((self.y - self.J @ estimate.kernel.coefficients) ** 2)) / count
        if not within_noise(excess, count):
            return Agreement(
                False,
                "the fitted model does not reproduce the data. The distances between pairs change "
                f"in ways that it misses by {np.sqrt(excess):.2g} times the noise. Check the times "
                "and nu, and pass independent=True if each snapshot is a fresh draw",
            )
        if estimate.scalars and any(samples.independent for samples in self.request.experiments):
            # Their noise grows with ν and φ, so the scan can favour both several times too large,
            # and its misfit may still be falling where it ends.
            return Agreement(
                False,
                "in fresh draws, the distances between pairs alone cannot tell a change of ν from "
                "one of φ. Give nu, or take snapshots close enough for the likelihood to fit them",
            )
        # Draws get only two rounds, and the first is too rough to compare with.
        if not (self.balances[0].drawn or self._settled(estimate)):
            return Agreement(
                False,
                "the fit does not settle, as when clusters form or merge between two snapshots. "
                "Take snapshots closer together",
            )
        return Agreement(
            True, "the model reproduces the changing distances between pairs to within their noise"
        )


def learn(call: Call, method: str | None) -> Fit:
    """Return the fit. The default tries the likelihood too, and keeps the better. Collective."""
    request = CloudRequest(**vars(call.request()))
    if method is not None:
        checks.choice("method", method, METHODS)
    problem = Problem(request)
    pilot = problem.solve()
    noise = float(np.sqrt(problem.y.size / max(float(problem.y @ problem.y), problem.y.size)))

    def fit(method: str, estimate: Estimate, agreement: Agreement) -> Fit:
        if agreement.holds and max(samples.times.size for samples in request.experiments) < 4:
            agreement = Agreement(
                False, "under four snapshots cannot show that one law holds throughout"
            )
        if agreement.holds and has_core(estimate) and estimate.kernel.uncertainty > VAGUE_CORE:
            agreement = Agreement(
                False,
                "φ has a steep core or is far from 0 at r = 0, and the clouds show the strength of "
                "that part but not its shape. Use φ only where its band is narrow, or give its "
                "form as kernel=mf.Parametric(...)",
            )
        nu = estimate.scalars.get("nu", request.nu)
        setting = Particles.of_clouds(request.experiments)
        return Fit(estimate, method, nu, *judge(agreement, estimate), noise, setting)

    if method == "likelihood":
        return fit("likelihood", *counts.solve(request, pilot))
    balanced = problem.agreement(pilot)
    # The last equations of a scan hold ν fixed, and a core would stand in for its error.
    direct = pilot if pilot.scalars else request.near_zero(problem.equations, pilot)
    if request.automatic:
        direct = replace(direct, curves=(problem.widened(direct.kernel),))
    first = fit("probabilistic", direct, balanced)
    if method or any(map(counts.obstacle, request.experiments)):
        return first
    try:
        rival, counted = counts.solve(request, pilot)
    except SolverError:
        return first
    second = fit("likelihood", rival, counted)
    if isinstance(counted, counts.Refutation):
        first = fit("probabilistic", direct, counted)
    elif not counted.holds:
        return first
    elif not first.trusted or has_core(rival):
        return second
    if first.trusted != second.trusted:
        return first if first.trusted else second
    # The balances see less than the counts, so their band counts only if the two fits agree.
    gap = direct.kernel.exploration.error(direct.kernel, rival.kernel) if counted.holds else 0.0
    doubts = direct.kernel.uncertainty, rival.kernel.uncertainty
    if first.trusted and gap > APART * np.hypot(*doubts):
        clause = (
            f"the two methods differ by {gap:.0%} in L²(ρ), which is far more than their errors, "
            "as when clusters are too tight for one of them. Take snapshots before the clusters "
            "form, or look at each method's fit"
        )
        return fit("likelihood", rival, Agreement(False, clause))
    return first if max(doubts[0], gap) < doubts[1] else second


def assemble(call: Call, method: str) -> NormalEquations:
    """Return the loss over the whole span of time, in the request's basis. Collective."""
    checks.choice("method", method, METHODS[:1])
    request = call.request()
    basis = request.basis
    if basis is None or None in request.viscosities:
        raise InputError("To assemble samples, give a basis and nu.")
    probes = Probes.of(*basis.as_splines(), request.experiments[0].dim)
    pilot = Problem(replace(request, basis=None, regularizer=None, kernel=None)).solve().kernel
    tests = _tests(basis, float(pilot.exploration.quantile(0.999)))
    r, projection = basis.projection
    parts = []
    for clouds, nu in zip(_clouds(request), request.viscosities, strict=True):
        times = clouds.samples.times
        balance = Balance(clouds, basis, probes, windows(times, 1) / np.ptp(times))
        parts.append(
            NormalEquations(
                (balance.J + balance.J.T) / 2,
                balance.y + (nu or 0.0) * balance.D,
                (Unknown(basis, balance.exploration),),
                balance.covariance(projection @ pilot(r), nu or 0.0),
                float(clouds.samples.sizes.mean() * np.ptp(times)),
                calibrated=True,
                tests=tests,
            )
        )
    return reduce(NormalEquations.__add__, parts)


def exploration(call: Call) -> Exploration:
    """Return ρ. Collective."""
    request = replace(call, nu=0.0).request()
    clouds = [Clouds(samples, request.comm, request.progress) for samples in request.experiments]
    splines, tests = default_splines(clouds)
    probes = Probes.of(splines, tests, request.experiments[0].dim)
    return Exploration.mean(
        [(Balance(c, splines, probes, windows(c.samples.times, 1)).exploration, 1) for c in clouds]
    )


def _tests(basis: Basis, far: float) -> Array:
    """Return the combinations of the basis whose equations hold.

    One that jumps at 0 or at the reach puts a δ in ∇·K, which no sample meets. One that lives only
    beyond `far` meets too few pairs for its noise to be known.
    """
    ends = basis(np.array([0, basis.reach]))
    if not isinstance(basis, BSplines):
        return linalg.null_space(ends, 1e-9)
    kept = ~ends.any(axis=0)
    seen = kept & (basis.projection[0] < far)
    return np.eye(basis.size)[:, seen if seen.any() else kept]


def _clouds(request: Request) -> list[Clouds]:
    if not request.direct_applies:
        raise InputError("growth and potential are for densities. Leave them out for samples.")
    if len(dims := {samples.dim for samples in request.experiments}) > 1:
        raise InputError(f"The experiments must have one dimension, but have {sorted(dims)}.")
    if (dim := dims.pop()) > counts.MOST_DIMENSIONS and None in request.viscosities:
        raise InputError(
            f"In {dim} dimensions, samples cannot tell diffusion from repulsion. Give nu."
        )
    return [Clouds(samples, request.comm, request.progress) for samples in request.experiments]


def _whitened(system: Array, covariance: Array) -> Array:
    norms = np.sqrt(np.abs(np.diag(covariance)))
    scale = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
    variances, directions = linalg.eigh(scale[:, None] * covariance * scale)
    kept = variances > max(1e-10 * variances[-1], -variances[0])
    if not kept.any():
        raise InputError("The snapshots do not change, and nu is 0, so they say nothing about φ.")
    return (directions[:, kept] / np.sqrt(variances[kept])).T * scale @ system
