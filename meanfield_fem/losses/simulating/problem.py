"""Experiments that share a law, as one nonlinear least-squares problem."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from scipy import linalg

from ... import parallel
from ...core.bases import Basis
from ...core.equations import NormalEquations, Unknown
from ...core.errors import SolverError
from ...core.types import Array
from .law import Law

if TYPE_CHECKING:
    from ...inverse import Estimate


class Misfit(Protocol):
    """A distance from the observations, in units of χ², with weights fixed at one simulation."""

    inflation: float
    """How much larger the variance behind those weights is than that of the noise alone."""

    def __call__(self, simulated: Array) -> float:
        """Return the distance of simulated[time, point]. Collective."""

    def squares(self, k: int, tangents: Any) -> Array:
        """Return this rank's part of [J r]ᵀ[J r], from its experiment's tangents. Collective.

        Snapshot k's distance is about |r − J v|² after the step v.
        """


class Simulated(Protocol):
    """An experiment, whose simulations hold their initial state `z` and their `values`."""

    comm: parallel.Comm
    measurements: int

    @property
    def observations(self) -> Any:
        """The data."""

    def simulate(self, law: Law, z: Array | None = None, like: Any = None) -> Any: ...

    def misfit(self, simulation: Any) -> Misfit: ...

    def tangents(
        self, law: Law, simulation: Any, basis: Basis, with_initial: bool
    ) -> Iterator[Any]: ...


@dataclass(frozen=True, eq=False)
class Point:
    """A law, and each experiment's simulation under it."""

    law: Law
    simulations: Sequence[Any]

    @classmethod
    def of(cls, experiments: Sequence[Simulated], law: Law) -> Point:
        return cls(law, [experiment.simulate(law) for experiment in experiments])


@dataclass(frozen=True, eq=False)
class Quadratic:
    """A step v changes the cost by vᵀ H v − 2 gᵀv, once the initial state has followed it.

    v has an entry for each basis function, one for the present kernel, and one for each scalar.
    """

    H: Array
    g: Array
    shift: Array
    """The step in z is shift @ [1, −v]."""
    gain: float
    """What the cost falls by when z alone moves."""

    @classmethod
    def of(
        cls, misfit: Misfit, tangents: Iterator[Any], z: Array, size: int, comm: parallel.Comm
    ) -> Quadratic:
        """Return the Gauss–Newton model of misfit + |z|²/inflation. v has that `size`."""
        squares = parallel.total(sum(misfit.squares(*each) for each in enumerate(tangents)), comm)
        H, g = squares[:-1, :-1], squares[-1, :-1]
        if len(g) == size:
            return cls(H, g, np.zeros((z.size, size + 1)), 0.0)
        pull = g[size:] - z / misfit.inflation
        inner = H[size:, size:] + np.eye(z.size) / misfit.inflation
        shift = linalg.solve(inner, np.column_stack([pull, H[size:, :size]]), assume_a="sym")
        reduced = H[:size, :size] - H[:size, size:] @ shift[:, 1:]
        gain = float(pull @ shift[:, 0])
        return cls((reduced + reduced.T) / 2, g[:size] - pull @ shift[:, 1:], shift, gain)


class Linearized:
    """The Gauss–Newton model about a point, with the initial states eliminated. Collective.

    Unless `with_initial`, they are held fixed, which costs a fraction as much.
    """

    def __init__(
        self,
        experiments: Sequence[Simulated],
        solve: Callable[[NormalEquations], Estimate],
        unknown: Unknown,
        with_initial: bool,
        point: Point,
    ) -> None:
        self._experiments, self._unknown, self._point = experiments, unknown, point
        self._solve = solve
        size, scalars = unknown.basis.size, point.law.scalars
        self._misfits, self._parts = [], []
        for experiment, simulation in zip(experiments, point.simulations, strict=True):
            self._misfits.append(misfit := experiment.misfit(simulation))
            tangents = experiment.tangents(point.law, simulation, unknown.basis, with_initial)
            self._parts.append(
                Quadratic.of(
                    misfit, tangents, simulation.z, size + 1 + len(scalars), experiment.comm
                )
            )
        self._H = np.sum([part.H for part in self._parts], axis=0)
        self._g = np.sum([part.g for part in self._parts], axis=0)
        self._present = np.r_[np.zeros(size), 1, list(scalars.values())]
        self._free = np.r_[:size, size + 1 : self._present.size]

    @cached_property
    def equations(self) -> NormalEquations:
        """The equations for the coefficients themselves, not for their step."""
        count = float(sum(e.measurements for e in self._experiments))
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
