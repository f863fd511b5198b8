"""How a solution changes with its initial state and with the coefficients of its equation.

Each tangent x solves the equation linearised about u, with f = K∗u + ∇V:

    M ẋ + ν S x + D(x, f) = −D(u, K∗x) + ∫ (rate − 2 crowding u) x w + its source.

The left side is implicit, so all tangents share one factorization a step. The scheme is the
semi-implicit backward difference formula of third order.
"""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack

import numpy as np
from petsc4py import PETSc

from ..core.quadrature import lagrange
from ..core.terms import Logistic
from ..core.types import Array
from ..parallel import total
from .galerkin import Galerkin

type Sources = Callable[[Array], tuple[Array, Array]]
"""Maps a state [unknown, 1] to the fluxes [j, dim, point] and gains [i, point] of the sources."""

CHANGE = 0.06  # the relative change of u in a step, which leaves tangents good to about 0.3%


def tangents(
    galerkin: Galerkin,
    nu: float,
    growth: Logistic | None,
    times: Array,
    states: Array,
    initial: Array,
    sources: Sources,
    wanted: Array,
) -> Iterator[Array]:
    """Yield the tangents [unknown, j] at the `wanted` times, given states[time, unknown].

    `initial` holds ∫ x w at the start, so that the tangents begin as projections.
    The first tangents are driven by the fluxes of the `sources`, which add their divergence to
    ∂ₜu, and the next by the gains, which add themselves. The rest have no source. Collective.
    """
    rule = galerkin.quadrature
    pending = deque(wanted)
    with ExitStack() as stack:
        mass = galerkin.matrix(rule.mass)
        system = mass.duplicate(copy=True)
        stack.callback(mass.destroy)
        stack.callback(system.destroy)
        solve = stack.enter_context(_BlockSolver(system, initial.shape, galerkin.domain.dim))
        past = deque([(times[0], solve(initial))], maxlen=4)
        for t, state in zip(times[1:], states[1:, :, None], strict=True):
            known, blocks = zip(*list(past)[-3:], strict=True)
            slopes = _slopes(np.array([*known, t]))
            guess = galerkin.values(_combine(lagrange(np.array([known]), t[None])[0], blocks))
            u = galerkin.values(state)
            fluxes, gains = sources(state)
            flux = galerkin.interaction.forces(guess)
            flux *= u
            flux[: len(fluxes)] += fluxes
            right = -galerkin.test_gradients(flux) - solve.product(mass, _combine(slopes, blocks))
            if len(gains):
                right[:, len(fluxes) : len(fluxes) + len(gains)] += galerkin.test_values(gains)
            if growth is not None:
                right += galerkin.test_values(growth.slope(u) * guess)
            forces = galerkin.drift(state)[1][0]
            cells = slopes[-1] * rule.mass + nu * rule.stiffness + rule.transport(forces)
            system.setValuesCOO(cells.ravel())
            past.append((t, solve(right)))
            known, blocks = zip(*past, strict=True)
            while pending and pending[0] <= t:
                yield _combine(lagrange(np.array([known]), pending.popleft()[None])[0], blocks)


def step_times(galerkin: Galerkin, times: Array, states: Array, refinement: float = 1) -> Array:
    """Return steps that suit a solution like states[time, unknown]. Collective."""
    comm, weights = galerkin.domain.comm, galerkin.quadrature.weights
    u = galerkin.values(states.T)
    sizes = total(u**2 @ weights, comm)
    changes = np.sqrt(total(np.diff(u, axis=0) ** 2 @ weights, comm) / sizes[1:].clip(1e-300))
    # The explicit term has about the rate at which the interaction compresses u.
    some = states[:: max(1, len(states) // 8)].T
    forces = galerkin.interaction.forces(u[:: max(1, len(states) // 8)])
    work = total(np.abs((galerkin.gradients(some) * forces).sum(axis=1)) @ weights, comm).max()
    rate = 2 * work / max(total(np.abs(u[0]) @ weights, comm), 1e-300) + 12 / np.ptp(times)
    count = np.r_[0, np.cumsum(np.hypot(changes / CHANGE, rate * np.diff(times)))]
    steps = int(min(count[-1], 400) * refinement) + 1
    # The first steps are of lower order, and so are shorter.
    marks = np.r_[0, 1 / 16, 3 / 16, 7 / 16, 1 : steps + 1] / steps
    return np.interp(marks, count / count[-1], times)


def _slopes(times: Array) -> Array:
    """Return the weights of the derivative at the last time, by a complex step."""
    unit = times[-1] - times[0]
    return lagrange((times[None] - times[-1]) / unit, np.array([1e-30j]))[0].imag * 1e30 / unit


def _combine(weights: Array, blocks: tuple[Array, ...]) -> Array:
    result = weights[0] * blocks[0]
    for weight, block in zip(weights[1:], blocks[1:], strict=False):
        result += weight * block
    return result


class _BlockSolver:
    """Solves with a matrix, whose values may change, for blocks [unknown, j]."""

    def __init__(self, matrix: PETSc.Mat, shape: tuple[int, ...], dim: int) -> None:
        comm = matrix.getComm()
        self._ksp = PETSc.KSP().create(comm)
        self._ksp.setOperators(matrix)
        self._ksp.setType("preonly")
        self._ksp.getPC().setType("lu")
        if dim > 1 or comm.size > 1:
            self._ksp.getPC().setFactorSolverType("mumps")
        sizes = (shape[0], PETSc.DECIDE), (PETSc.DECIDE, shape[1])
        self._in, self._out = (PETSc.Mat().createDense(sizes, comm=comm) for _ in range(2))
        self._product: PETSc.Mat | None = None
        for block in self._in, self._out:
            block.assemble()

    def __enter__(self) -> "_BlockSolver":
        return self

    def __exit__(self, *_: object) -> None:
        for thing in filter(None, (self._ksp, self._in, self._out, self._product)):
            thing.destroy()

    def __call__(self, block: Array) -> Array:
        self._in.getDenseArray()[:] = block
        self._ksp.matSolve(self._in, self._out)
        return self._out.getDenseArray().copy("F")

    def product(self, matrix: PETSc.Mat, block: Array) -> Array:
        """Return matrix @ block, always for the same matrix."""
        self._in.getDenseArray()[:] = block
        self._product = matrix.matMult(self._in, self._product)
        return self._product.getDenseArray()
