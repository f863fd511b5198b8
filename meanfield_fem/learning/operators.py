"""Fits to pairs of an operator's inputs and outputs."""

from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add

import numpy as np

from .. import parallel
from ..core import checks
from ..core.bases import Basis
from ..core.equations import NormalEquations
from ..core.errors import InputError
from ..core.exploration import Exploration
from ..core.library import Library
from ..core.quadrature import spread
from ..core.types import Array
from ..fit import Fit
from ..fit.operators import Mapped
from ..inverse import Curve, Estimate, sharpen
from ..losses.knots import graded_splines
from ..losses.operators.loss import Regression, Residual
from ..losses.operators.noise import Inputs
from ..parts import starts
from ..report.comparisons import MOST_EXPERIMENTS, MOST_POINTS, Balance
from .operator_priors import OperatorPriors, breaks, drop, widened, with_horizon
from .request import Call, Request
from .verdict import VAGUE, Agreement, judge, percent

TOLERATED = 0.02  # a pattern in the residual, relative to f
SPIKY = 20  # a kurtosis of the residual. Gaussian noise has 3
BIASED = 0.1  # a bias from noise in u, relative to φ, beyond which it is itself ill measured
PROBES = 0.3  # inputs that are rougher than this, and that f follows, are random probes
ACROSS_JUMPS = 3e-3  # the accuracy, relative to f, that is counted on where φ jumps
STEEP = 0.25  # a drop at the horizon, relative to φ within it
FEW = 100  # the errors of quadrature at such a drop count as this many independent ones
CAPTION = "The outputs f, against the learned operator's. The number of the pair stands for time."


@dataclass(frozen=True)
class Noise:
    """The `level` of noise in a set's inputs, and a draw [pair, node] of what is `left`."""

    level: float
    left: Array
    removed: bool


