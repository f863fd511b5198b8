"""Simulate finitely many particles.

    first order    dXᵢ = (1/N) Σⱼ K(Xⱼ − Xᵢ) dt + drift(Xᵢ) dt + √(2ν) dBᵢ
    second order   dVᵢ = (1/N) Σⱼ [wᵢⱼ K(Xⱼ − Xᵢ) + a(|Xⱼ − Xᵢ|)(Vⱼ − Vᵢ)] dt + the same two terms

with wᵢⱼ = mⱼ for gravitational coupling, and 1/mᵢ for inertial.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core import checks
from ..core.errors import InputError, SolverError
from ..core.trajectories import Trajectories
from ..core.types import Array, Kernel, Progress, silent
from ..parallel import Comm, share, together, total, world
from . import schemes
from .dynamics import Dynamics, nearest_image_reach
from .frames import InMemory, Keeper
from .marching import MOST_STEPS, Brownian, march
from .pacing import Control
from .tabulation import tabulate

type Kernels = Kernel | Mapping[tuple[Any, Any], Kernel] | None


FEW = 200  # particles, up to which visiting all pairs beats a neighbour list
_BATCH = 2**15  # coordinates of the runs that advance together


def simulate(
    phi: Kernels,
    start: ArrayLike,
    times: ArrayLike,
    nu: float = 0.0,
    seed: int = 0,
    *,
    order: int = 1,
    velocities: ArrayLike | None = None,
    masses: ArrayLike | None = None,
    coupling: str = "gravitational",
    alignment: Kernels = None,
    species: ArrayLike | None = None,
    box: ArrayLike | None = None,
    normalization: str = "mean",
    reach: float | None = None,
    drift: Callable[[Array], Array] | None = None,
    step: float | None = None,
    rtol: float | None = None,
    into: Keeper | None = None,
    comm: Comm | None = None,
    progress: Progress = silent,
) -> Trajectories:
    """Return the paths at `times` from start[run, particle, dim] at the first of them. Collective.

    With `species`, `phi` and `alignment` may be dicts: (a, b) is the action of b on a, and that of
    a on b too unless (b, a) is given. Kernels are cut at `reach`, which in a periodic `box` is by
    default half its smallest width. Steps are chosen to meet `rtol`, unless `step` fixes them. A
    blow-up raises SolverError, whose `partial` has the frames that all runs reached.

    Every rank holds the result, unless `into` is a `TrajectoryFile`, where the frames then stay.
    """
    comm = world(comm)
    with together(comm):
        nu, seed = checks.number("nu", nu), checks.integer("seed", seed, 0)
        times = checks.increasing("times", times)
        y = _first_state(start, velocities, order, alignment)
        if into is not None and not callable(into):
            raise InputError(f"into is {into!r}. Pass into=mf.TrajectoryFile(path).")
        first = Trajectories(y[:, :1], times[:1], masses=masses, species=species, box=box, nu=nu)
        dynamics = _dynamics(first, phi, alignment, order, coupling, normalization, reach, drift)
        scheme, control = _method(first, dynamics, order, nu, step, rtol, times[-1] - times[0])
    mine, size = share(len(y), comm), max(1, _BATCH // y[0].size)
    store = (into or InMemory)((len(y), times.size, *y.shape[1:]), size, comm)
    reached, frames = np.zeros(len(y)), np.zeros(len(y), int)
    with together(comm):
        for done in range(0, len(mine), size):
            runs = mine[done : done + size]
            part = slice(runs.start, runs.stop)
            brownian = Brownian(nu, seed, runs, y.shape[2:]) if nu else None

            def report(fraction: float, done: int = done, count: int = len(runs)) -> None:
                progress("Simulating", (done + fraction * count) / len(mine))

            with np.errstate(all="ignore"), store.batch(runs) as keep:
                batch = replace(dynamics, lists={})
                steps = control if isinstance(control, float) else control.of(part)
                reached[part], frames[part] = march(
                    batch, scheme, steps, brownian, times, y[part], keep, report
                )
    reached, frames = total(reached, comm), total(frames, comm)
    kept = frames.min()
    paths = store.trajectories(first, times[:kept])
    if kept < times.size:
        run = np.where(frames == kept, reached, np.inf).argmin()
        remedy = (
            "Shorten the step, or leave it out."
            if step
            else "Soften the kernel's core, raise rtol, or fix the step with step=."
        )
        raise SolverError(
            f"Run {run} cannot pass t = {reached[run]:.6g}: particles collide, escape to infinity, "
            f"or meet a force that is too stiff or not finite. {remedy}",
            paths,
        )
    return paths


def _first_state(start: ArrayLike, velocities: Any, order: int, alignment: Kernels) -> Array:
    """Return y[run, order, particle, dim]."""
    x = checks.finite("start", start)
    if x.ndim not in (2, 3) or not x.size:
        raise InputError(
            "start must be ordered [run, particle, dim], or [particle, dim] for one run, but has "
            f"shape {x.shape}. In one dimension, pass x[:, None]."
        )
    x = x.reshape(-1, *x.shape[-2:])
    if checks.integer("order", order, 1) > 2:
        raise InputError(f"order is {order}. Choose 1 or 2.")
    if order == 1:
        if velocities is not None or alignment is not None:
            raise InputError("velocities and alignment belong to second order. Pass order=2.")
        return x[:, None]
    v = np.zeros_like(x) if velocities is None else checks.finite("velocities", velocities)
    if v.shape not in (x.shape, x.shape[1:]):
        raise InputError(f"velocities has shape {v.shape}, but start has {np.shape(start)}.")
    return np.stack(np.broadcast_arrays(x, v), axis=1)


def _dynamics(
    first: Trajectories,
    phi: Kernels,
    alignment: Kernels,
    order: int,
    coupling: str,
    normalization: str,
    reach: float | None,
    drift: Callable[[Array], Array] | None,
) -> Dynamics:
    checks.choice("coupling", coupling, ("gravitational", "inertial"))
    checks.choice("normalization", normalization, ("mean", "sum"))
    if drift is not None and not callable(drift):
        raise InputError(f"drift must be a function of x[..., dim], but is {drift!r}.")
    if first.masses is not None and order == 1:
        raise InputError("masses belong to second order. Pass order=2, or leave them out.")
    (labels, kinds), count = first.kinds, first.positions.shape[2]
    box = None if first.box is None else first.box.reshape(first.dim, first.dim)
    unique = nearest_image_reach(box)
    reach = unique if reach is None else checks.number("reach", reach, positive=True)
    entries: list[tuple[str, Kernel, int]] = []
    forces = _number("phi", phi, 1, labels, entries)
    aligns = _number("alignment", alignment, 0, labels, entries)
    size = float(_extents(first).max()) or min(reach, 1.0)
    tables = tabulate(entries or [("phi", np.zeros_like, 1)], size, reach)
    forces, aligns = (np.where(k < 0, -1, tables.roots[k]) for k in (forces, aligns))
    ones = np.ones(count)
    masses = ones if first.masses is None else first.masses
    sources, responses = (masses, ones) if coupling == "gravitational" else (ones, 1 / masses)
    weight = 1 / count if normalization == "mean" else 1.0
    listed = tables.support > unique or (count > FEW and 0 < tables.support < size / 4)
    return Dynamics(tables, forces, aligns, kinds, sources, responses, weight, box, drift, listed)


def _number(
    name: str, kernels: Kernels, power: int, labels: list[Any], entries: list[Any]
) -> np.ndarray:
    """Add `kernels` to `entries`, and return [a, b], the index there of b's action on a, or −1."""
    indices = np.full((len(labels), len(labels)), -1)
    if kernels is None:
        return indices
    pairs = list(product(labels, repeat=2))
    if not isinstance(kernels, Mapping):
        kernels = dict.fromkeys(pairs, kernels)
    elif labels == [None]:
        raise InputError(f"{name} has a kernel for each pair of species. Pass species= too.")
    for key in kernels:
        if key not in pairs:
            raise InputError(f"{name} has the key {key!r}. Use pairs of the species {labels}.")
    known: dict[int, int] = {}
    for index, (a, b) in enumerate(pairs):
        if not callable(kernel := kernels.get((a, b), kernels.get((b, a)))):
            which = "" if a is None else f" for the pair {(a, b)!r}"
            raise InputError(
                f"{name}{which} must be a function of r, but is {kernel!r}. For no interaction, "
                "pass lambda r: 0 * r."
            )
        if isinstance(kernel, type):
            raise InputError(f"{name} is a family of kernels. Call it: {kernel.__name__}().")
        if id(kernel) not in known:
            known[id(kernel)] = len(entries)
            entries.append((name, kernel, power))
        indices.flat[index] = known[id(kernel)]
    return indices


