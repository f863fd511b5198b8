"""Trajectories, and the unknown functions and scalars that are to explain them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from scipy import linalg

from ... import parallel
from ...core.bases import Basis
from ...core.equations import NormalEquations, Unknown
from ...core.errors import InputError
from ...core.exploration import Exploration
from ...core.trajectories import Trajectories
from ...core.types import Array, Progress
from ...particles.spacing import distances
from .mechanics import Drift, Mechanics
from .moments import Pass
from .rates import Rates
from .regression import Regression

TERMS = ("kernel", "alignment")


@dataclass(frozen=True, eq=False)
class Assembled:
    """The equations, and for each unknown its term and the species (target, source) it is for."""

    equations: NormalEquations
    regression: Regression
    keys: list[tuple[str, int, int]]


class Motion:
    """Experiments under one equation of motion. All calls are collective."""

    def __init__(
        self,
        experiments: Sequence[Trajectories],
        mechanics: Mechanics,
        nu: float | None,
        comm: parallel.Comm,
        progress: Progress,
    ) -> None:
        self.experiments, self._comm, self._progress = experiments, comm, progress
        if len({(e.dim, e.species is None, e.forces is None) for e in experiments}) > 1:
            raise InputError(
                "The experiments must have one dimension, and all or none have species or forces."
            )
        self.samples = [_sample(paths) for paths in experiments]
        each = [mechanics.settled(p, s[0]) for p, s in zip(experiments, self.samples, strict=True)]
        self.mechanics = max(each, key=lambda m: m.normalization == "sum")
        self.rates = [Rates.of(paths, self.mechanics.order or 0, nu) for paths in experiments]
        self.labels: list[Any] = sorted({label for e in experiments for label in e.kinds[0]})
        self.drift = None
        if mechanics.drift is True:
            first, centre = experiments[0], np.nanmean(self.samples[0][0], axis=(0, 1))
            degree = 2 if first.box is None and first.dim <= 3 else 0
            self.drift = Drift(centre, degree, self.mechanics.order == 2)

    @cached_property
    def distances(self) -> tuple[Array, Array]:
        """Samples of the distances between pairs, and to nearest neighbours."""
        found = [distances(*sample, most=40_000) for sample in self.samples]
        pairs, nearest = (np.concatenate(part) for part in zip(*found, strict=True))
        if not (pairs > 0).any():
            raise InputError("No frame holds two particles apart, so nothing interacts.")
        return pairs[pairs > 0], nearest[np.isfinite(nearest) & (nearest > 0)]

    def assemble(self, basis: Basis, alignment: bool = True) -> Assembled:
        """Return the equations, with `basis` for every unknown function."""
        mechanics = replace(self.mechanics, alignment=alignment and self.mechanics.alignment)
        splines, change = basis.as_splines()
        passes = []
        for rates in self.rates:
            kinds = rates.paths.kinds_among(self.labels)
            passes.append(
                Pass(rates, mechanics, kinds, splines, self.drift, self._comm, self._progress)
            )

        def key(term: str, a: int, b: int) -> tuple[str, int, int]:
            return (term, min(a, b), max(a, b)) if mechanics.reciprocal else (term, a, b)

        terms = TERMS[: 1 + bool(mechanics.alignment)]
        seen: dict[tuple[str, int, int], list[tuple[Exploration, float]]] = {}
        for term, done in product(terms, passes):
            for a, b in product({m.kind for m in done.moments}, range(done.sources)):
                if rho := done.sums.exploration(a, b):
                    seen.setdefault(key(term, a, b), []).append(
                        (rho, sum(m.totals[0] for m in done.moments))
                    )
        if not seen:
            raise InputError(f"No pair comes within the reach of {basis.reach:g}. Raise it.")
        keys = sorted(seen, key=lambda k: (TERMS.index(k[0]), k))
        scalars = tuple(self.drift.names) if self.drift else ()

        groups = []
        for done in passes:
            for group in done.moments:
                # From the group's own columns, and its rate, to the coefficients of all unknowns.
                mine = [key(term, group.kind, b) for term in terms for b in range(done.sources)]
                blocks = np.kron([[own == k for k in keys] for own in mine], change)
                matrix = linalg.block_diag(blocks, np.eye(len(scalars) + 1))
                same, lagged = (matrix.T @ m @ matrix for m in (group.same, group.lagged))
                groups.append(replace(group, same=same, lagged=lagged))
        regression = Regression(groups, all(r.ito for r in self.rates), self.experiments[0].dim)
        unknowns = tuple(Unknown(basis, Exploration.mean(seen[k]), self._name(*k)) for k in keys)
        return Assembled(regression.equations(unknowns, scalars), regression, keys)

    def _name(self, term: str, a: int, b: int) -> str:
        return term if self.labels == [None] else f"{term} ({self.labels[a]}, {self.labels[b]})"


def _sample(paths: Trajectories) -> tuple[Array, Array | None]:
    """Return positions[frame, particle, dim] from all over the runs and times, and their boxes."""
    runs, frames, count, _ = paths.positions.shape
    wanted = max(2, 40_000 // count)
    times = np.unique(np.linspace(0, frames - 1, min(wanted, 64 if runs == 1 else 16)).astype(int))
    some = slice(0, runs, -(-runs * times.size // max(wanted, times.size)))
    x = np.concatenate([paths.frames("positions", some, slice(k, k + 1))[:, 0] for k in times])
    if not np.isfinite(x).all(axis=2).any():
        raise InputError("The positions are all NaN. Check that the right array was read.")
    box = paths.box
    return x, box if box is None or box.ndim == 2 else box[times].repeat(len(x) // times.size, 0)
