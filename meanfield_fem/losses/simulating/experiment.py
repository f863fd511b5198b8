"""One experiment, simulated under a law and linearised about that simulation."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...convolution.lattice import Convolution
from ...convolution.scattered import faded
from ...core.bases import Basis
from ...core.types import Array
from ...fem.density import MeshDensity
from ...fem.galerkin import Galerkin
from ...fem.solver import ForwardSolver
from ...fem.tangents import Sources, step_times, tangents
from .discretisation import Discretisation
from .initial import InitialState
from .law import Law
from .misfit import Likelihood, Loss
from .observations import Observations
from .observers import OnGrid, OnMesh
from .pieces import Pieces, portions
from .problem import Misfit


@dataclass(frozen=True, eq=False)
class Simulation:
    """A solution from the initial state z, at the tangents' steps and at the observed points."""

    galerkin: Galerkin
    """The discretisation of the tangents."""
    z: Array
    steps: Array
    states: Array
    """[step, unknown]"""
    density: MeshDensity
    """At the observed times."""
    values: Array
    """[time, point], at this rank's points."""


class Experiment:
    """Observations, and the means to simulate them. All calls are collective."""

    def __init__(
        self, observations: Observations, nu: float | None, loss: Loss = Likelihood
    ) -> None:
        self.observations, self.nu, self._loss = observations, nu, loss
        self.discretisation = Discretisation.of(observations)
        self.comm, self.resolution = observations.comm, self.discretisation.resolution
        self.measurements = int(observations.layout.sum(observations.counts))
        self._observers: dict[int, OnGrid | OnMesh] = {}
        noise = observations.noise_level() / observations.layout.max(np.abs(observations.values))
        self.rtol = float(np.clip(noise / 100, 1e-7, 1e-4))

    @cached_property
    def initial(self) -> InitialState | None:
        """The prior on the initial state, or None if the first snapshot is clean."""
        return None if self.observations.clean else InitialState.of(self.observations)

    def simulate(
        self,
        law: Law,
        z: Array | None = None,
        like: Simulation | None = None,
        refinement: float = 1,
    ) -> Simulation:
        """Solve the equation, keeping the states at steps that suit the simulation `like` it."""
        times = self.observations.times
        if z is None:
            z = self.initial.start if self.initial else np.zeros(0)
        steps = times[0] + np.ptp(times) * np.linspace(0, 1, 33) ** 1.5
        if like is not None:
            steps = step_times(like.galerkin, like.steps, like.states, refinement)
        steps[[0, -1]] = times[[0, -1]]
        solver = ForwardSolver(
            self.discretisation.mesh,
            law.kernel,
            law.scalars["nu"] if self.nu is None else self.nu,
            self.discretisation.degree,
            self.rtol,
            periodic=self.observations.periodic,
            potential=law.potential,
            growth=law.growth,
            positive=False,  # limiters are not differentiable
            petsc_options={"ts_max_steps": 3000},
        )
        both = np.union1d(steps, times)
        whole = solver.solve(self._state(z), both)
        seen = whole.u[np.searchsorted(both, times)]
        density = MeshDensity(whole.space, seen, times, solver.nu, whole.periodic)
        galerkin = solver.galerkin
        if (degree := self.discretisation.tangent_degree) < self.discretisation.degree:
            galerkin = Galerkin(galerkin.domain, degree, law.kernel, None, law.potential)
        at_nodes = solver.galerkin.element.tabulate(0, galerkin.element.points)[0, :, :, 0]
        cells = whole.u[np.searchsorted(both, steps)].take(whole.dofmap, axis=1) @ at_nodes.T
        states = galerkin.unknowns.average(cells).T
        observer, values = self._observer(solver.galerkin), np.zeros_like(self.observations.values)
        for when in portions(times.size, whole.space.dofmap.index_map.size_global):
            observer(seen[when]).into(values[when])
        return Simulation(galerkin, z, steps, states, density, values)

    def misfit(self, simulation: Simulation) -> Misfit:
        return self._loss(self.observations, simulation.values)

    def tangents(
        self, law: Law, simulation: Simulation, basis: Basis, with_initial: bool
    ) -> Iterator[Pieces]:
        """Yield, for each observed time, the derivatives [point, j] of the simulated values.

        They are in the basis's coefficients, the present kernel's scale, the scalars, and z.
        """
        galerkin, nu = simulation.galerkin, simulation.density.nu or 0.0
        start = np.zeros((galerkin.unknowns.size, basis.size + 1 + len(law.scalars)))
        if with_initial and self.initial:
            changes = self.initial.derivatives(galerkin.quadrature.points, simulation.z)
            start = np.hstack([start, galerkin.test_values(changes)])
        history = simulation.steps, simulation.states
        sources, wanted = _sources(galerkin, law, basis), self.observations.times
        observer = self._observer(galerkin)
        for block in tangents(galerkin, nu, law.growth, *history, start, sources, wanted):
            yield observer(galerkin.unknowns.dofs(block))

    def _observer(self, galerkin: Galerkin) -> OnGrid | OnMesh:
        if (degree := galerkin.element.degree) not in self._observers:
            self._observers[degree] = self.discretisation.observer(galerkin.space)
        return self._observers[degree]

    def _state(self, z: Array) -> Any:
        """Return the initial state for the forward solver."""
        if (initial := self.initial) is None:
            return self.observations.first
        return lambda x: initial.density(x[: self.observations.dim].T, z)


def _sources(galerkin: Galerkin, law: Law, basis: Basis) -> Sources:
    """Return what drives the tangents. In `law.scalars`, the terms of growth come last."""
    domain, transfer = galerkin.domain, galerkin.interaction.transfer

    def kernels(r: Array) -> Array:
        return law.directions(basis, r).T

    cut, end = faded(kernels, domain.diameter, transfer.lattice)
    if reach := domain.reach(None):
        cut, end = kernels, reach
    convolution = Convolution(
        transfer.lattice, lambda r: cut(r).T, law.breaks(end, basis), transfer.slabs
    )
    slopes = [galerkin.gradient_of(shape)[None] for shape in law.shapes.values()]

    def sources(state: Array) -> tuple[Array, Array]:
        u = galerkin.values(state)
        fields = convolution.forces(transfer.sources(u))[0]
        forces = transfer.gather(fields.reshape(len(fields) * domain.dim, *convolution.window))
        fluxes: list[np.ndarray] = [u * forces.reshape(len(fields), domain.dim, u.size)]
        fluxes += [galerkin.gradients(state)] if "nu" in law.scalars else []
        fluxes += [u * slope for slope in slopes]
        return np.concatenate(fluxes), np.vstack([u, -(u**2)]) if "rate" in law.scalars else u[:0]

    return sources
