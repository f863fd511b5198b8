"""The rate in the mesh size, and the balance of errors behind it (Lang and Lu, arXiv 2010.15694).

On n splines, a kernel of smoothness s is missed by n⁻ˢ, and a quadrature of order α adds n Δx^α.
So with n = C Δx^(−α/(s+1)), the error should fall like Δx^(αs/(s+1)).
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from .. import inverse, parallel
from ..core import checks
from ..core.bases import BSplines
from ..core.equations import NormalEquations, Unknown
from ..core.errors import InputError
from ..core.exploration import Exploration
from ..core.grid import GridDensity
from ..core.quadrature import spread
from ..core.samples import Samples
from ..core.types import Array, Kernel, Progress, silent
from ..learning import assemble, exploration, learn
from .line_cases import CASES, LineCase
from .resuming import resumable
from .rules import drawn, summed
from .study import Line, Study, shared

ORDERS = {"riemann": 1.0, "trapezoid": 2.0, "high-order": 6.0, "monte-carlo": 0.5}
CLOUDS = 41  # snapshots that Monte Carlo draws from
ERROR = "relative error in L²(ρ)"


@resumable
def mesh_rate(
    *,
    case: str | Sequence[str] | None = None,
    rule: str | Sequence[str] = "trapezoid",
    cells: Sequence[int] = (100, 141, 200, 283, 400, 566, 800),
    samples: Sequence[int] = (250, 1000, 4000, 16000),
    replicates: int = 4,
    constant: float | None = None,
    kernel: Kernel | str | None = None,
    nu: float | None = None,
    initial: Callable[[Array], Array] | str | None = None,
    smoothness: float | None = None,
    extent: float | None = None,
    duration: float | None = None,
    seed: int = 0,
    comm: parallel.Comm | None = None,
    progress: Progress = silent,
) -> Study:
    """Measure the error of φ against Δx, with a line for each `case` and `rule`. Collective.

    Each grid has as many steps in time as `cells`. Monte Carlo takes `replicates` sets of `samples`
    draws a snapshot, and its Δx is the interval's length over their number. The splines have
    n = C (Δx/Δx₀)^(−α/(s+1)) intervals, where Δx₀ is the coarsest spacing, but none under 2Δx.
    C is `constant`, by default that which sets the knots four cells apart on the coarsest grid.

    `kernel` (a name, or φ of r), `nu`, `initial` (u of x), `smoothness`, `extent` and `duration`
    replace those of the case. Without any, the default is all three cases; with one, the cubic.
    """
    own: dict[str, Any] = {"kernel": kernel, "nu": nu, "initial": initial}
    own |= {"smoothness": smoothness, "extent": extent, "duration": duration}
    if case is None:
        case = "cubic" if any(value is not None for value in own.values()) else list(CASES)
    cases = [CASES[name].changed(**own) for name in _names("case", case, list(CASES))]
    rules = _names("rule", rule, list(ORDERS))
    cells, samples = checks.counts("cells", cells, 20), checks.counts("samples", samples, 20)
    replicates, seed = checks.integer("replicates", replicates, 1), checks.integer("seed", seed, 0)
    if constant is not None:
        constant = checks.number("constant", constant, positive=True)
    solved = shared(partial(_solved, cells=cells), cases, comm)
    constants = [
        constant or rho.support[1] / (4 * 2 * problem.extent / cells[0])
        for problem, (_, rho) in zip(cases, solved, strict=True)
    ]
    counts = {name: samples if name == "monte-carlo" else cells for name in rules}

    def error(task: tuple[int, str, int, int]) -> float:
        k, name, level, replicate = task
        problem, (grids, rho), count = cases[k], solved[k], counts[name][level]
        n = constants[k] * (count / counts[name][0]) ** (ORDERS[name] / (problem.smoothness + 1))
        basis = _splines(problem, rho, min(n, rho.support[1] * count / (4 * problem.extent)))
        if name == "monte-carlo":
            clouds = _clouds(grids[-1], count, np.random.default_rng([seed, count, replicate]))
            fit = learn(clouds, problem.nu, "probabilistic", basis=basis, comm=parallel.SELF)
            return rho.error(fit.kernel, problem.kernel)
        equations = _equations(grids[level], basis, name, problem.nu)
        with parallel.one_blas_thread():
            return rho.error(inverse.solve(equations).kernel, problem.kernel)

    pairs = list(product(range(len(cases)), rules))
    shapes = {
        name: (len(counts[name]), replicates if name == "monte-carlo" else 1) for name in rules
    }
    tasks = [(k, name, i, j) for k, name in pairs for i, j in np.ndindex(shapes[name])]
    errors = iter(shared(error, tasks, comm, progress))
    lines = [
        Line(
            f"{cases[k].name}, {name}",
            2 * cases[k].extent / np.array(counts[name]),
            np.fromiter(errors, float, np.prod(shapes[name])).reshape(shapes[name]),
            published=cases[k].published if name == "trapezoid" else None,
        )
        for k, name in pairs
    ]
    findings = {f"C, {problem.name}": C for problem, C in zip(cases, constants, strict=True)}
    for (k, name), line in zip(pairs, lines, strict=True):
        s = cases[k].smoothness
        findings[f"αs/(s+1), {line.label}"] = ORDERS[name] * s / (s + 1)
    return Study("Rate in the mesh size", "Δx", ERROR, lines, findings)


@resumable
def basis_tradeoff(
    *,
    case: str = "opinion",
    rule: str = "trapezoid",
    cells: int = 300,
    sizes: Sequence[int] = (4, 6, 8, 12, 16, 24, 32, 48, 64, 96),
    kernel: Kernel | str | None = None,
    nu: float | None = None,
    initial: Callable[[Array], Array] | str | None = None,
    smoothness: float | None = None,
    extent: float | None = None,
    duration: float | None = None,
    comm: parallel.Comm | None = None,
    progress: Progress = silent,
) -> Study:
    """Split the error of least squares on one grid, for splines on `sizes` intervals. Collective.

    "approximation" is the distance from φ to the splines. "quadrature" is that from the estimate
    to the one that a grid four times finer gives under the high-order rule. "with the prior" is
    the estimator of `mesh_rate`, where the other arguments are described.
    """
    problem = CASES[checks.choice("case", case, CASES)].changed(
        kernel=kernel,
        nu=nu,
        initial=initial,
        smoothness=smoothness,
        extent=extent,
        duration=duration,
    )
    checks.choice("rule", rule, [name for name in ORDERS if name != "monte-carlo"])
    cells, sizes = checks.integer("cells", cells, 20), checks.counts("sizes", sizes, 1)
    (grid, fine), rho = shared(partial(_solved, cells=[cells, 4 * cells]), [problem], comm)[0]

    def errors(n: int) -> Array:
        basis = _splines(problem, rho, n)
        r, weights = rho.rule(basis.breaks)
        truth, root = problem.kernel(r), np.sqrt(weights)
        equations = _equations(grid, basis, rule, problem.nu)
        reference = _equations(fine, basis, "high-order", problem.nu)
        with parallel.one_blas_thread():
            nearest = basis(r) @ np.linalg.lstsq(root[:, None] * basis(r), root * truth)[0]
            plain, exact = (
                inverse.solve(e, inverse.Tikhonov(strength=0.0)).kernel(r)
                for e in (equations, reference)
            )
            regularised = inverse.solve(equations).kernel(r)
        gaps = np.array([nearest - truth, plain - exact, plain - truth, regularised - truth])
        return np.sqrt(gaps**2 @ weights / (truth**2 @ weights))

    table = np.array(shared(errors, sizes, comm, progress))
    labels = "approximation", "quadrature", "least squares", "with the prior"
    lines = [
        Line(label, np.array(sizes, dtype=float), table[:, [k]], power_law=False)
        for k, label in enumerate(labels)
    ]
    findings = {"best n": float(sizes[table[:, 2].argmin()]), "its error": float(table[:, 2].min())}
    title = f"Size of the basis: {problem.name}, {rule}, Δx = {2 * problem.extent / cells:.3g}"
    return Study(title, "intervals n", ERROR, lines, findings)


def _names(what: str, names: Any, valid: Sequence[str]) -> list[str]:
    listed = names if isinstance(names, list | tuple) and names else [names]
    return list(dict.fromkeys(checks.choice(what, name, valid) for name in listed))


def _solved(problem: LineCase, cells: Sequence[int]) -> tuple[list[GridDensity], Exploration]:
    """Return the data on every grid, and the one ρ that all errors are measured in."""
    grids = problem.sampled(cells)
    rho = exploration(grids[-1], comm=parallel.SELF)
    if not checks.kernel_values(problem.kernel, rho.rule()[0]).any():
        raise InputError("The kernel is 0, so it has no relative error. Give another.")
    return grids, rho


def _splines(problem: LineCase, rho: Exploration, intervals: float) -> BSplines:
    """Return even splines of the least degree that can use the smoothness, from 1 to 5."""
    degree = int(np.clip(np.ceil(problem.smoothness) - 1, 1, 5))
    return BSplines(rho.support[1], max(round(intervals), 1) + degree, degree)


def _equations(grid: GridDensity, basis: BSplines, rule: str, nu: float) -> NormalEquations:
    if rule == "high-order":
        return assemble(grid, basis, nu, comm=parallel.SELF)
    dx, dt = np.diff(grid.axes[0])[0], np.diff(grid.times)[0]
    with parallel.one_blas_thread():
        A, b = summed(np.asarray(grid.u), dx, dt, nu, basis, int(ORDERS[rule]))
    unknown = Unknown(basis, exploration(grid, comm=parallel.SELF))
    # These errors do not fade in the directions that A hardly sees: take them as white in L²(ρ).
    return NormalEquations(A, b, (unknown,), unknown.gram)


def _clouds(grid: GridDensity, count: int, rng: np.random.Generator) -> Samples:
    kept = spread(grid.times.size, CLOUDS)
    points = drawn(np.asarray(grid.u)[kept], grid.axes[0], count, rng)
    return Samples(points, grid.times[kept], independent=True)
