"""How a solution changes with its initial state and with the coefficients of its equation.

Each tangent x solves the equation linearised about u, with f = K∗u + ∇V:

    M ẋ + ν S x + D(x, f) = −D(u, K∗x) + ∫ (rate − 2 crowding u) x w + its source.

The left side is implicit, so all tangents share one factorization a step. The scheme is the
semi-implicit backward difference formula of third order.

The tangents in the initial state are by far the most. For them D(u, K∗x) = ∫ u ∇(Φ∗x)·∇w is taken
with Φ∗x interpolated at the nodes, which are several times fewer than the quadrature points.
"""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack

import numpy as np
from petsc4py import PETSc

from ..convolution.slabs import flat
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
    rule, done = galerkin.quadrature, 0
    nodes = galerkin.domain.positions(galerkin.element.points).transpose(2, 0, 1)
    potentials = galerkin.interaction.between(galerkin.unknowns.largest(nodes))
    with ExitStack() as stack:
        mass = galerkin.matrix(rule.mass)
        system, mobility = mass.duplicate(copy=True), mass.duplicate()
        for matrix in mass, system, mobility:
            stack.callback(matrix.destroy)
        solve = stack.enter_context(_BlockSolver(system, initial.shape, galerkin.domain.dim))
        past, moments = _History(4, initial.shape), _History(3, initial.shape)  # x and M x
        past.add(times[0], solve(initial))
        moments.add(times[0], initial)
        for t, state in zip(times[1:], states[1:, :, None], strict=True):
            slopes = _slopes(np.array([*moments.times, t]))
            (ahead,) = moments.weights(t[None])
            u, (fluxes, gains) = galerkin.values(state), sources(state)
            driven = len(fluxes) + len(gains)
            flux = galerkin.interaction.forces(galerkin.values(past.sum(ahead, slice(driven))))
            flux *= u
            flux[: len(fluxes)] += fluxes
            right = moments.sum(-slopes[:-1])
            right[:, :driven] -= galerkin.test_gradients(flux)
            if len(gains):
                right[:, len(fluxes) : driven] += galerkin.test_values(gains)
            if driven < right.shape[1]:
                fields = np.zeros_like(right)
                fields[:, driven:] = potentials(moments.sum(ahead, slice(driven, None)).T).T
                mobility.setValuesCOO(rule.mobility(u[0]).ravel())
                right -= solve.product(mobility, fields)
            if growth is not None:
                guess = galerkin.values(past.sum(ahead))
                right += galerkin.test_values(growth.slope(u) * guess)
            forces = galerkin.forces(u)[0]
            cells = slopes[-1] * rule.mass + nu * rule.stiffness + rule.transport(forces)
            system.setValuesCOO(cells.ravel())
            past.add(t, block := solve(right))
            moments.add(t, solve.product(mass, block))
            if (due := wanted[done : np.searchsorted(wanted, t, "right")]).size:
                yield from map(past.sum, past.weights(due))
                done += due.size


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


class _History:
    """The latest few blocks [unknown, j], with their `times`. A sum of them is one product."""

    def __init__(self, length: int, shape: tuple[int, ...]) -> None:
        self._blocks = np.zeros((length, *shape[::-1]))
        self._places = deque(range(length))
        self.times: deque[float] = deque(maxlen=length)

    def add(self, t: float, block: Array) -> None:
        self._blocks[self._places[0]] = block.T
        self._places.rotate(-1)
        self.times.append(t)

    def weights(self, times: Array) -> Array:
        """Return the weights [time, block] of the polynomial through all the blocks."""
        return lagrange(np.array([self.times]), times)

    def sum(self, weights: Array, columns: slice = slice(None)) -> Array:
        """Return some columns of the sum of the last blocks, with those weights."""
        blocks, placed = self._blocks[:, columns], np.zeros(len(self._blocks))
        placed[list(self._places)[-len(weights) :]] = weights
        return (placed @ flat(blocks)).reshape(blocks.shape[1:]).T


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
        self._products: dict[int, PETSc.Mat] = {}
        for block in self._in, self._out:
            block.assemble()

    def __enter__(self) -> "_BlockSolver":
        return self

    def __exit__(self, *_: object) -> None:
        for thing in self._ksp, self._in, self._out, *self._products.values():
            thing.destroy()

    def __call__(self, block: Array) -> Array:
        self._in.getDenseArray()[:] = block
        self._ksp.matSolve(self._in, self._out)
        return self._out.getDenseArray().copy("F")

    def product(self, matrix: PETSc.Mat, block: Array) -> Array:
        """Return matrix @ block."""
        self._in.getDenseArray()[:] = block
        out = self._products[matrix.handle] = matrix.matMult(
            self._in, self._products.get(matrix.handle)
        )
        return out.getDenseArray().copy("F")
