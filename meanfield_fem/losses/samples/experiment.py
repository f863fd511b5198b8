"""One series of clouds, simulated under a law and linearised about that simulation."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from ... import parallel
from ...core.bases import Basis
from ...core.samples import Samples
from ...core.types import Array
from ..simulating.cosines import analyse, synthesise
from ..simulating.flow import Flow, forces_of
from ..simulating.law import Law
from .census import Census, CountLikelihood

AMPLITUDE = 10.0  # of the initial state's bumps, relative to u: a prior that hardly acts


@dataclass(frozen=True, eq=False)
class Simulation:
    census: Census
    z: Array
    values: Array
    """[time, *mode]"""
    nu: float

    @cached_property
    def misfit(self) -> CountLikelihood:
        return CountLikelihood(self.census, self.values, self.nu)


class CloudExperiment:
    """Clouds, and the means to simulate them. All calls are collective.

    Fresh draws follow one solution, from the first cloud plus bumps of unknown heights z. The same
    particles start again from each cloud. No pair is further apart than the `reach`.
    """

    def __init__(
        self, samples: Samples, nu: float | None, reach: float, comm: parallel.Comm
    ) -> None:
        self.observations = census = Census(samples, comm)
        self.nu, self.comm, self._reach = nu, comm, reach
        self.measurements = int(samples.sizes.sum())
        ends = [0, census.times.size - 1] if samples.independent else range(census.times.size)
        self._legs = [slice(first, last + 1) for first, last in pairwise(ends)]
        u = census.density(census.values[0])
        seen = census.seen(u, 0)[: None if samples.independent else 0]
        self._bumps = np.zeros((seen.size, *census.box.shape))
        for modes, bump in zip(self._bumps, seen, strict=True):
            field = synthesise(np.eye(1, np.prod(census.shape), bump), census.bumps)[..., 0]
            modes[:] = analyse(AMPLITUDE * u * field, census.box.values)[0]

    def with_nu(self, nu: float | None) -> Self:
        """Return the same clouds with that ν, or with ν unknown."""
        other = copy(self)
        other.nu = nu
        return other

    def simulate(self, law: Law, z: Array | None = None, like: object = None) -> Simulation:
        """Return the clouds that the law predicts."""
        census, z = self.observations, np.zeros(len(self._bumps)) if z is None else z
        nu = law.scalars["nu"] if self.nu is None else self.nu
        flow = Flow(census.box, forces_of(law, census.box, self._reach), nu)
        with parallel.together(self.comm):
            legs = [self._legs[k] for k in parallel.share(len(self._legs), self.comm)]
            mine = [flow.through(self._start(leg, z), census.times[leg])[1:, 0] for leg in legs]
        later = parallel.joined(mine, self.comm)
        return Simulation(census, z, np.concatenate([self._start(self._legs[0], z), *later]), nu)

    def misfit(self, simulation: Simulation) -> CountLikelihood:
        return simulation.misfit

    def tangents(
        self, law: Law, simulation: Simulation, basis: Basis, with_initial: bool
    ) -> Iterator[Array]:
        """Yield, for each observed time, the derivatives [bump, j] of the simulated counts.

        They are in the basis's coefficients, the present kernel's scale, ν if unknown, and z.
        """
        census = self.observations
        forces = forces_of(law, census.box, self._reach, basis)
        driven = basis.size + 1 + len(law.scalars)
        start = np.zeros((driven, *census.box.shape))
        start = np.concatenate([start, self._bumps]) if with_initial else start
        found = np.zeros((census.times.size, np.prod(census.shape), len(start)), np.float32)
        rows = Flow.blocks(start, self.comm.size // len(self._legs))
        jobs = [(leg, some) for leg in self._legs for some in rows]
        with parallel.together(self.comm):
            for leg, some in jobs[self.comm.rank :: self.comm.size]:
                flow = Flow(census.box, forces, simulation.nu, some, driven)
                block = np.concatenate([self._start(leg, simulation.z), start[some]])
                for k, moved in enumerate(flow.through(block, census.times[leg])):
                    found[leg.start + k][:, some] += census.count(moved[1:])
        yield from parallel.total(found, self.comm)

    def _start(self, leg: slice, z: Array) -> Array:
        return self.observations.values[leg][:1] + np.tensordot(z, self._bumps, 1)