def _extents(first: Trajectories) -> Array:
    return np.ptp(first.positions, axis=2).max(axis=(1, 2))


def _method(
    first: Trajectories,
    dynamics: Dynamics,
    order: int,
    nu: float,
    step: float | None,
    rtol: float | None,
    duration: float,
) -> tuple[Callable[..., schemes.Step], Control | float]:
    """Return the scheme, and its fixed step or the judge of its steps."""
    conservative = order == 2 and (dynamics.alignments < 0).all()
    if step is not None:
        if rtol is not None:
            raise InputError("rtol has no meaning beside a fixed step. Give one of them.")
        if duration > MOST_STEPS * (step := checks.number("step", step, positive=True)):
            raise InputError(f"step = {step:g} needs over {MOST_STEPS:,} steps. Lengthen it.")
        if nu:
            return schemes.euler_maruyama if order == 1 else schemes.heun, step
        return schemes.splitting if conservative else schemes.dormand_prince, step
    if rtol is None:
        # No scheme keeps its order across a jump, so accuracy costs far more there.
        rtol = 1e-3 if nu else 1e-5 if dynamics.tables.jumps else 1e-9
    if not 1e-13 <= checks.number("rtol", rtol) < 1:
        raise InputError(f"rtol must be from 1e-13 to below 1, but is {rtol}.")
    support = dynamics.tables.support or np.inf
    extents = _extents(first)
    spacing = np.where(extents > 0, extents, 1) / first.positions.shape[2] ** (1 / first.dim)
    length, symplectic = np.minimum(spacing, support), bool(conservative and not nu)
    control = Control(float(rtol), nu, length, support / 10, dynamics.tables.jumps, symplectic)
    if nu:
        return schemes.heun, control
    return schemes.checked_splitting if symplectic else schemes.dormand_prince, control
