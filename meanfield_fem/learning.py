"""From data to a fit: pick the loss, the basis and the prior."""

from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import Any

from . import inverse, parallel
from .core import checks
from .core.bases import Basis
from .core.equations import NormalEquations
from .core.errors import InputError
from .core.exploration import Exploration
from .core.types import Progress, silent
from .fit import Fit
from .losses import pairs, probabilistic, strong, weak
from .losses.knots import graded_splines
from .losses.snapshots import Series

LOSSES = {"probabilistic": probabilistic.assemble, "weak": weak.assemble, "strong": strong.assemble}
METHODS = tuple(LOSSES)


def learn(
    data: Any,
    nu: float | None = None,
    method: str | None = None,
    *,
    basis: Basis | None = None,
    regularizer: inverse.Regularizer | None = None,
    comm: parallel.Comm | None = None,
    progress: Progress = silent,
) -> Fit:
    """Learn φ from one experiment, or from a list of them. Collective.

    Without `nu`, each experiment's own is used, and it is estimated if none states one. The basis
    and the regularizer are chosen from the data unless they are given.
    """
    method = checks.choice("method", method or "probabilistic", METHODS)
    with parallel.one_blas_thread():
        experiments = _experiments(data, comm)
        viscosities = _viscosities(experiments, nu)
        comm = experiments[0].comm
        if basis is None:
            rho = _exploration(experiments)
            resolution = min(series.sampling.resolution for series in experiments)
            basis = parallel.on_root(comm, lambda: graded_splines(rho, resolution))
        equations = _assemble(experiments, basis, viscosities, method, progress)
        # Only arrays travel between ranks: a user's own basis functions could not.
        record = parallel.on_root(comm, lambda: inverse.solve(equations, regularizer).to_record())
    estimate = inverse.Estimate.from_record(record)
    shared = viscosities[0] if len(set(viscosities)) == 1 else None
    return Fit(estimate, method, max(estimate.scalars["nu"], 0) if estimate.scalars else shared)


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
    with parallel.one_blas_thread():
        experiments = _experiments(data, comm)
        return _assemble(experiments, basis, _viscosities(experiments, nu), method, progress)


def exploration(data: Any, *, comm: parallel.Comm | None = None) -> Exploration:
    """Return ρ, the time-averaged law of the distance between two individuals. Collective."""
    with parallel.one_blas_thread():
        return _exploration(_experiments(data, comm))


def _experiments(data: Any, comm: parallel.Comm | None) -> list[Series]:
    listed = data if isinstance(data, list | tuple) else [data]
    if not listed:
        raise InputError("The list of experiments is empty. Give at least one.")
    return [Series(density, comm) for density in listed]


def _viscosities(experiments: Sequence[Series], nu: float | None) -> list[float | None]:
    if nu is not None:
        return [checks.number("nu", nu)] * len(experiments)
    stated = [series.nu for series in experiments]
    if None in stated and set(stated) != {None}:
        raise InputError(
            f"Experiment {stated.index(None) + 1} states no viscosity, but others do. Give nu."
        )
    return stated


def _exploration(experiments: Sequence[Series]) -> Exploration:
    rho, duration = pairs.exploration(experiments[0]), experiments[0].duration
    for series in experiments[1:]:
        duration += series.duration
        rho = rho.mixed(pairs.exploration(series), series.duration / duration)
    return rho


def _assemble(
    experiments: Sequence[Series],
    basis: Basis,
    viscosities: Sequence[float | None],
    method: str,
    progress: Progress,
) -> NormalEquations:
    if not isinstance(basis, Basis):
        raise InputError(
            f"basis is a {type(basis).__name__}. Use mf.BSplines(reach, size), or "
            "mf.Functions([...], reach) for functions of your own."
        )
    loss = LOSSES[checks.choice("method", method, tuple(LOSSES))]
    each = zip(experiments, viscosities, strict=True)
    return reduce(add, (loss(series, basis, nu, progress) for series, nu in each))
