"""The coercivity constant c = min cᵀAc / cᵀBc of a hypothesis space, and how it is lost.

For N exchangeable particles, A = (N − 1)/N² B + (N − 1)(N − 2)/N² G, where G couples two pairs
that share a particle. G is compact, so on a rich space c is at most about (N − 1)/N², which it
attains if G is positive. In the mean-field limit only G is left.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .. import parallel
from ..bridge import to_density
from ..core import checks
from ..core.bases import BSplines
from ..core.errors import InputError
from ..core.trajectories import Trajectories
from ..core.types import Progress, silent
from ..learning import assemble
from .resuming import resumable
from .sde_cases import SDECase, chosen
from .study import Line, Study, shared


@resumable
def coercivity(
    case: str | SDECase = "opinion",
    against: str = "particles",
    sigma: float | None = None,
    particles: Sequence[int] = (8, 16, 32, 64, 128),
    sizes: Sequence[int] = (4, 6, 8, 12, 16, 24, 32, 48, 64),
    samples: int = 16384,
    replicates: int = 2,
    seed: int = 0,
    comm: parallel.Comm | None = None,
    progress: Progress = silent,
) -> Study:
    """Return the constant against the number of "particles", or the size of the "basis".

    The spaces are even linear splines over 95% of ρ. Against N, there are max(`sizes`) of them.
    Against the size, A is the mean-field loss's, for the pooled, slightly blurred density of runs
    of max(`particles`). Each N has about `samples` paths of single particles. Collective.
    """
    system = chosen(case, sigma=sigma)
    against = checks.choice("against", against, ("particles", "basis"))
    numbers, dimensions = checks.counts("particles", particles, 2), checks.counts("sizes", sizes, 2)
    samples = checks.integer("samples", samples, 1)
    tasks = range(checks.integer("replicates", replicates, 1))
    if against == "basis" and system.dim > 2:
        raise InputError('against="basis" needs a case in 1 or 2 dimensions. Use "particles".')
    reach = float(system.exploration(seed, 256).quantile(0.95))

    def simulated(count: int, replicate: int) -> Trajectories:
        runs, every = -(-samples // count), -(-system.times.size // 26)
        return replace(system, particles=count).paths(runs, seed, replicate, count, every=every)

    def constant(data: object, size: int) -> float:
        basis = BSplines(reach, size, 1)
        equations = assemble(data, basis, system.sigma**2 / 2, comm=parallel.SELF)
        values = equations.spectrum().values
        return float(max(values[-1], 1e-15 * values[0]))  # below that is round-off

    def finite(replicate: int) -> list[float]:
        return [constant(simulated(count, replicate), dimensions[-1]) for count in numbers]

    def limit(replicate: int) -> list[float]:
        paths = simulated(numbers[-1], replicate)
        # A histogram's own roughness would pass for information about fine scales.
        blur, points = reach / 50, (2048, 256)[system.dim - 1]
        x = paths.positions.reshape(-1, system.dim)
        axes = np.linspace(x.min(0) - 5 * blur, x.max(0) + 5 * blur, points, axis=1)
        density = to_density(paths, axes=list(axes), smoothing=blur)
        return [constant(density, size) for size in dimensions]

    if against == "basis":
        y = np.transpose(shared(limit, tasks, comm, progress))
        lines = [Line("mean-field limit", np.array(dimensions), y, False)]
        return Study(system.title, "size of the basis", "coercivity constant", lines)
    N, y = np.array(numbers), np.transpose(shared(finite, tasks, comm, progress))
    lines = [
        Line(f"{dimensions[-1]} splines", N, y, published=-1),
        Line("(N − 1)/N²", N, ((N - 1) / N**2)[:, None], False),
    ]
    return Study(system.title, "particles N", "coercivity constant", lines)
