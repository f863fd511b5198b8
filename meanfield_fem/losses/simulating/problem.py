"""Experiments that share a law, as one nonlinear least-squares problem."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ...core.equations import NormalEquations, Unknown
from ...core.errors import SolverError
from ...core.types import Array
from .experiment import Experiment, Simulation
from .law import Law
from .misfit import Loss

if TYPE_CHECKING:
    from ...inverse import Estimate


@dataclass(frozen=True, eq=False)
class Point:
    """A law, and each experiment's simulation under it."""

    law: Law
    simulations: Sequence[Simulation]


class Linearized:
    """The Gauss–Newton model about a point, with the initial states eliminated. Collective.

    Unless `with_initial`, they are held fixed, which costs a fraction as much.
    """

    def __init__(
        self,
        experiments: Sequence[Experiment],
        loss: Loss,
        solve: Callable[[NormalEquations], Estimate],
        unknown: Unknown,
        with_initial: bool,
        point: Point,
    ) -> None:
        self._experiments, self._unknown, self._point = experiments, unknown, point
        self._solve = solve
        pairs = list(zip(experiments, point.simulations, strict=True))
        self._misfits = [loss(e.observations, s.values) for e, s in pairs]
        self._parts = [
            e.linearize(point.law, s, unknown.basis, misfit, with_initial)
            for (e, s), misfit in zip(pairs, self._misfits, strict=True)
        ]
        self._H = np.sum([part.H for part in self._parts], axis=0)
        self._g = np.sum([part.g for part in self._parts], axis=0)
        size, scalars = unknown.basis.size, point.law.scalars
        self._present = np.r_[np.zeros(size), 1, list(scalars.values())]
        self._free = np.r_[:size, size + 1 : self._present.size]

    @cached_property
    def equations(self) -> NormalEquations:
        """The equations for the coefficients themselves, not for their step."""
        count = float(sum(e.observations.counts.sum() for e in self._experiments))
        A = self._H[np.ix_(self._free, self._free)] / count
        b = (self._g + self._H @ self._present)[self._free] / count
        scalars = tuple(self._point.law.scalars)
        return NormalEquations(A, b, (self._unknown,), A / count, count, True, scalars)

    def solve(self) -> Estimate:
        """Return the estimate, with ν tethered to its present value if it would fall far.

        The tether does not move the optimum.
        """
        equations, nu = self.equations, self._point.law.scalars.get("nu")
        estimate = self._solve(equations)
        if nu is None or estimate.scalars["nu"] > nu / 3:
            return estimate
        A, b, row = equations.A.copy(), equations.b.copy(), self._unknown.basis.size
        # Stiff enough to hold it at a half, against the pull that the free estimate shows.
        pull = (nu / 2 - estimate.scalars["nu"]) / estimate.standard_errors["nu"] ** 2
        stiffness = max(pull / (nu / 2), nu**-2) / equations.weight
        A[row, row] += stiffness
        b[row] += stiffness * nu
        held = self._solve(replace(equations, A=A, b=b, covariance=A / equations.weight))
        return replace(held, standard_errors=estimate.standard_errors)

    def model(self, estimate: Estimate, fraction: float) -> tuple[float, float]:
        v = fraction * self._step(estimate)
        curvature, gain = v @ self._H @ v, sum(part.gain for part in self._parts)
        change = curvature - 2 * self._g @ v - gain * fraction * (2 - fraction)
        return float(change), float(curvature + gain * fraction**2)

    def attempt(self, estimate: Estimate, fraction: float) -> tuple[float, float, Point]:
        fraction = min(fraction, self._point.law.longest_step(estimate))
        law, v = self._point.law.towards(estimate, fraction), self._step(estimate)
        change, reached = 0.0, []
        for experiment, before, misfit, part in zip(
            self._experiments, self._point.simulations, self._misfits, self._parts, strict=True
        ):
            z = before.z + fraction * part.shift @ np.r_[1, -v]
            try:
                after = experiment.simulate(law, z, like=before)
            except SolverError:
                return np.inf, fraction, self._point
            change += misfit(after.values) - misfit(before.values)
            change += (z @ z - before.z @ before.z) / misfit.inflation
            reached.append(after)
        return change, fraction, replace(self._point, law=law, simulations=reached)

    def _step(self, estimate: Estimate) -> Array:
        v = -self._present
        v[self._free] += estimate.coefficients
        return v
