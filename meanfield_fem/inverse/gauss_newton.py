"""Gauss–Newton steps, each of which solves normal equations with a prior of its own choosing."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from ..core.equations import NormalEquations
from .estimate import Estimate

MOST = 25  # steps
STALLED = 0.1  # of a step: a descent ends if three in a row are cut below this, and change nothing


class Linearization[Point](Protocol):
    """A nonlinear cost, in units of χ², and its quadratic model about one point."""

    @property
    def equations(self) -> NormalEquations: ...

    def solve(self) -> Estimate: ...

    def model(self, estimate: Estimate, fraction: float) -> tuple[float, float]:
        """Return the modelled change of cost, that far towards `estimate`, and the step's size.

        The size is the squared change that the step makes to the data, in standard deviations.
        """

    def attempt(self, estimate: Estimate, fraction: float) -> tuple[float, float, Point]:
        """Return the true change of cost, the fraction really taken, and the point reached."""


@dataclass(frozen=True)
class Descent[Point]:
    """Where the steps ended, with the equations and the estimate there."""

    point: Point
    equations: NormalEquations
    estimate: Estimate
    converged: bool


def descend[Point](
    linearize: Callable[[Point], Linearization[Point]],
    point: Point,
    tolerance: float,
    most: int = MOST,
) -> Descent[Point]:
    """Step until a step's size is under `tolerance`. That last step is in the estimate alone.

    A step may raise the cost, since the prior changes between steps. It is halved until the cost
    does about as well as its model says.
    """
    futile = 0
    for _ in range(most):
        here = linearize(point)
        estimate = here.solve()
        if here.model(estimate, 1)[1] < tolerance:
            return Descent(point, here.equations, estimate, True)
        fraction = 1.0
        for _ in range(5):
            change, fraction, reached = here.attempt(estimate, fraction)
            modelled, size = here.model(estimate, fraction)
            if change <= modelled + 0.75 * size + tolerance / 2:
                break
            fraction /= 2.5
        else:
            break
        futile = futile + 1 if fraction < STALLED and size < tolerance else 0
        if futile == 3:
            break
        point = reached
    return Descent(point, here.equations, estimate, False)
