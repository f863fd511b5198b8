"""From data to a fit: pick the loss, the basis and the prior."""

from typing import Any

from .. import parallel
from ..core import checks
from ..core.bases import Basis
from ..core.equations import NormalEquations
from ..core.errors import InputError
from ..core.exploration import Exploration
from ..core.samples import Samples
from ..core.trajectories import Trajectories
from ..core.types import Progress, silent
from ..fit import Fit
from ..losses.operators.data import OperatorData
from . import direct, operators
from .request import Request, listed

SIMULATING = ("likelihood", "wasserstein")
METHODS = (*direct.LOSSES, *SIMULATING)


def learn(
    data: Any,
    nu: float | None = None,
    method: str | None = None,
    *,
    comm: parallel.Comm | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Fit:
    """Learn φ from one experiment, or from a list of them. Collective.

    Without `nu`, each experiment's own is used, and it is estimated if none states one. Without a
    `method`, the probabilistic fit is simulated again, and refined through the likelihood if that
    explains the data better. The `options` are the fields of `Request`, and for trajectories
    those of `Mechanics`.
    """
    if isinstance(listed(data)[0], OperatorData):
        if method is not None:
            checks.choice("method", method, ("least squares",))
        with parallel.one_blas_thread():
            return operators.Problem(listed(data), nu, comm, progress, options).fit()
    if isinstance(listed(data)[0], Samples):
        from . import samples

        with parallel.one_blas_thread():
            return samples.fit(Request.of(listed(data), nu, comm, progress, options), method)
    if isinstance(listed(data)[0], Trajectories):
        from . import particles

        if method is not None:
            checks.choice("method", method, particles.METHODS)
        with parallel.one_blas_thread():
            return particles.fit(*particles.requested(data, nu, comm, progress, options))
    request = Request.of(listed(data), nu, comm, progress, options)
    if method is not None:
        checks.choice("method", method, METHODS)
    with parallel.one_blas_thread():
        if method in direct.LOSSES:
            if not request.direct_applies:
                raise InputError(
                    f'method="{method}" takes no growth, potential or masked data. Leave it out.'
                )
            return direct.fit(request, method)
        from . import simulating

        return simulating.fit(request, method) if method else simulating.best_fit(request)


def assemble(
    data: Any,
    basis: Basis,
    nu: float | None = None,
    method: str = "probabilistic",
    *,
    comm: parallel.Comm | None = None,
    progress: Progress = silent,
    **options: Any,
) -> NormalEquations:
    """Return a direct loss of one experiment, or of a list, in `basis`. Collective.

    For densities, a viscosity that neither `nu` nor the data give is the last unknown.
    """
    options["basis"] = basis
    with parallel.one_blas_thread():
        if isinstance(listed(data)[0], OperatorData):
            return operators.Problem(listed(data), nu, comm, progress, options).assemble(basis)
        if isinstance(listed(data)[0], Trajectories):
            from . import particles

            request, mechanics = particles.requested(data, nu, comm, progress, options)
            problem = particles.motion(request, mechanics)
            return problem.assemble(basis, bool(mechanics.alignment)).equations
        if isinstance(listed(data)[0], Samples):
            from . import samples

            return samples.assemble(Request.of(listed(data), nu, comm, progress, options), method)
        return direct.Direct(
            Request.of(listed(data), nu, comm, progress, options), method
        ).assemble(basis)


def exploration(data: Any, *, comm: parallel.Comm | None = None) -> Exploration:
    """Return ρ, the time-averaged law of the distance between two individuals. Collective."""
    with parallel.one_blas_thread():
        if isinstance(listed(data)[0], OperatorData):
            return operators.Problem(listed(data), None, comm, silent, {}).exploration()
        if isinstance(listed(data)[0], Trajectories):
            from . import particles

            problem = particles.motion(*particles.requested(data, None, comm, silent, {}))
            return particles.within_reach(problem).equations.exploration
        if isinstance(listed(data)[0], Samples):
            from . import samples

            return samples.exploration(Request.of(listed(data), 0.0, comm, silent, {}))
        return direct.exploration([direct.Series(density, comm) for density in listed(data)])