class Problem:
    """The least-squares loss on all the sets of pairs. All calls are collective."""

    def __init__(self, call: Call) -> None:
        self._request = request = call.request()
        if call.nu is not None or request.growth or request.potential:
            raise InputError("Operators take no nu, growth or potential. Take known terms off f.")
        self._sets = [Regression(data, request.comm) for data in call.experiments]

    def exploration(self) -> Exploration:
        return Exploration.mean([(pairs.exploration, pairs.count) for pairs in self._sets])

    def assemble(self, basis: Basis) -> NormalEquations:
        return _assemble(self._sets, basis)

    def _sharpened(
        self, equations: NormalEquations, smooth: Estimate, request: Request
    ) -> Estimate:
        """Return the estimate with a horizon or other jumps, if φ has any.

        Quadrature across a jump is of low order, so the search takes f to be no better than that.
        At a horizon where φ drops steeply, those errors hardly average out.
        """

        def blurred(basis: Basis, count: int) -> NormalEquations:
            exact = equations if basis is equations.basis else self.assemble(basis)
            variance = np.trace(exact.covariance) / np.trace(exact.A)
            least = ACROSS_JUMPS**2 * abs(equations.b @ smooth.coefficients) / count
            return replace(exact, covariance=exact.covariance + max(least - variance, 0) * exact.A)

        count = sum(pairs.count for pairs in self._sets)
        for independent, least in (min(count, FEW), STEEP), (count, 0):
            assemble = partial(blurred, count=independent)
            if not (basis := with_horizon(assemble, assemble(equations.basis), smooth)):
                break
            if drop((estimate := request.solve(assemble(basis))).kernel) >= least:
                return estimate
        assemble = partial(blurred, count=count)
        return sharpen(assemble, assemble(equations.basis), smooth, request.solve)[1]

    def _confirmed(self, sharp: Estimate, smooth: Estimate, request: Request) -> Estimate:
        """Solve again without the search's caution, if the errors at the jumps can be measured.

        That caution lets a smooth φ pass for one that ends, and then the `smooth` estimate stands.
        """
        basis = sharp.kernel.basis
        if basis is smooth.kernel.basis or not all(s.gauge(sharp.kernel) for s in self._sets):
            return sharp
        sharp = request.solve(self.assemble(basis))
        return sharp if breaks(sharp) or drop(sharp.kernel) >= STEEP else smooth

    def _denoise(self, raw: Curve, request: Request) -> list[Noise | None]:
        """Return the noise in each set's inputs. Smooth those whose roughness f does not follow."""
        found: list[Noise | None] = [None] * len(self._sets)
        trials, doubts = list(self._sets), {}
        for j, pairs in enumerate(self._sets):
            inputs, residual = Inputs(pairs), pairs.residual(raw)
            if (rough := inputs.roughness()) > max(1e-6, residual.level / 1000):
                smooth, left, draws, level = inputs.smoothed()
                if not parallel.total(np.abs(smooth).sum(), pairs.nodes.comm):
                    continue  # white probes, of which nothing would be left
                trials[j] = pairs.given(smooth)
                doubts[j] = residual.square, draws, Noise(level, left, removed=True)
                if (rough := min(rough, level)) < PROBES:
                    # The noise is at most what the residual has room for.
                    white = rough * inputs.white()
                    added = pairs.given(pairs.u + white).residual(raw).square - residual.square
                    share = np.sqrt(residual.square / max(added, residual.square))
                    found[j] = Noise(rough * share, white * share, removed=False)
        if doubts:
            pilot = request.solve(_assemble(trials, raw.basis)).kernel
        for j, (before, draws, noise) in doubts.items():
            expected, after = trials[j].doubt(pilot, draws), trials[j].residual(pilot).square
            # Smoothing noise away lowers the residual, unless the operator damps what is smoothed.
            # Smoothing real roughness away would raise it by about `expected`.
            least = 4 * after / trials[j].count  # what chance may gain
            if expected >= least:
                damped = self._sets[j].distance(trials[j], pilot) <= expected / 2
                least = -expected / 2 if damped else expected / 2
            if before - after > least:
                self._sets[j], found[j] = trials[j], noise
        return found

    def _bias(self, noises: list[Noise | None], basis: Basis, request: Request) -> Array:
        """Return how far the coefficients move if the noise left in u is added once more.

        Adding it with both signs cancels the random part, which the band holds already.
        """
        plus, minus = (
            [
                pairs.given(pairs.u + sign * noise.left) if noise else pairs
                for pairs, noise in zip(self._sets, noises, strict=True)
            ]
            for sign in (1, -1)
        )
        plain, both = self.assemble(basis), _assemble(plus, basis) + _assemble(minus, basis)
        # Both solves allow for the added noise, or it could move φ without bound.
        plain = replace(plain, covariance=plain.covariance + both.covariance)
        moved = request.solve(replace(plain, A=both.A, b=both.b))
        return moved.coefficients - request.solve(plain).coefficients

    def fit(self) -> Fit:
        request, rho = self._request, self.exploration()
        automatic, resolution = request.automatic, min(s.nodes.resolution for s in self._sets)
        if not (request.regularizer or request.kernel or isinstance(request.basis, Library)):
            request = replace(request, regularizer=OperatorPriors())
        size = int(np.clip(min(pairs.count for pairs in self._sets) // 2, 27, 96))
        # Splines finer than two cells would fit the errors of quadrature at the walls.
        splines = parallel.on_root(request.comm, lambda: graded_splines(rho, 2 * resolution, size))
        basis = request.choose_basis(splines, rho)
        estimate = request.solve(equations := self.assemble(basis))
        noises = self._denoise(estimate.kernel, request)
        inexact = max(pairs.gauge(estimate.kernel) for pairs in self._sets)
        matters = 10 * inexact * np.trace(equations.A) > np.trace(equations.covariance)
        if matters or any(noise and noise.removed for noise in noises):
            estimate = request.solve(equations := self.assemble(basis))
        if automatic:
            sharp = self._sharpened(equations, estimate, request)
            estimate = self._confirmed(sharp, estimate, request)
        basis, plain = estimate.kernel.basis, OperatorPriors(plain=True)
        if isinstance(request.regularizer, OperatorPriors):
            estimate = widened(
                estimate, lambda: replace(request, regularizer=plain).solve(self.assemble(basis))
            )
        curve = estimate.kernel
        residuals = [pairs.residual(curve) for pairs in self._sets]
        checked = [(_agreement(residual, curve), residual.level) for residual in residuals]
        agreement, level = max(checked, key=lambda check: (not check[0].holds, check[1]))
        if any(noises):
            bias = self._bias(noises, basis, request)
            estimate = replace(estimate, curves=(replace(curve, spread=np.c_[curve.spread, bias]),))
            shift = replace(curve, coefficients=bias).norm / max(curve.norm, 1e-150)
            agreement = _despite(agreement, [noise for noise in noises if noise], shift)
        kept = tuple(_balance(pairs, estimate.kernel) for pairs in self._sets[:MOST_EXPERIMENTS])
        setting = Mapped.of(self._sets[0].data)
        return Fit(
            estimate, "least squares", None, *judge(agreement, estimate), level, setting, kept
        )


def _assemble(sets: list[Regression], basis: Basis) -> NormalEquations:
    """Return the loss, in which each set counts by the inverse of its noise's variance."""
    each = [pairs.assemble(basis) for pairs in sets]
    if len(each) > 1:
        each = [
            replace(e, weight=np.trace(e.A) / max(np.trace(e.covariance), 1e-300)) for e in each
        ]
    return reduce(add, each)


def _agreement(residual: Residual, curve: Curve) -> Agreement:
    """Return whether the residual is noise: of one level, and not shared by neighbours."""
    if residual.pattern > TOLERATED:
        return Agreement(
            False,
            f"the fitted operator leaves {percent(residual.pattern)} of f in a pattern that "
            "independent noise does not explain. Check the operator, the order of the pairs and "
            "the walls",
        )
    # The band understates errors that lie at a few nodes, so it has to be narrower to count.
    if residual.kurtosis > SPIKY and (residual.level > TOLERATED or curve.uncertainty > VAGUE / 2):
        return Agreement(
            False,
            f"the fitted operator leaves {percent(residual.level)} of f, mostly at a few nodes. "
            "Check f for outliers, and whether φ is too singular or too short for this spacing",
        )
    return Agreement(True, f"the fitted operator reproduces f to {percent(residual.level)}")


def _despite(agreement: Agreement, noises: list[Noise], bias: float) -> Agreement:
    """Return the agreement, given the noise in the inputs and the relative bias that it causes."""
    if bias > BIASED:
        return Agreement(
            False,
            f"the inputs u have about {percent(max(noise.level for noise in noises))} of noise or "
            f"of unresolved detail, which may bias φ by {percent(bias)}. Sample them more finely, "
            "or use smoother ones",
        )
    removed = max(noise.level * noise.removed for noise in noises)
    if agreement.holds and removed:
        return Agreement(True, f"{agreement.clause} with u smoothed by {percent(removed)}")
    return agreement


def _balance(pairs: Regression, curve: Curve) -> Balance:
    """Return a sample of f and of the fitted operator's outputs."""
    nodes = pairs.nodes
    edges = starts(nodes.owned, nodes.comm)
    some = spread(edges[-1], MOST_POINTS // nodes.times.size + 1) - edges[nodes.comm.rank]
    some = some[(some >= 0) & (some < nodes.owned)]
    f, modelled = pairs.read(pairs.data.f)[:, some], pairs.apply(curve)[:, some]
    f, modelled = np.concatenate(nodes.comm.allgather(np.array([f, modelled])), axis=2)
    return Balance.of(CAPTION, "output f", np.indices(f.shape, float)[0], f, modelled)


def learn(call: Call, method: str | None) -> Fit:
    checks.choice("method", method or "least squares", ("least squares",))
    return Problem(call).fit()


def assemble(call: Call, method: str) -> NormalEquations:
    return Problem(call).assemble(call.options["basis"])


def exploration(call: Call) -> Exploration:
    return Problem(call).exploration()
