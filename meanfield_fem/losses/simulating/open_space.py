"""A noisy grid whose mass stays clear of the walls, simulated on cosine series.

In 2D and 3D that is several times faster than finite elements, and the tangents are as finely
resolved as the solution.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ... import parallel
from ...core.bases import Basis
from ...core.grid import GridDensity
from ...core.types import Array
from .cosines import Cosines, analyse, synthesise
from .discretisation import highest_wavenumber, occupied_box
from .flow import Flow, forces_of
from .initial import InitialState
from .law import Law
from .misfit import Loss
from .observations import TOUCHING, Observations
from .observers import Separable
from .pieces import Pieces
from .problem import Misfit
from .shares import GridShare

MOST_CELLS = (96**2, 36**3)
SPARE = 1.5  # the highest wavenumber of the series, over the highest that the data show
HELD = 2**24  # numbers in the tangents of the snapshots that are made together


@dataclass(frozen=True, eq=False)
class Simulation:
    z: Array
    density: GridDensity
    values: Array
    """[time, point], at this rank's points."""


class OpenExperiment:
    """Observations in which no pair is further apart than `reach`. All calls are collective."""

    def __init__(
        self, observations: Observations, nu: float | None, loss: Loss, reach: float
    ) -> None:
        self.observations, self.nu, self.comm = observations, nu, observations.comm
        self._loss, self._reach = loss, reach
        self.measurements = int(observations.layout.sum(observations.counts))
        share = observations.share
        assert isinstance(share, GridShare)
        corners, highest = occupied_box(observations), highest_wavenumber(observations, share)
        extent, dim = np.ptp(corners, axis=0), observations.dim
        finest = float(extent.prod() / MOST_CELLS[dim - 2]) ** (1 / dim)
        spacing = max(min(np.pi / (SPARE * highest), float(extent.max()) / 16), finest)
        shape = np.ceil(extent / spacing).clip(8).astype(int)
        self._box = box = Cosines(
            corners.mean(axis=0) - spacing * shape / 2, tuple(shape.tolist()), spacing
        )
        self.resolution = max(float(observations.spacing.min()), 1 / highest)
        self._axes = [corner + x for corner, x in zip(box.corner, box.axes, strict=True)]
        self._points = np.stack(np.meshgrid(*self._axes, indexing="ij"), -1).reshape(-1, dim)
        # A histogram measures the mean over each bin.
        widths = observations.spacing * bool(observations.quantum)
        self._observer = Separable(
            share, [spacing * matrix.T for matrix in box.density_at(share.density.axes, widths)]
        )
        self._faint = observations.noise_level() / observations.rms / 1000

    @staticmethod
    def suits(observations: Observations) -> bool:
        """Are these noisy snapshots on a grid in 2D or 3D, with no mass at its edges?"""
        if not isinstance(observations.density, GridDensity) or any(observations.periodic):
            return False
        edge = max(map(observations.edge, range(observations.dim)))
        touching = edge >= TOUCHING * observations.sight.ever.max()
        return observations.dim > 1 and not (observations.clean or touching)

    @cached_property
    def initial(self) -> InitialState:
        """The prior on the initial state."""
        return InitialState.of(self.observations)

    def simulate(self, law: Law, z: Array | None = None, like: object = None) -> Simulation:
        """Solve the equation. It is too small to share out: every rank solves all of it."""
        box, times = self._box, self.observations.times
        z = self.initial.start if z is None else z
        nu = law.scalars["nu"] if self.nu is None else self.nu
        flow = Flow(box, forces_of(law, box, self._reach), nu, faint=self._faint)
        modes = flow.through(self._start(z), times)[:, 0]
        u = np.moveaxis(synthesise(modes, box.values), -1, 0) / box.spacing**box.dim
        values = np.zeros_like(self.observations.values)
        self._pieces(modes, box.spacing**-box.dim).into(values)
        return Simulation(z, GridDensity(u, self._axes, times, nu), values)

    def misfit(self, simulation: Simulation) -> Misfit:
        return self._loss(self.observations, simulation.values)

    def tangents(
        self, law: Law, simulation: Simulation, basis: Basis, with_initial: bool
    ) -> Iterator[Pieces]:
        """Yield, for each observed time, the derivatives [point, j] of the simulated values.

        They are in the basis's coefficients, the present kernel's scale, ν if unknown, and z.
        """
        # Single precision has too short a range for the user's units, so these are our own.
        state, times, h = self._start(simulation.z), self.observations.times, self._box.spacing
        mass, duration = state.flat[0] * np.sqrt(state.size), np.ptp(times)
        strength, viscosity = h / (mass * duration), h**2 / duration
        box, times = Cosines(self._box.corner, self._box.shape, 1.0), (times - times[0]) / duration
        forces = forces_of(law, box, self._reach, basis, h, strength)
        driven, nu = basis.size + 1 + len(law.scalars), (simulation.density.nu or 0.0) / viscosity
        start = np.zeros((driven, *box.shape), np.float32)
        if with_initial:
            changes = self._modes(self.initial.derivatives(self._points, simulation.z))
            start = np.concatenate([start, changes / mass], dtype=np.float32)
        units = np.full(len(start), mass / h**box.dim)
        units[: basis.size] /= strength
        units[basis.size + 1 : driven] /= viscosity
        yield self._pieces(start, units)
        every = Flow.blocks(start, self.comm.size)
        mine = [every[k] for k in parallel.share(len(every), self.comm)]
        flows = [Flow(box, forces, float(nu), rows, driven, self._faint) for rows in mine]
        blocks = [np.concatenate([state / mass, start[rows]]) for rows in mine]
        for first in range(0, times.size - 1, count := max(HELD // start.size, 1)):
            leg = times[first : first + count + 1]
            found = np.zeros((leg.size - 1, *start.shape), np.float32)
            with parallel.together(self.comm):
                for flow, block, rows in zip(flows, blocks, mine, strict=True):
                    moved = flow.through(block, leg)
                    found[:, rows], block[:] = moved[1:, 1:], moved[-1]
            yield from (self._pieces(parallel.total(modes, self.comm), units) for modes in found)

    def _start(self, z: Array) -> Array:
        return self._modes(self.initial.density(self._points, z)[None])

    def _modes(self, u: Array) -> Array:
        """Return [j, *mode] for densities [j, cell]."""
        return analyse(u.T * self._box.spacing**self._box.dim, self._box.values)

    def _pieces(self, modes: np.ndarray, units: Array | float) -> Pieces:
        """Return modes[j, *mode], in units[j] of density, at this rank's points."""
        return self._observer(np.moveaxis(modes, 0, -1), units)
