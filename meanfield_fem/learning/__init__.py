"""From data to a fit: pick the loss, the basis and the prior."""

from importlib import import_module
from types import ModuleType
from typing import Any

from .. import parallel
from ..core.bases import Basis
from ..core.equations import NormalEquations
from ..core.errors import InputError
from ..core.exploration import Exploration
from ..core.types import Progress, silent
from ..fit import Fit
from .request import Call

# The module with `learn`, `assemble` and `exploration` for each kind of data but densities. They
# are told by name and imported on first use, so that no kind pays for another's libraries.
KINDS = {"Trajectories": "particles", "Samples": "samples", "OperatorData": "operators"}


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
    `method`, a density's probabilistic fit is simulated again, and refined through the likelihood
    if that explains the data better. The `options` are the fields of `Request`, and for
    trajectories those of `Mechanics`.
    """
    kind, experiments = _sorted_out(data)
    with parallel.one_blas_thread():
        return kind.learn(Call(experiments, nu, comm, progress, options), method)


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
    kind, experiments = _sorted_out(data)
    with parallel.one_blas_thread():
        return kind.assemble(
            Call(experiments, nu, comm, progress, options | {"basis": basis}), method
        )


def exploration(data: Any, *, comm: parallel.Comm | None = None) -> Exploration:
    """Return ρ, the time-averaged law of the distance between two individuals. Collective."""
    kind, experiments = _sorted_out(data)
    with parallel.one_blas_thread():
        return kind.exploration(Call(experiments, None, comm, silent, {}))


def _sorted_out(data: Any) -> tuple[ModuleType, list[Any]]:
    """Return the module for this kind of data, and the experiments as a list."""
    experiments = list(data) if isinstance(data, list | tuple) else [data]
    if not experiments:
        raise InputError("The list of experiments is empty. Give at least one.")
    names = sorted({type(experiment).__name__ for experiment in experiments})
    if len(kinds := {KINDS.get(name, "densities") for name in names}) > 1:
        raise InputError(f"{' and '.join(names)} cannot be fitted together. Learn from each.")
    return import_module(f".{kinds.pop()}", __name__), experiments
