"""The descents of a fit through a solver: with the initial states held, free, and with jumps."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ..core.bases import Basis
from ..core.equations import NormalEquations, Unknown
from ..core.exploration import Exploration
from ..inverse import Estimate
from ..inverse.gauss_newton import MOST, Descent
from ..inverse.rough import sharpen
from ..losses.knots import graded_splines
from ..losses.simulating.problem import Linearized, Point, Simulated
from .request import Request
from .trail import Trail

SIZE = (48, 32, 24)  # splines, by dimension: each costs a tangent
# While the initial states are held, the noise counts this many times. Ripples in φ would be fitted
# to their errors, and a descent that starts from ripples seldom leaves them.
WARY = 10


def splines(experiments: Sequence[Simulated], rho: Exploration, resolution: float) -> Basis:
    """Return the default basis of a fit through a solver."""
    return graded_splines(rho, resolution, SIZE[experiments[0].observations.dim - 1])


class Stages:
    """Descents of at `most` so many steps, on the trail under names with a `label`. Collective."""

    def __init__(
        self,
        request: Request,
        experiments: Sequence[Simulated],
        rho: Exploration,
        resolution: float,
        trail: Trail,
        label: object = None,
        most: int = MOST,
        wary: bool = True,
    ) -> None:
        self._request, self._experiments, self._trail = request, experiments, trail
        self._label, self._most, self._wary = label, most, wary
        # One unknown for all the steps, so that its priors are made only once.
        basis = request.choose_basis(splines(experiments, rho, resolution), rho)
        self._unknown = Unknown(basis, rho, resolution=resolution)

    def held(self, point: Point) -> Point:
        """Come roughly near, at a fraction of the cost, with the initial states as they are."""
        return self._descend("held", self._unknown, False, point, 60).point

    def free(self, point: Point, slack: float = 0.0) -> Descent[Point]:
        """Descend until a step changes χ² by under 3 + `slack`, and again with any jumps."""
        request, tolerance = self._request, 3 + slack
        descent = self._descend("free", self._unknown, True, point, tolerance)

        def assemble(basis: Basis) -> NormalEquations:
            return self._about(replace(self._unknown, basis=basis), True, descent.point).equations

        if request.automatic and descent.converged:
            sharp, _ = sharpen(assemble, descent.equations, descent.estimate, request.solve)
            if sharp is not descent.equations:
                unknown = replace(self._unknown, basis=sharp.basis)
                descent = self._descend("sharp", unknown, True, descent.point, tolerance)
        request.progress("fitting", 1.0)
        return descent

    def _descend(
        self, stage: str, unknown: Unknown, with_initial: bool, point: Point, tolerance: float
    ) -> Descent[Point]:
        name, linearize = f"{stage} {self._label}", partial(self._about, unknown, with_initial)
        return self._trail.descend(name, self._experiments, linearize, point, tolerance, self._most)

    def _about(self, unknown: Unknown, with_initial: bool, point: Point) -> Linearized:
        self._request.progress("fitting", 0.0)
        solve = self._solve_warily if self._wary and not with_initial else self._request.solve
        return Linearized(self._experiments, solve, unknown, with_initial, point)

    def _solve_warily(self, equations: NormalEquations) -> Estimate:
        return self._request.solve(replace(equations, covariance=WARY**2 * equations.covariance))
