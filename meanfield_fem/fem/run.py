"""A forward solve in mid-course, and its record, which any number of ranks can take up.

Values are matched through the cells' places in the mesh's input, as in `storage`.
"""

import platform
from collections import deque
from functools import cached_property
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from ..core.fingerprint import digest
from ..core.limits import require_memory
from ..core.snapshots import Snapshots, Spool, batches
from ..core.types import Array
from ..journal import Journal
from ..parallel import together, total
from ..parts import Sorting
from .galerkin import Galerkin
from .partition import numbered, origins
from .storage import cell_reader, chosen_columns, owned_columns
from .viscosity import Dissipation


class Memory(NamedTuple):
    """What one step hands to the next, besides the state."""

    clock: list[Any]
    mass: float
    peak: float
    lift: float
    shrunk: float
    forces: Array
    extra: Dissipation | None


class Run:
    """`count` snapshots, of which `done` are made. Calls are collective.

    They are kept in memory, or in the folder `scratch`.
    """

    def __init__(self, galerkin: Galerkin, count: int, scratch: str | PathLike[str] | None) -> None:
        self._galerkin, self._mesh = galerkin, galerkin.domain.mesh
        self._dofs = dofs = galerkin.space.dofmap.index_map
        width, size = dofs.size_local + dofs.num_ghosts, 8.0 * count * dofs.size_global
        comm, node = self._mesh.comm, platform.node()
        here = size * comm.allgather(node).count(node) / comm.size  # a disk may be this node's own
        with together(comm):
            if scratch is None:
                require_memory(
                    size / comm.size,
                    f"Keeping {count:,} snapshots of {dofs.size_global:,} values",
                    "Ask for fewer times, use more ranks, or keep them on disk with scratch=.",
                )
            self._u = np.empty((count, width)) if scratch is None else Spool(scratch, width, here)
        self.done = self._saved = 0
        self.recent: deque[tuple[float, Array]] = deque(maxlen=4)
        """The times and states [unknown] of the latest steps."""
        self.memory: Memory | None = None

    @property
    def u(self) -> Array | Snapshots:
        """The snapshots so far, as [time, local dof]."""
        return self._u[0 : self.done]

    def add(self, u: Array) -> None:
        """Keep the next snapshots u[time, local dof]."""
        with together(self._mesh.comm):
            self._u[self.done : self.done + len(u)] = u
        self.done += len(u)

    def work(self) -> tuple[Any, list[Any]]:
        """Return the state, and the snapshots that are not yet saved, as records."""
        assert self.memory
        *scalars, forces, extra = self.memory
        times, states = zip(*self.recent, strict=True)
        galerkin, by_cell = self._galerkin, self._by_cell
        cells = galerkin.space.dofmap.list[: galerkin.domain.cells]
        dofs = by_cell(numbered(cells, self._dofs))

        def packed(u: Array | Snapshots) -> dict[str, Any]:
            return {"dofs": dofs, "u": owned_columns(u, self._dofs)}

        forces = forces.reshape(len(forces), *galerkin.quadrature.cell_weights.shape)
        state = {
            "times": np.array(times),
            "states": packed(galerkin.unknowns.dofs(np.transpose(states))),
            "scalars": scalars,
            "forces": by_cell(forces.transpose(1, 0, 2)),
            "extra": extra and [by_cell(extra.viscosity), by_cell(extra.damping), extra.front],
        }
        new, self._saved = self._u[self._saved : self.done], self.done
        return state, [packed(new)] if len(new) else []

    def restore(self, journal: Journal) -> None:
        """Take up the journal's work, if it has any."""
        if (state := journal.state()) is None:
            return
        unknowns, comm, mine = self._galerkin.unknowns, self._mesh.comm, cell_reader(self._mesh)

        def columns(record: dict[str, Any]) -> Array:
            """Return a stored dof [unknown, 1] for each unknown. Periodic images are equal."""
            return unknowns.largest(mine(record["dofs"])[None])

        for entry in journal.entries():
            u = chosen_columns(entry["u"], unknowns.dofs(columns(entry))[0].astype(np.int64))
            with together(comm):
                for rows in batches(range(len(u)), u.shape[1]):
                    self._u[self.done + rows.start : self.done + rows.stop] = u[rows]
            self.done = self._saved = self.done + len(u)
        u = chosen_columns(state["states"]["u"], columns(state["states"])[:, 0].astype(np.int64))
        with together(comm):
            self.recent.extend(zip(state["times"], u[:], strict=True))
        forces = mine(state["forces"]).transpose(1, 0, 2)
        forces = forces.reshape(len(forces), self._galerkin.quadrature.weights.size)
        if extra := state["extra"]:
            extra = Dissipation(mine(extra[0]), mine(extra[1]), extra[2])
        self.memory = Memory._make([*state["scalars"], forces, extra])

    @cached_property
    def _by_cell(self) -> Sorting:
        return Sorting(origins(self._mesh), self._mesh.comm)


def cell_digest(galerkin: Galerkin, values: Array) -> Array:
    """Return a digest of values[j, point] that no partition changes. Collective."""
    mesh, count = galerkin.domain.mesh, galerkin.quadrature.cell_weights.shape[1]
    points = (count * origins(mesh)[:, None] + np.arange(count)).ravel()
    places = len(values) * points + np.arange(len(values))[:, None]
    return total(digest(values, places), mesh.comm)
