"""From data to a fit: pick the loss, the basis and the prior."""

from typing import Any

from .. import parallel
from ..core import checks
from ..core.bases import Basis
from ..core.equations import NormalEquations
from ..core.errors import InputError
from ..core.exploration import Exploration
from ..core.types import Progress, silent
from ..fit import Fit
from . import direct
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
    explains the data better. The `options` are the fields of `Request`.
    """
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
) -> NormalEquations:
    """Return a direct loss of one experiment, or of a list, in `basis`. Collective.

    If neither `nu` nor the data give the viscosity, it is the last unknown.
    """
    request = Request.of(listed(data), nu, comm, progress, {"basis": basis})
    with parallel.one_blas_thread():
        return direct.Direct(request, method).assemble(basis)


def exploration(data: Any, *, comm: parallel.Comm | None = None) -> Exploration:
    """Return ρ, the time-averaged law of the distance between two individuals. Collective."""
    with parallel.one_blas_thread():
        return direct.exploration([direct.Series(density, comm) for density in listed(data)])
