"""How the error falls with the number of trajectories, and grows with the gap between frames.

Errors are absolute, in L²(ρ), with ρ from runs that no estimator sees.
"""

from collections.abc import Sequence

import numpy as np

from .. import parallel
from ..core import checks
from ..core.errors import InputError
from ..core.trajectories import Trajectories
from ..core.types import Array, Progress, silent
from ..learning import learn
from .even_splines import least_squares
from .resuming import resumable
from .sde_cases import SDECase, chosen
from .study import Line, Study, shared

PUBLISHED_RUNS = 1024


@resumable
def trajectory_rate(
    case: str | SDECase = "opinion",
    sigma: float | None = None,
    runs: Sequence[int] = (32, 64, 128, 256, 512, 1024, 2048, 4096),
    replicates: int = 2,
    default_runs: int | Sequence[int] = (64, 256, 1024),
    smoothness: int | None = None,
    constant: float | None = None,
    seed: int = 0,
    comm: parallel.Comm | None = None,
    progress: Progress = silent,
) -> Study:
    """Return the error against the number M of runs. Collective.

    The "rule" is least squares for φ/r on `BSplines.for_runs`, whose error should fall like
    (log M/M)^(s/(2s+1)). The "default" is `learn(paths)`, which is not told σ, at those of
    `default_runs` that are within `runs`. In a replicate, each M takes the first runs of one
    simulation.
    """
    system = chosen(case, sigma=sigma, smoothness=smoothness, constant=constant)
    sizes, replicates = checks.counts("runs", runs, 2), checks.integer("replicates", replicates, 1)
    few = [checks.integer("default_runs", size, 1) for size in np.unique(default_runs)]
    few = [size for size in few if size <= sizes[-1]]
    r, weights = system.exploration(seed).rule()
    truth = system.kernel(r)

    def errors(replicate: int) -> Array:
        pool = system.paths(sizes[-1], seed, replicate)
        first = {size: Trajectories(pool.positions[:size], pool.times) for size in sizes + few}
        found = [_by_rule(system, first[size], r) for size in sizes]
        found += [learn(first[size], comm=parallel.SELF).kernel(r) for size in few]
        return np.sqrt((np.array(found) - truth) ** 2 @ weights)

    y = np.transpose(shared(errors, range(replicates), comm, progress))
    slope, error = system.published.get(system.sigma, (None, None))
    lines = [Line("rule", np.array(sizes), y[: len(sizes)], published=slope and -slope)]
    if few:
        lines.append(Line("default", np.array(few), y[len(sizes) :], len(few) > 2))
    if error:
        lines.append(Line("published", np.array([PUBLISHED_RUNS]), np.array([[error]]), False))
    findings = {"norm of the kernel": float(np.sqrt(weights @ truth**2))}
    for line in lines:
        for mean in line.mean[line.x == PUBLISHED_RUNS]:
            findings[f"{line.label} error at M = {PUBLISHED_RUNS}"] = float(mean)
    return Study(system.title, "trajectories M", "absolute error in L²(ρ)", lines, findings)


@resumable
def gap_bias(
    case: str | SDECase = "opinion",
    sigma: float | None = None,
    gaps: Sequence[int] = (4, 8, 16, 32, 64),
    runs: int = 1024,
    replicates: int = 2,
    seed: int = 0,
    comm: parallel.Comm | None = None,
    progress: Progress = silent,
) -> Study:
    """Return the rule's error, and its bias, when only one step in each of `gaps` is seen.

    The bias is the mean change from the estimate that sees every step. Its square is the product
    of the changes in two halves of the runs, in which their noise cancels. Theory bounds it by
    a multiple of √gap. Collective.
    """
    system, strides = chosen(case, sigma=sigma), checks.counts("gaps", gaps, 2)
    runs, replicates = checks.integer("runs", runs, 4), checks.integer("replicates", replicates, 1)
    if strides[-1] > (steps := system.times.size - 1) // 2:
        raise InputError(f"gaps are counted in steps, and may be at most half of the {steps}.")
    r, weights = system.exploration(seed).rule()

    def measures(replicate: int) -> Array:
        pool = system.paths(runs, seed, replicate)

        def estimates(part: slice) -> Array:
            seen = (Trajectories(pool.positions[part, ::k], pool.times[::k]) for k in [1, *strides])
            return np.array([_by_rule(system, paths, r) for paths in seen])

        first, second = estimates(slice(runs // 2)), estimates(slice(runs // 2, 2 * (runs // 2)))
        bias = ((first[1:] - first[0]) * (second[1:] - second[0])) @ weights
        error = (estimates(slice(None))[1:] - system.kernel(r)) ** 2 @ weights
        return np.sqrt([error, bias.clip(0)])

    error, bias = np.stack(shared(measures, range(replicates), comm, progress), axis=-1)
    x = system.step * np.array(strides)
    lines = [Line("error", x, error, False), Line("bias", x, bias, bool(bias.any(axis=1).all()))]
    return Study(f"{system.title}, M = {runs}", "gap between frames", "norm in L²(ρ)", lines)


def _by_rule(system: SDECase, paths: Trajectories, r: Array) -> Array:
    return least_squares(paths, system.smoothness, system.constant, 10 * system.step)(r)
