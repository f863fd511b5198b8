"""Fits to pairs of an operator's inputs and outputs."""

from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np

from .. import parallel
from ..core import checks
from ..core.bases import Basis
from ..core.equations import NormalEquations, Unknown
from ..core.errors import InputError
from ..core.exploration import Exploration
from ..core.library import Library
from ..core.types import Array
from ..fit import Fit
from ..fit.operators import Mapped
from ..inverse import Curve, Estimate, GaussianProcess, jumps, priors, sharpen
from ..inverse.penalties import Candidate
from ..losses.knots import graded_splines
from ..losses.operators.loss import Regression
from ..report.comparisons import MOST_EXPERIMENTS, MOST_POINTS, Balance, spread
from .request import Call, Request
from .verdict import Agreement, judge, percent

TOLERATED = 0.02  # a pattern in the residual, relative to f
NOISY_INPUTS = 1e-3, 0.3  # roughness of u that is taken for noise. Rougher inputs are random probes
ACROSS_JUMPS = 3e-3  # the accuracy, relative to f, that is counted on where φ jumps
CAPTION = "The outputs f, against the learned operator's. The number of the pair stands for time."


@dataclass(frozen=True)
class FreeAtZero(GaussianProcess):
    """The usual priors, with the odds turned in favour of those that let φ(0) differ from 0."""

    def candidates(self, unknown: Unknown, A: Array) -> list[Candidate]:
        usual = priors.piecewise if jumps.positions(unknown.basis).size else priors.family
        family = [
            replace(p, log_odds=p.log_odds - 2 if p.odd or p.power > 0 else 0)
            for p in usual(unknown)
        ]
        family += [replace(p, odd=False, log_odds=0) for p in family if p.odd and p.decay]
        return GaussianProcess(family).candidates(unknown, A)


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
        """Return the loss, in which each set counts by the inverse of its noise's variance."""
        each = [pairs.assemble(basis) for pairs in self._sets]
        if len(each) > 1:
            each = [
                replace(e, weight=np.trace(e.A) / max(np.trace(e.covariance), 1e-300)) for e in each
            ]
        return reduce(add, each)

    def _sharpened(
        self, equations: NormalEquations, smooth: Estimate, request: Request
    ) -> Estimate:
        """Return the estimate with jumps, if φ has any.

        Quadrature across a jump is of low order, so the search takes f to be no better than that.
        """

        def blurred(exact: NormalEquations) -> NormalEquations:
            return replace(exact, covariance=max(variance(exact), least) * exact.A)

        def variance(of: NormalEquations) -> float:
            return float(np.trace(of.covariance) / np.trace(of.A))

        count = sum(pairs.count for pairs in self._sets)
        least = ACROSS_JUMPS**2 * abs(equations.b @ smooth.coefficients) / count
        return sharpen(
            lambda b: blurred(self.assemble(b)), blurred(equations), smooth, request.solve
        )[1]

    def fit(self) -> Fit:
        request, rho = self._request, self.exploration()
        automatic, resolution = request.automatic, min(s.nodes.resolution for s in self._sets)
        if not (request.regularizer or request.kernel or isinstance(request.basis, Library)):
            request = replace(request, regularizer=FreeAtZero())
        size = int(np.clip(min(pairs.count for pairs in self._sets) // 2, 27, 96))
        # Splines finer than two cells would fit the errors of quadrature at the walls.
        splines = parallel.on_root(request.comm, lambda: graded_splines(rho, 2 * resolution, size))
        equations = self.assemble(request.choose_basis(splines, rho))
        estimate = request.solve(equations)
        if automatic:
            estimate = self._sharpened(equations, estimate, request)
        checked = [_check(pairs, estimate.kernel) for pairs in self._sets]
        agreement, level = max(checked, key=lambda check: (not check[0].holds, check[1]))
        kept = tuple(_balance(pairs, estimate.kernel) for pairs in self._sets[:MOST_EXPERIMENTS])
        setting = Mapped.of(self._sets[0].data)
        return Fit(
            estimate, "least squares", None, *judge(agreement, estimate), level, setting, kept
        )


def _check(pairs: Regression, curve: Curve) -> tuple[Agreement, float]:
    """Return whether the residual is noise, which neighbours do not share, and its level."""
    moments = pairs.moments(curve, curve.basis.breaks)
    square, correlation = moments.residual(np.ones(1))
    level = float(np.sqrt(square / moments.products[-1, -1]))
    pattern = level * np.sqrt(correlation)
    if pattern > TOLERATED and correlation > 4 / np.sqrt(moments.count):
        clause = (
            f"the fitted operator leaves {percent(pattern)} of f in a pattern that independent "
            "noise does not explain. Check the operator, the order of the pairs and the walls"
        )
        return Agreement(False, clause), level
    if max(NOISY_INPUTS[0], level / 10) < (rough := pairs.roughness()) < NOISY_INPUTS[1]:
        clause = (
            f"the inputs u have about {percent(rough)} of noise or of unresolved detail, which "
            "biases φ. Smooth them, or sample them more finely"
        )
        return Agreement(False, clause), level
    return Agreement(True, f"the fitted operator reproduces f to {percent(level)}"), level


def _balance(pairs: Regression, curve: Curve) -> Balance:
    """Return a sample of f and of the fitted operator's outputs."""
    nodes, rows = pairs.nodes, [np.zeros((3, 0))]
    some = spread(nodes.owned, MOST_POINTS // nodes.times.size + 1)
    with parallel.together(pairs.across):
        for k, modelled in pairs.responses(curve, curve.basis.breaks):
            observed = nodes.read(pairs.data.f, k)
            rows.append(np.array([np.full(some.size, k), observed[some], modelled[0, some]]))
    return Balance.of(CAPTION, "output f", *np.hstack(pairs.comm.allgather(np.hstack(rows))))


def learn(call: Call, method: str | None) -> Fit:
    checks.choice("method", method or "least squares", ("least squares",))
    return Problem(call).fit()


def assemble(call: Call, method: str) -> NormalEquations:
    return Problem(call).assemble(call.options["basis"])


def exploration(call: Call) -> Exploration:
    return Problem(call).exploration()
