"""Least squares at the data's nodes: Aᵢⱼ = mean of R_φᵢ[u] R_φⱼ[u], and bᵢ = mean of R_φᵢ[u] f."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
from scipy import linalg

from ... import parallel
from ...convolution.nodes import GridNodes, Nodes
from ...convolution.slabs import worth_sharing
from ...core.bases import Basis, BSplines
from ...core.equations import NormalEquations, Unknown
from ...core.errors import InputError
from ...core.exploration import Exploration
from ...core.grid import GridDensity
from ...core.limits import require_memory
from ...core.snapshots import slices
from ...core.types import Array, Kernel
from . import SHIPPED, Field, Kernels, Operator, is_pointwise
from .data import OperatorData, name_of

PRECISION = 1e-6  # of the convolutions, relative to f
SHELLS = 48  # on which ρ is measured
SHAPES = 30  # over which errors of discretisation are taken to spread
STACK = 2**16  # numbers in the responses that are made together
SPARE = 10  # values beyond those that the fit uses up, from which to tell the noise


class Fitted(Protocol):
    """A kernel in the span of a basis."""

    @property
    def basis(self) -> Basis: ...

    def __call__(self, r: Array, /) -> Array: ...


class Action:
    """An operator on the inputs `u`. Collective.

    A mesh is shared out in space, and so is a large grid if the operator is pointwise. Another
    grid's inputs are dealt out over the ranks of `across`. Its `scheme` goes to `GridNodes`.
    """

    def __init__(
        self, operator: Operator, u: Any, centred: bool, comm: parallel.Comm | None, **scheme: bool
    ) -> None:
        self._operator = operator
        self._inputs: Array | None = None  # [k, node], if they stand in for u
        self.nodes: Nodes
        if isinstance(u, GridDensity):
            self.comm = comm = parallel.world(comm)
            shared = is_pointwise(operator) and worth_sharing(u.u.shape[1:], comm)
            self.across = parallel.SELF if shared else comm
            with parallel.together(self.across):
                self.nodes = GridNodes(u, comm if shared else parallel.SELF, centred, **scheme)
        else:
            from ...fem.nodes import MeshNodes

            self.nodes = MeshNodes(u)
            self.comm, self.across = self.nodes.comm, parallel.SELF

    def responses(
        self, kernels: Kernel, breaks: Array, inputs: Array | None = None
    ) -> Iterator[tuple[int, Array]]:
        """Yield k and R_φᵢ[uₖ] as [kernel, node], for u or else for inputs[k, node].

        Call it inside `parallel.together(across)`.
        """
        nodes, lattice = self.nodes, self.nodes.convolved
        points = parallel.greatest(nodes.weights.size, nodes.comm)
        size = np.size(kernels(breaks[-1:]))
        padded = 2**lattice.dim * np.prod(lattice.shape) / nodes.convolved_slabs.comm.size
        with parallel.together(nodes.comm):
            require_memory(
                8.0 * size * (lattice.dim + 3) * (points + padded),
                f"Applying {size} kernels at {points:,} points",
                "Use a smaller basis or a coarser grid, or more ranks.",
            )
        phi, inputs = Kernels(nodes, kernels, breaks), self._inputs if inputs is None else inputs
        mine = parallel.share(nodes.times.size if inputs is None else len(inputs), self.across)
        stacks = type(self._operator) in map(type, SHIPPED.values())
        for some in slices(mine, STACK // (size * points) if stacks else 1):
            if inputs is None:
                with parallel.together(nodes.comm):
                    u = nodes.snapshots(some.start, some.stop)
            else:
                u = nodes.from_nodes(inputs[some])
            field = Field(nodes, u if stacks else u[0])
            values = self._operator(phi, field)
            with parallel.together(nodes.comm):
                shape = *field.values.shape[:-1], size, nodes.weights.size
                if np.shape(values) != shape or not np.isfinite(values).all():
                    raise InputError(
                        f"{name_of(self._operator)} must return finite values [kernel, point] of "
                        f"shape {shape[-2:]}. For input {some.start}{' or later' * (len(u) > 1)} "
                        f"it gave others, of shape {np.shape(values)[stacks:]}."
                    )
            rows = nodes.at_nodes(np.reshape(values, (len(u) * size, nodes.weights.size)))
            yield from enumerate(rows.reshape(len(u), size, rows.shape[1]), some.start)

    def apply(self, phi: Fitted, inputs: Array | None = None) -> Array:
        """Return R_φ[uₖ] as [k, node], for u or else for inputs[k, node]."""
        with parallel.together(self.across):
            rows = [row[0] for _, row in self.responses(phi, phi.basis.breaks, inputs)]
        return np.array(parallel.joined(rows, self.across))

    def read(self, field: Any) -> Array:
        """Return a density on the same nodes as [k, node]."""
        with parallel.together(self.comm):
            return np.array([self.nodes.read(field, k) for k in range(field.times.size)])


@dataclass(frozen=True)
class Residual:
    """f − R_φ[u]: its mean `square` and `kurtosis`, and two sizes relative to f.

    `level` is that of all of it, and `pattern` that of what neighbours share beyond chance.
    """

    square: float
    kurtosis: float
    level: float
    pattern: float


class Regression(Action):
    """One set of pairs. All calls are collective."""

    def __init__(
        self, data: OperatorData, comm: parallel.Comm | None = None, **scheme: bool
    ) -> None:
        super().__init__(data.operator, data.u, data.centred, comm, **scheme)
        self._smooth = isinstance(self.nodes, GridNodes) and self.nodes.smooth
        self.data = data
        self.count = int(parallel.total(self.nodes.owned, self.nodes.comm)) * data.u.times.size
        self._errors = np.zeros((0, data.u.times.size, self.nodes.owned))
        self._expected = self._inexact = 0.0
        links = parallel.total(self.nodes.neighbours.shape[1], self.nodes.comm)
        self._links = max(links * data.u.times.size, 1)

    @property
    def u(self) -> Array:
        """The inputs [pair, node]."""
        return self.read(self.data.u) if self._inputs is None else self._inputs

    def given(self, inputs: Array) -> Self:
        """Return the same outputs, paired with inputs[pair, node]."""
        other = copy(self)
        other._inputs, other.exploration = inputs, self.exploration
        other._errors, other._expected = self._errors[:0], 0.0
        return other

    def doubt(self, phi: Fitted, draws: Array) -> float:
        """From now on, allow for errors in u like the draws[draw, pair, node].

        Return the mean square of what they add to f.
        """
        u = self.u
        outputs = self.apply(phi, np.vstack([u, *(u + draws)])).reshape(len(draws) + 1, *u.shape)
        self._errors = (outputs[1:] - outputs[0])[..., : self.nodes.owned] / np.sqrt(len(draws))
        self._expected = self._mean(np.sum(self._errors**2, axis=0))
        return self._expected

    def gauge(self, phi: Fitted) -> float:
        """From now on, allow for the errors of discretisation that a rival scheme shows at φ.

        A fit absorbs much of them, so its residual does not. Return the variance of b over A that
        they add. Only smooth inputs on a grid have a rival.
        """
        if self._smooth:
            data = self.data
            rival = Action(data.operator, data.u, data.centred, self.comm, smooth=True, rival=True)
            rival._inputs = self._inputs
            self._inexact = self.distance(rival, phi) / SHAPES
        return self._inexact

    def distance(self, other: Action, phi: Fitted) -> float:
        """Return the mean square of the difference between the two outputs at φ."""
        return self._mean((other.apply(phi) - self.apply(phi)) ** 2)

    def residual(self, phi: Fitted) -> Residual:
        f = self.read(self.data.f)
        rest, size, (left, right) = f - self.apply(phi), self._mean(f**2), self.nodes.neighbours
        square = self._mean(rest**2) + PRECISION**2 * size
        lagged = parallel.total(np.sum(rest[:, left] * rest[:, right]), self.nodes.comm)
        shared = self._split(square, lagged / self._links)[1]
        shared *= shared > 4 * square / np.sqrt(self.count)
        # The doubt about u is known to be greatest at the walls.
        scaled = rest[:, : self.nodes.owned] ** 2 / (square + np.sum(self._errors**2, axis=0))
        kurtosis = self._mean(scaled**2) / max(self._mean(scaled) ** 2, 1e-300)
        return Residual(square, kurtosis, (square / size) ** 0.5, (shared / size) ** 0.5)

    def _mean(self, values: Array) -> float:
        own = values[:, : self.nodes.owned]
        return float(parallel.total(own.sum(), self.nodes.comm) / self.count)

    def _split(self, square: float, lagged: float) -> tuple[float, float]:
        """Return the parts of a mean square that are each node's own, and that neighbours share.

        What the doubt about u may account for is left out.
        """
        shared = min(abs(float(lagged)), square)
        return square - shared, max(shared - 2 * self._expected, shared / 100)

    @cached_property
    def exploration(self) -> Exploration:
        """ρ(r) ∝ Σₖ ∫ |gₖ(x, r)| dx, where R_φ[uₖ](x) = ∫ φ(r) gₖ(x, r) dr.

        g is the response to a thin shell, so an operator need not state it.
        """
        nodes = self.nodes
        step = min(nodes.resolution, *nodes.convolved.spacing)
        r = np.linspace(0, nodes.diameter, int(np.clip(nodes.diameter / step, 4, SHELLS)))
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
        sizes[0] = max(3 * sizes[0] - sizes[1], 0) / 2  # the first one's centre is off 0
        end = np.flatnonzero(sizes > PRECISION * sizes.max())[-1] + 2
        fine = np.linspace(0, r[:end][-1], 1025)
        return Exploration(fine, np.interp(fine, r, sizes))

    def _moments(self, basis: Basis) -> tuple[Array, Array, Array]:
        """Return the means of products of (R_φ₁[u], …, f), at a node and between neighbours.

        The third matrix is the covariance that the doubt about u gives b.
        """
        nodes, (left, right) = self.nodes, self.nodes.neighbours
        sums = np.zeros((2, basis.size + 1, basis.size + 1))
        moves = np.zeros((*self._errors.shape[:2], basis.size))
        with parallel.together(self.across):
            for k, responses in self.responses(basis, basis.breaks):
                rows = np.empty((responses.shape[1], basis.size + 1))  # by node, to pick them fast
                with parallel.together(nodes.comm):
                    rows[:, :-1], rows[:, -1] = responses.T, nodes.read(self.data.f, k)
                own = rows[: nodes.owned]
                sums[0] += own.T @ own
                moves[:, k] = self._errors[:, k] @ own[:, :-1]
                for part in slices(range(left.size), 4096):
                    sums[1] += rows.take(left[part], 0).T @ rows.take(right[part], 0)
        products, lagged = parallel.total(sums, self.comm)
        moves = parallel.total(moves, self.comm).reshape(-1, basis.size) / self.count
        return products / self.count, lagged / self._links, moves.T @ moves

    def assemble(self, basis: Basis) -> NormalEquations:
        """Return the loss, with the covariance of b that the least-squares residual shows."""
        products, lagged, carried = self._moments(basis)
        A, b, size = products[:-1, :-1], products[:-1, -1], products[-1, -1]
        if not size > 0:
            raise InputError("f is zero everywhere. Check that the right array was given.")
        inverse, rank = linalg.pinvh(A, rtol=1e-13, return_rank=True)
        if self.count < rank + SPARE:
            raise InputError(
                f"{self.count} values of f cannot show both their noise and {basis.size} "
                "coefficients. Give more pairs, or a smaller basis."
            )
        v = np.r_[-inverse @ b, 1]
        own, shared = self._split(max(v @ products @ v, 0) + PRECISION**2 * size, v @ lagged @ v)
        # Correlated errors, such as those of discretisation, average out as fewer independent ones.
        alike = (1 + 2 * shared / max(own, 1e-6 * shared)) ** self.nodes.lattice.dim
        variance = (own + shared) * min(alike / (self.count - rank), 1)
        unknown = Unknown(basis, self.exploration, resolution=self.nodes.resolution)
        covariance = (variance + self._inexact) * A + carried
        return NormalEquations(A, b, (unknown,), covariance, self.count, calibrated=True)
