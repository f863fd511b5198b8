"""Priors for the kernels of operators, which are often largest at 0, and may end at a horizon."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..core.bases import Basis, BSplines
from ..core.equations import NormalEquations, Unknown
from ..core.types import Array
from ..inverse import Curve, Estimate, GaussianProcess, Prior, jumps, priors, solve
from ..inverse.penalties import Candidate

HORIZON = "a horizon at "
POLE = "times r^-"
NEAR = 0.02  # a horizon is looked into if its outputs differ from the smooth fit's by less


@dataclass(frozen=True)
class OperatorPriors(GaussianProcess):
    """The usual priors with odds that favour φ(0) ≠ 0 and, unless `plain`, horizons and poles."""

    plain: bool = False

    def candidates(self, unknown: Unknown, A: Array) -> list[Candidate]:
        basis, ends = unknown.basis, jumps.positions(unknown.basis)
        family = [
            replace(p, log_odds=p.log_odds - 2 if p.odd or p.power > 0 else 0)
            for p in (priors.piecewise if ends.size and not self.plain else priors.family)(unknown)
        ]
        family += [replace(p, odd=False, log_odds=0) for p in family if p.odd and p.decay]
        if self.plain:
            return GaussianProcess([p for p in family if p.power >= 0]).candidates(unknown, A)
        family += [
            Prior(length, 2.5, power, core=unknown.resolution / 4, log_odds=-4)
            for length in (2, 8)
            for power in (-0.5, -1, -2)
        ]
        listed = GaussianProcess(family).candidates(unknown, A)
        if not isinstance(basis, BSplines) or not basis.degree:
            return listed
        horizons = Horizons(ends[-1:], np.zeros(1)) if ends.size else Horizons.across(unknown)
        return listed + horizons.candidates(unknown, A)


@dataclass(frozen=True)
class Horizons:
    """The kernels of peridynamics: about 1, 1/r or a cone, up to one of the `ends` ± its `play`."""

    ends: Array
    play: Array
    strength: str = "evidence"

    @classmethod
    def across(cls, unknown: Unknown) -> Self:
        """Return three horizons to each interval of the basis."""
        breaks = unknown.basis.breaks
        ends = np.linspace(breaks[:-1], breaks[1:], 3, endpoint=False).T.ravel()
        inside = (ends > 2 * unknown.resolution) & (ends < unknown.exploration.quantile(0.9))
        return cls(ends[inside], np.gradient(ends)[inside])

    def candidates(self, unknown: Unknown, A: Array) -> list[Candidate]:
        basis, ends = unknown.basis, self.ends
        assert isinstance(basis, BSplines)
        if not ends.size:
            return []
        (r, projection), steps = basis.projection, jumps.Steps(basis)
        flat, cone, bowl = (steps(ends, order) for order in range(3))
        steep = flat + projection @ (ends / r.clip(unknown.resolution / 4)[:, None] - 1).clip(0)
        nearby = [ends + self.play * shift for shift in (-0.5, -0.2, 0.2, 0.5)]
        shapes = [
            [flat, cone, bowl, *(steps(near) - flat for near in nearby)],
            [cone, bowl, *(steps(near, 1) - cone for near in nearby)],
            [steep, flat / 3, cone / 3, *(steps(near) - flat for near in nearby)],
        ]
        return [
            Candidate(f"{HORIZON}{end:.6g}", factor, 2 - np.log(ends.size))
            for shape in shapes
            for end, factor in zip(ends, np.transpose(shape), strict=True)
        ]


def with_horizon(
    assemble: Callable[[Basis], NormalEquations], equations: NormalEquations, smooth: Estimate
) -> BSplines | None:
    """Return splines that jump at φ's horizon, if the likeliest prior has one.

    Coarse splines imitate a step too poorly for a fair trial, so it is held with more knots there.
    Equal inputs give equal calls, so `assemble` may be collective.
    """
    basis, anywhere = equations.basis, Horizons.across(equations.unknowns[0])
    if not anywhere.ends.size:
        return None
    proposal, c = solve(equations, anywhere), smooth.coefficients
    end, change = _horizon(proposal), proposal.coefficients - c
    if end is None or change @ equations.A @ change > NEAR**2 * (c @ equations.A @ c):
        return None
    j = int(np.searchsorted(basis.breaks, end))
    around = basis.breaks[max(j - 2, 0) : j + 2]
    knots = np.linspace(around[:-1], around[1:], 4, endpoint=False)
    finer = assemble(BSplines.on(np.union1d(basis.breaks, knots)))
    if (end := _horizon(solve(finer, OperatorPriors()))) is None:
        return None
    spacing = np.diff(around).mean()
    for span in spacing / np.array([4, 64]):
        near = Horizons(end + span * np.linspace(-1, 1, 33), np.zeros(33))
        end = _horizon(solve(finer, near)) or end
    return jumps.with_jumps(BSplines.on(basis.breaks), np.array([end]), np.array([spacing / 8]))


def widened(estimate: Estimate, plain: Callable[[], Estimate]) -> Estimate:
    """Return the estimate, with a band that spans the `plain` one if it has a horizon or a pole.

    A horizon has so few parameters that it wins wherever it fits, as a cone fits a bell through
    some noise. A pole takes up errors of discretisation. So neither may narrow the band.
    """
    if _horizon(estimate) is None and POLE not in estimate.kernel.prior:
        return estimate
    phi, other = estimate.kernel, plain().kernel
    wide = replace(phi, spread=np.c_[other.spread, other.coefficients - phi.coefficients])
    return replace(estimate, curves=(max(phi, wide, key=lambda curve: curve.uncertainty),))


def breaks(estimate: Estimate) -> bool:
    """Does φ end at a horizon, or jump anywhere by more than chance allows?"""
    phi = estimate.kernel
    assert isinstance(phi.basis, BSplines)
    heights = jumps.heights(phi.basis)
    real = np.abs(heights @ phi.coefficients) > 3 * np.linalg.norm(heights @ phi.spread, axis=1)
    return _horizon(estimate) is not None or bool(real.any())


def drop(phi: Curve) -> float:
    """Return the height of φ's last jump, relative to the mean of |φ| dρ up to there."""
    end = jumps.positions(phi.basis)[-1]
    r, weights = phi.exploration.rule([end])
    height = phi(np.nextafter(end, 0)) - phi(end)
    return float(abs(height) / np.average(np.abs(phi(r)), weights=weights * (r < end)))


def _horizon(estimate: Estimate) -> float | None:
    name = estimate.kernel.prior
    return float(name.removeprefix(HORIZON)) if name.startswith(HORIZON) else None
