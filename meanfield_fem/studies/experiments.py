"""Which experiment to do next: the one expected to leave the least doubt about φ.

The fit has the covariance Σ = SSᵀ. An experiment with the information F leaves
S (I + SᵀFS)⁻¹ Sᵀ, whose trace against B is the expected square of the error in L²(ρ).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import parallel
from ..core import checks
from ..core.equations import NormalEquations, Unknown
from ..core.errors import InputError
from ..core.types import Array, Progress, silent
from ..fit import Fit
from ..fit.operators import Mapped
from ..fit.particles import Particles
from ..inverse import Curve
from ..learning import assemble
from .study import Line, Study

type States = Mapping[str, Any] | Sequence[Any]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Ranking(Study):
    """`order` has the candidates' keys or indices, best first."""

    order: list[Any]

    @property
    def best(self) -> Any:
        return self.order[0]


def rank_experiments(
    fit: Fit,
    candidates: States,
    times: ArrayLike,
    *,
    data: Any = None,
    comm: parallel.Comm | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Ranking:
    """Rank initial states by the share of the fit's uncertainty that each would leave. Collective.

    Each is run through the learned model by `fit.predict`, which takes the `options`. Stochastic
    trajectories state their own noise. Other experiments are taken to be as accurate as the fit's
    `data`; without those, the weakest candidate is taken to be worth as much as they were.
    Their shares only order the candidates: a noisy density often adds more than its share says.
    """
    states, comm = named_states(fit, "candidates", candidates), parallel.world(comm)
    times, curve = checks.increasing("times", times, 3), fit.estimate.kernel
    fit = replace(fit, nu=options.pop("nu", fit.nu))
    keys = ("order", "normalization", "coupling")
    motion = {k: fit.setting.options[k] for k in keys} if isinstance(fit.setting, Particles) else {}

    def equations(experiment: Any) -> NormalEquations:
        return assemble(experiment, curve.basis, fit.nu, comm=comm, **motion)

    planned = []
    for state in states.values():
        planned.append(equations(fit.predict(state, times, comm=comm, **options)))
        progress("ranking", len(planned) / len(states))
    done = None if data is None or planned[0].calibrated else equations(data)
    left = parallel.on_root(comm, lambda: _shares_left(curve, planned, done))
    names, order = list(states), np.argsort(left, kind="stable")
    return Ranking(
        "What each experiment would add",
        "candidate",
        "share of the uncertainty left",
        [Line("with the candidate", np.arange(0.0, len(names)), left[:, None], power_law=False)],
        {f"candidate {names[k]}": float(left[k]) for k in order},
        ("linear", "linear"),
        order=[names[k] for k in order],
    )


def named_states(fit: Fit, name: str, states: States) -> dict[Any, Any]:
    """Return initial states by key or index, having checked that `fit` can be run from them."""
    if not isinstance(fit, Fit):
        raise InputError(f"fit is a {type(fit).__name__}. Pass what mf.learn returns.")
    if isinstance(fit.setting, Mapped) or len(fit.estimate.curves) > 1:
        raise InputError("This study needs a fit of one kernel to densities or to particles.")
    if not isinstance(states, Mapping | list | tuple) or not states:
        raise InputError(f"{name} must be a list or a dict of initial states, with at least one.")
    return dict(states if isinstance(states, Mapping) else enumerate(states))


def _shares_left(
    curve: Curve, planned: list[NormalEquations], done: NormalEquations | None
) -> Array:
    S, block = curve.spread, slice(curve.basis.size)
    doubt = S.T @ Unknown(curve.basis, curve.exploration).gram @ S

    def information(equations: NormalEquations) -> tuple[Array, Array]:
        A, covariance = equations.A[block, block], equations.covariance[block, block]
        stated = np.trace(A) / max(np.trace(covariance), 1e-300)
        gains, directions = np.linalg.eigh(S.T @ A @ S)
        return gains.clip(0) * (stated if equations.calibrated else equations.weight), directions

    added, noise = list(map(information, planned)), 1.0
    if not planned[0].calibrated:
        # Σ⁻¹ = prior⁻¹ + A/σ², so where the data outweigh the prior, SᵀAS is σ².
        tops = [gains[-1] for gains, _ in ([information(done)] if done else added)]
        noise = min((top for top in tops if top > 0), default=1.0)
    left = [np.diag(v.T @ doubt @ v) @ (1 / (1 + gains / noise)) for gains, v in added]
    return np.sqrt(np.array(left) / np.trace(doubt))
