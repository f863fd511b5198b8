"""Mean-field problems on a line, each solved once and then sampled at several spacings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import parallel
from ..core import checks, kernels
from ..core.errors import InputError
from ..core.grid import GridDensity
from ..core.types import Array, Kernel

# Not on first use: importing PETSc is collective, and only some ranks solve.
from ..fem.boxes import box_mesh
from ..fem.solver import ForwardSolver
from ..io.cases.formulas import formula

MOST_CELLS = 6000  # in all grids together, since the solve keeps the snapshots of them all


def _heaps(*gaussians: tuple[float, float]) -> Callable[[Array], Array]:
    """Return the mean of the Gaussians (centre, standard deviation), as a function of x[3, n]."""
    centre, width = np.array(gaussians).T[..., None]
    peak = 1 / (np.sqrt(2 * np.pi) * width)
    return lambda x: np.mean(peak * np.exp(-(((x[0] - centre) / width) ** 2) / 2), axis=0)


@dataclass(frozen=True)
class LineCase:
    """∂ₜu = νΔu + ∇·[u (K∗u)] on [−`extent`, `extent`], for a kernel of the given smoothness s."""

    name: str
    kernel: Kernel
    nu: float
    initial: Callable[[Array], Array]
    smoothness: float
    published: float | None = None
    """Lang and Lu's rate in Δx, under the second-order rule."""
    extent: float = 10.0
    duration: float = 1.0

    def changed(self, **changes: Any) -> "LineCase":
        """Return the case with the fields that are not None. Functions may be formulas."""
        given = {key: value for key, value in changes.items() if value is not None}
        if not given:
            return self
        for key in given.keys() - {"kernel", "initial"}:
            given[key] = checks.number(key, given[key], positive=key != "nu")
        if isinstance(text := given.get("kernel"), str):
            given["kernel"] = kernels.NAMED[text]() if text in kernels.NAMED else formula(text, "r")
        if isinstance(given.get("initial"), str):
            profile = formula(given["initial"], "x")
            given["initial"] = lambda x: profile(x[0])
        if "kernel" in given:
            given = {"name": "own kernel", "smoothness": 2.0} | given
        return replace(self, published=None, **given)

    def sampled(self, cells: Sequence[int]) -> list[GridDensity]:
        """Return one solution on grids of these many cells, each with as many steps in time.

        It comes from cubic elements half as wide as the finest cells. Not collective.
        """
        if sum(cells) > MOST_CELLS:
            raise InputError(f"The grids have {sum(cells)} cells in all. Keep to {MOST_CELLS}.")
        fractions = [np.arange(count + 1) / count for count in cells]
        every = np.unique(np.concatenate(fractions))
        box = np.array([[-self.extent], [self.extent]])
        mesh = box_mesh(box, [max(2 * max(cells), 800)], parallel.SELF)
        solver = ForwardSolver(mesh, self.kernel, self.nu, degree=3, rtol=1e-8)
        density = solver.solve(self.initial, self.duration * every)
        grids = []
        for part in fractions:
            x = self.extent * (2 * part - 1)
            u = density.evaluate(x[:, None])[np.searchsorted(every, part)]
            if u[:, [0, -1]].max() > 1e-4 * u.max():
                raise InputError(
                    f"The density reaches the walls at ±{self.extent:g}, but the rates are those "
                    "of open space. Raise extent, or lower duration."
                )
            grids.append(GridDensity(u, axes=[x], times=self.duration * part, nu=self.nu))
        return grids


# A jump has s = 1/2. The repulsion's peak is narrower than the knots, and is treated as a jump.
CASES = {
    case.name: case
    for case in (
        LineCase("cubic", kernels.cubic(), 1.0, _heaps((-1, 0.5), (1, 0.5)), 3, 1.67),
        LineCase("opinion", kernels.opinion(), 0.1, _heaps((-2, 1), (-4, 0.5), (2, 1)), 0.5, 0.6),
        LineCase("repulsion", kernels.repulsion(), 0.01, _heaps((2, 0.5), (-3, 1)), 0.5, 0.27),
    )
}
