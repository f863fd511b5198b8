"""The points that a fit through the solver has passed, from which it resumes.

Each simulation takes its steps in time from the one before. So a resumed fit simulates every saved
point again, which needs no tangents, and then goes on as if it had never stopped.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.bases import BSplines
from ..core.exploration import Exploration
from ..inverse import Curve
from ..inverse.gauss_newton import Descent, descend
from ..journal import Inputs, Journal, keeping
from ..losses.simulating.problem import Linearized, Point, Simulated
from .request import Request

PRIOR = 2  # marks the prior on the initial state, whose coordinates z are


class Trail:
    """The points of each descent, by its name. Calls are collective."""

    def __init__(self, journal: Journal | None, rho: Exploration) -> None:
        self._journal, self._rho = journal, rho
        self._points: dict[str, list[Any]] = (journal and journal.state()) or {}

    def descend(
        self,
        name: str,
        experiments: Sequence[Simulated],
        linearize: Callable[[Point], Linearized],
        point: Point,
        tolerance: float,
        most: int,
    ) -> Descent[Point]:
        """Descend from `point`, or from as far as the descent of this name had come."""
        if (journal := self._journal) is None:
            return descend(linearize, point, tolerance, most)
        passed = self._points.setdefault(name, [])
        for record in passed:
            point = self._revisit(record, experiments, point)

        def noting(reached: Point) -> Linearized:
            if reached is not point:
                passed.append(_record(reached))
            journal.offer(lambda: (self._points, ()))
            return linearize(reached)

        return descend(noting, point, tolerance, most - len(passed))

    def _revisit(self, record: Any, experiments: Sequence[Simulated], before: Point) -> Point:
        curves = tuple(
            (
                share,
                Curve(
                    "kernel", BSplines.on(breaks, degree), c, c[:, None][:, :0], self._rho, "", 0
                ),
            )
            for share, breaks, degree, c in record["curves"]
        )
        law = replace(before.law, curves=curves, scalars=record["scalars"])
        # Off the line, a record without this mark has the z of another prior. Its law holds.
        valid = record.get("prior") == PRIOR or experiments[0].observations.dim == 1
        heights = [
            z if valid and len(z) == len(simulation.z) else simulation.z
            for z, simulation in zip(record["z"], before.simulations, strict=True)
        ]
        each = zip(experiments, heights, before.simulations, strict=True)
        return Point(law, [experiment.simulate(law, z, like) for experiment, z, like in each])


@contextmanager
def trail_of(
    request: Request, data: Callable[[], Any], method: str, rho: Exploration
) -> Iterator[Trail]:
    """Yield the trail in the request's checkpoint, where `data()` tells the data. Collective."""

    def inputs() -> Inputs:
        options = "basis", "regularizer", "kernel", "growth", "potential"
        return {
            "data": data(),
            "nu": request.viscosities,
            "method": method,
            **{name: getattr(request, name) for name in options},
        }

    with keeping(request.checkpoint, inputs, request.comm) as journal:
        yield Trail(journal if request.checkpoint else None, rho)


def _record(point: Point) -> dict[str, Any]:
    curves = []
    for share, curve in point.law.curves:
        splines, change = curve.basis.as_splines()
        breaks = splines.knots[splines.degree : splines.knots.size - splines.degree]
        curves.append([share, breaks, splines.degree, np.asarray(change @ curve.coefficients)])
    z = [simulation.z for simulation in point.simulations]
    return {"curves": curves, "scalars": point.law.scalars, "z": z, "prior": PRIOR}
