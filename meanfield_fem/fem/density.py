"""Snapshots of a density on a finite-element mesh."""

from collections.abc import Iterator
from typing import Any

import dolfinx
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse, special

from ..core.checks import finite, increasing, number
from ..core.errors import InputError
from ..core.snapshots import Snapshots, batches
from ..core.terms import Potential, potential_values
from ..core.types import Array, Kernel
from ..parallel import greatest, together, total
from .domain import Domain, Periodic
from .interaction import Interaction
from .quadrature import Quadrature


class MeshDensity:
    """u[time, dof] in a scalar Lagrange space, with each rank's own dofs and its ghosts.

    `kernel`, `reach` and `potential` are those of the solver that made it, if one did. Building
    one, and every method but `function`, is collective. `u` may be on disk, and is then read
    when it is sliced.
    """

    def __init__(
        self,
        space: dolfinx.fem.FunctionSpace,
        u: ArrayLike,
        times: ArrayLike,
        nu: float | None = None,
        periodic: Periodic = False,
        *,
        kernel: Kernel | None = None,
        reach: float | None = None,
        potential: Potential | None = None,
    ) -> None:
        if not is_scalar_lagrange(space):
            raise InputError('space must be scalar, as in functionspace(mesh, ("Lagrange", 2)).')
        self.space, self.mesh = space, space.mesh
        self.domain = Domain(self.mesh, periodic)
        self.dim, self.periodic = self.domain.dim, self.domain.periodic
        self.kernel, self.reach, self.potential = kernel, reach, potential
        self.dofmap = space.dofmap.list[: self.domain.cells]
        """The dofs [cell, node] of this rank's own cells."""
        with together(self.mesh.comm):
            self.times = increasing("times", times)
            self.nu = None if nu is None else number("nu", nu)
            self.u: Any = u if isinstance(u, Snapshots) else finite("u", u)
            dofs = space.dofmap.index_map
            shape = (self.times.size, dofs.size_local + dofs.num_ghosts)
            if self.u.shape != shape:
                raise InputError(
                    f"u must have shape {shape}, a row for each time and a column for each local "
                    f"dof, ghosts included, but has shape {self.u.shape}."
                )

    def evaluate(self, points: ArrayLike, outside: float = np.nan) -> Array:
        """Return u[time, n] at points[n, dim], on every rank.

        Points wrap around periodic axes. Those within a twentieth of a cell of the mesh take the
        value on its boundary, and those further out the value `outside`.
        """
        matrix, comm = self.evaluation(points), self.mesh.comm
        values = total(np.array([matrix @ u for some in self.chunks() for u in some]), comm)
        values[:, total(np.diff(matrix.indptr), comm) == 0] = outside
        return values

    def evaluation(self, points: ArrayLike) -> sparse.csr_array:
        """Return the matrix [n, local dof] of `evaluate`. Each point has its row on one rank."""
        with together(self.mesh.comm):
            x = finite("points", points)
            x = x[:, None] if x.ndim == 1 and self.dim == 1 else x
            if x.ndim != 2 or not self.dim <= x.shape[1] <= 3 or x[:, self.dim :].any():
                raise InputError(f"points must have shape (n, {self.dim}), but has {x.shape}.")
        held, cells, reference = self.domain.locate(x[:, : self.dim])
        element = self.space.element.basix_element
        basis = element.tabulate(0, reference.astype(element.dtype))[0, :, :, 0]
        entries = (np.repeat(held, element.dim), self.dofmap[cells].ravel())
        return sparse.csr_array((basis.ravel(), entries), shape=(len(x), self.u.shape[1]))

    def function(self, k: int) -> dolfinx.fem.Function:
        """Return a copy of the snapshot at times[k]."""
        function = dolfinx.fem.Function(self.space, name="u")
        function.x.array[:] = self.u[k]
        return function

    def chunks(self, width: int = 0) -> Iterator[Array]:
        """Yield u a few snapshots at a time, the same ones on every rank.

        They are fewer if each is to become `width` values on this rank.
        """
        comm = self.mesh.comm
        for rows in batches(
            range(self.times.size), greatest(int(max(width, self.u.shape[1])), comm)
        ):
            with together(comm):
                some = self.u[rows]
            yield some

    def extremes(self) -> tuple[float, float]:
        """Return the least and the largest value at any dof and time."""
        mine = [(u.min(initial=np.inf), u.max(initial=-np.inf)) for u in self.chunks()]
        lows, highs = np.concatenate(self.mesh.comm.allgather(mine)).T
        return lows.min(), highs.max()

    def mass(self) -> Array:
        """Return ∫ u dx, as [time]."""
        element = self.space.element.basix_element
        rule = Quadrature(self.domain, element, element.degree + self.domain.volume_degree)
        shares = rule.test_values(np.ones((1, rule.weights.size)))
        weights = np.bincount(self.dofmap.ravel(), shares.ravel(), self.u.shape[1])
        return total(np.concatenate([u @ weights for u in self.chunks()]), self.mesh.comm)

    def free_energy(
        self,
        kernel: Kernel | None = None,
        nu: float | None = None,
        potential: Potential | None = None,
    ) -> Array:
        """Return ν ∫ u log u + ½ ∫ u (Φ∗u) + ∫ u V, as [time]. Only growth can make it rise.

        Φ(r) = ∫₀ʳ φ, or ∫₁ʳ φ if φ is not integrable at 0: so φ = 1/r has Φ = log r.
        """
        kernel = self.kernel if kernel is None else kernel
        nu = self.nu if nu is None else number("nu", nu)
        if kernel is None or nu is None:
            missing = "kernel" if kernel is None else "nu"
            raise InputError(f"This density does not know its {missing}. Pass {missing}=.")
        interaction = Interaction(self.domain, self.space.element.basix_element, kernel, self.reach)
        weights = interaction.quadrature.weights
        potential = self.potential if potential is None else potential
        external = np.zeros_like(weights)
        if potential is not None:
            with together(self.mesh.comm):
                external = weights * potential_values(potential, interaction.quadrature.points)
        energies = [
            (nu * special.xlogy(u.clip(0), u.clip(0)) + u * interaction.potentials(u) / 2) @ weights
            + u @ external
            for some in self.chunks(weights.size)
            for u in [interaction.quadrature.values(some[:, self.dofmap])]
        ]
        gauge = interaction.far_potential() * self.mass() ** 2 / 2
        return total(np.concatenate(energies), self.mesh.comm) + gauge

    def __repr__(self) -> str:
        box = " × ".join(f"[{low:g}, {high:g}]" for low, high in self.domain.box.T)
        cells = self.mesh.topology.index_map(self.mesh.topology.dim).size_global
        return (
            f"MeshDensity({self.times.size} snapshots from t = {self.times[0]:g} to "
            f"{self.times[-1]:g}, degree {self.space.element.basix_element.degree} on {cells} "
            f"{self.mesh.topology.cell_name()} cells in {box})"
        )


def is_scalar_lagrange(space: object) -> bool:
    """Tell whether `space` is a DOLFINx space of scalar Lagrange elements."""
    return (
        isinstance(space, dolfinx.fem.FunctionSpace)
        and space.ufl_element().reference_value_shape == ()
        and space.ufl_element().family_name == "P"
    )
