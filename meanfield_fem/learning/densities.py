"""Which method learns from densities."""

from ..core import checks
from ..core.equations import NormalEquations
from ..core.errors import InputError
from ..core.exploration import Exploration
from ..fit import Fit
from ..losses.snapshots import Series
from . import direct
from .request import Call

METHODS = (*direct.LOSSES, "likelihood", "wasserstein")


def learn(call: Call, method: str | None) -> Fit:
    request = call.request()
    if method is not None and checks.choice("method", method, METHODS) in direct.LOSSES:
        if not request.direct_applies:
            raise InputError(
                f'method="{method}" takes no growth, potential or masked data. Leave it out.'
            )
        return direct.fit(request, method)
    from . import simulating

    return simulating.fit(request, method) if method else simulating.best_fit(request)


def assemble(call: Call, method: str) -> NormalEquations:
    return direct.Direct(call.request(), method).assemble(call.options["basis"])


def exploration(call: Call) -> Exploration:
    return direct.exploration([Series(density, call.comm) for density in call.experiments])
