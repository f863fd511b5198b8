"""Least squares at the data's nodes: Aᵢⱼ = mean of R_φᵢ[u] R_φⱼ[u], and bᵢ = mean of R_φᵢ[u] f."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg

from ... import parallel
from ...convolution.nodes import GridNodes, Nodes
from ...core.bases import Basis, BSplines
from ...core.equations import NormalEquations, Unknown
from ...core.errors import InputError
from ...core.exploration import Exploration
from ...core.grid import GridDensity
from ...core.limits import require_memory
from ...core.types import Array, Kernel
from . import Field, Kernels, Operator
from .data import OperatorData, name_of

PRECISION = 1e-6  # of the convolutions, relative to f
SHELLS = 48  # on which ρ is measured
SPARE = 10  # values beyond those that the fit uses up, from which to tell the noise


class Action:
    """An operator on the inputs `u`. Collective.

    A mesh is shared out in space. A grid's inputs are dealt out over the ranks of `across`.
    """

    def __init__(self, operator: Operator, u: Any, centred: bool, comm: parallel.Comm | None):
        self._operator = operator
        self.nodes: Nodes
        if isinstance(u, GridDensity):
            self.comm = self.across = parallel.world(comm)
            with parallel.together(self.comm):
                self.nodes = GridNodes(u, centred)
        else:
            from ...fem.nodes import MeshNodes

            self.nodes = MeshNodes(u)
            self.comm, self.across = self.nodes.comm, parallel.SELF

    def responses(self, kernels: Kernel, breaks: Array) -> Iterator[tuple[int, Array]]:
        """Yield k and R_φᵢ[uₖ] as [kernel, node]. Call it inside `parallel.together(across)`."""
        nodes, lattice = self.nodes, self.nodes.lattice
        points, size = max(nodes.comm.allgather(nodes.weights.size)), np.size(kernels(breaks[-1:]))
        require_memory(
            8.0 * size * (lattice.dim + 3) * (points + 2**lattice.dim * np.prod(lattice.shape)),
            f"Applying {size} kernels at {points:,} points",
            "Use a smaller basis or a coarser grid, or more ranks for a mesh.",
        )
        phi = Kernels(nodes, kernels, breaks)
        for k in parallel.share(nodes.times.size, self.across):
            values = self._operator(phi, Field(nodes, nodes.snapshots(k, k + 1)))
            with parallel.together(nodes.comm):
                shape = phi.size, nodes.weights.size
                if np.shape(values) != shape or not np.isfinite(values).all():
                    raise InputError(
                        f"{name_of(self._operator)} must return finite values [kernel, point] of "
                        f"shape {shape}. For input {k} it gave others, of shape {np.shape(values)}."
                    )
            yield k, nodes.at_nodes(values)

    def apply(self, kernel: Kernel, breaks: Array) -> Any:
        """Return R_φ[u], as a density like u."""
        with parallel.together(self.across):
            rows = [row[0] for _, row in self.responses(kernel, breaks)]
        return self.nodes.wrap(np.array([r for part in self.across.allgather(rows) for r in part]))


@dataclass(frozen=True)
class Moments:
    """Means of products of (R_φ₁[u], …, f): at `count` nodes, and between neighbouring nodes."""

    products: Array
    lagged: Array
    count: int

    def residual(self, c: Array) -> tuple[float, float]:
        """Return the mean square of f − Σ cᵢ R_φᵢ[u], and |correlation| between neighbours."""
        v = np.r_[-c, 1]
        square = max(v @ self.products @ v, 0) + PRECISION**2 * self.products[-1, -1] + 1e-300
        return float(square), float(min(abs(v @ self.lagged @ v) / square, 1))


class Regression(Action):
    """One set of pairs. All calls are collective."""

    def __init__(self, data: OperatorData, comm: parallel.Comm | None = None) -> None:
        super().__init__(data.operator, data.u, data.centred, comm)
        self.data = data
        self.count = int(parallel.total(self.nodes.owned, self.nodes.comm)) * data.u.times.size

    @cached_property
    def exploration(self) -> Exploration:
        """ρ(r) ∝ Σₖ ∫ |gₖ(x, r)| dx, where R_φ[uₖ](x) = ∫ φ(r) gₖ(x, r) dr.

        g is the response to a thin shell, so an operator need not state it.
        """
        nodes = self.nodes
        r = np.linspace(
            0, nodes.diameter, int(np.clip(nodes.diameter / nodes.resolution, 4, SHELLS))
        )
        hats, sizes = BSplines.on(r, 1), np.zeros(r.size)
        with parallel.together(self.across):
            for _, rows in self.responses(hats, r):
                sizes += np.abs(rows[:, : nodes.owned]).sum(axis=1)
        sizes = parallel.total(sizes, self.comm)
        if not sizes.max() > 0:
            raise InputError(
                "The operator is zero on these inputs, for any φ. Give other inputs u."
            )
        sizes[[0, -1]] *= 2  # half hats
        end = np.flatnonzero(sizes > PRECISION * sizes.max())[-1] + 2
        fine = np.linspace(0, r[:end][-1], 1025)
        return Exploration(fine, np.interp(fine, r, sizes))

    def roughness(self) -> float:
        """Return the noise level of the first few inputs, from 8th differences. 0 on a mesh."""
        if self.data.mesh:
            return 0.0
        u = self.data.u.snapshots(0, 8)
        axis = 1 + int(np.argmax(u.shape[1:]))
        if u.shape[axis] <= 8 or not u.any():
            return 0.0
        # The median ignores steps and kinks. For unit noise it is 0.6745 √C(16, 8).
        return float(np.median(np.abs(np.diff(u, 8, axis))) / 76.5 / np.sqrt(np.mean(u**2)))

    def moments(self, kernels: Kernel, breaks: Array) -> Moments:
        nodes, size = self.nodes, np.size(kernels(breaks[-1:])) + 1
        sums, (left, right) = np.zeros((2, size, size)), nodes.neighbours
        with parallel.together(self.across):
            for k, rows in self.responses(kernels, breaks):
                rows = np.vstack([rows, nodes.read(self.data.f, k)])
                own = rows[:, : nodes.owned]
                sums[0] += own @ own.T
                for start in range(0, left.size, 4096):
                    part = slice(start, start + 4096)
                    sums[1] += rows[:, left[part]] @ rows[:, right[part]].T
        products, lagged = parallel.total(sums, self.comm)
        links = max(parallel.total(left.size, nodes.comm) * nodes.times.size, 1)
        return Moments(products / self.count, lagged / links, self.count)

    def assemble(self, basis: Basis) -> NormalEquations:
        """Return the loss, with the covariance of b that the least-squares residual shows."""
        moments = self.moments(basis, basis.breaks)
        A, b = moments.products[:-1, :-1], moments.products[:-1, -1]
        if not moments.products[-1, -1] > 0:
            raise InputError("f is zero everywhere. Check that the right array was given.")
        inverse, rank = linalg.pinvh(A, rtol=1e-13, return_rank=True)
        if self.count < rank + SPARE:
            raise InputError(
                f"{self.count} values of f cannot show both their noise and {basis.size} "
                "coefficients. Give more pairs, or a smaller basis."
            )
        square, correlation = moments.residual(inverse @ b)
        # Correlated errors, such as those of discretisation, average out as fewer independent ones.
        alike = ((1 + correlation) / max(1 - correlation, 1e-6)) ** self.nodes.lattice.dim
        variance = square * min(alike / (self.count - rank), 1)
        unknown = Unknown(basis, self.exploration, resolution=self.nodes.resolution)
        return NormalEquations(A, b, (unknown,), variance * A, self.count, calibrated=True)
