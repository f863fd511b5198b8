"""A forward solve in mid-course, and its record, which any number of ranks can take up.

Values are matched through the cells' places in the mesh's input, as in `storage`.
"""

from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..core.fingerprint import digest
from ..core.types import Array
from ..journal import Journal
from ..parallel import total
from .galerkin import Galerkin
from .partition import gather, gather_cells
from .storage import batches, origins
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
    """Snapshots u[time, local dof], of which `done` are filled in. Calls are collective."""

    def __init__(self, galerkin: Galerkin, snapshots: int) -> None:
        self._galerkin, self._mesh = galerkin, galerkin.domain.mesh
        self._dofs = dofs = galerkin.space.dofmap.index_map
        self.u = np.empty((snapshots, dofs.size_local + dofs.num_ghosts))
        self.done = self._saved = 0
        self.recent: deque[tuple[float, Array]] = deque(maxlen=4)
        """The times and states [unknown] of the latest steps."""
        self.memory: Memory | None = None

    def work(self) -> tuple[Any, Iterator[Any]]:
        """Return the state, and the snapshots that are not yet saved, as records on rank 0."""
        assert self.memory
        *scalars, forces, extra = self.memory
        times, states = zip(*self.recent, strict=True)
        galerkin, dofmap = self._galerkin, self._galerkin.space.dofmap
        comm, origin = self._mesh.comm, gather(origins(self._mesh), self._mesh.comm)

        def in_order(gathered: Any) -> Any:
            return gathered[np.argsort(origin)] if comm.rank == 0 else None

        def by_cell(values: Array) -> Any:
            return in_order(gather(values, comm))

        dofs = in_order(gather_cells(self._mesh, dofmap.list, self._dofs))

        def packed(u: Array) -> dict[str, Any]:
            return {"dofs": dofs, "u": gather(u[:, : self._dofs.size_local], comm, axis=1)}

        forces = forces.reshape(len(forces), *galerkin.quadrature.cell_weights.shape)
        state = {
            "times": np.array(times),
            "states": packed(galerkin.unknowns.dofs(np.transpose(states))),
            "scalars": scalars,
            "forces": by_cell(forces.transpose(1, 0, 2)),
            "extra": extra and [by_cell(extra.viscosity), by_cell(extra.damping), extra.front],
        }
        new, self._saved = self.u[self._saved : self.done], self.done
        return state, (packed(new[rows]) for rows in batches(len(new), self._dofs.size_global))

    def restore(self, journal: Journal) -> None:
        """Take up the journal's work, if it has any."""
        if (state := journal.state) is None:
            return
        unknowns, mine = self._galerkin.unknowns, origins(self._mesh)

        def unpacked(record: dict[str, Any]) -> Array:
            # The cells at a node agree, so their maximum is the stored value to the last bit.
            return unknowns.largest(record["u"][:, record["dofs"][mine]])

        for entry in journal.entries():
            self._saved += len(entry["u"])
            self.u[self.done : self._saved] = unknowns.dofs(unpacked(entry))
            self.done = self._saved
        self.recent.extend(zip(state["times"], unpacked(state["states"]).T.copy(), strict=True))
        forces = state["forces"][mine].transpose(1, 0, 2)
        forces = forces.reshape(len(forces), self._galerkin.quadrature.weights.size)
        if extra := state["extra"]:
            extra = Dissipation(extra[0][mine], extra[1][mine], extra[2])
        self.memory = Memory._make([*state["scalars"], forces, extra])


def cell_digest(galerkin: Galerkin, values: Array) -> Array:
    """Return a digest of values[j, point] that no partition changes. Collective."""
    mesh, count = galerkin.domain.mesh, galerkin.quadrature.cell_weights.shape[1]
    points = (count * origins(mesh)[:, None] + np.arange(count)).ravel()
    places = len(values) * points + np.arange(len(values))[:, None]
    return total(digest(values, places), mesh.comm)
