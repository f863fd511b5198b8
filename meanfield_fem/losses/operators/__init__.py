"""Operators R_φ[u] that are linear in a radial kernel φ, and what one is written with."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from ... import parallel
from ...convolution.lattice import Convolution
from ...convolution.nodes import Nodes
from ...core.checks import real_array
from ...core.errors import InputError
from ...core.quadrature import gauss
from ...core.types import Array, Kernel
from ..drifts import acting, drifts

__all__ = ["Field", "Integral", "Kernels", "MeanField", "NonlocalDiffusion", "Operator"]


class Field:
    """One input u at this rank's quadrature points: `values` [point].

    The shipped operators also take a stack of inputs, which is then the first axis of all arrays.
    """

    def __init__(self, nodes: Nodes, coefficients: Array) -> None:
        self._nodes, self._coefficients = nodes, coefficients
        self.values = _stacked(nodes.values, coefficients)

    @property
    def points(self) -> Array:
        """x [dim, point]."""
        return self._nodes.points.T

    @cached_property
    def gradient(self) -> Array:
        """∇u [dim, point]."""
        return _stacked(self._nodes.gradients, self._coefficients)


class Kernels:
    """Several kernels φᵢ, acting on any v[point] over the domain. Calls are collective.

    A wall cuts through the kink or jump that a kernel has at 0, which costs the lattice its order.
    On an interval the action on a constant is known, so v(x) times the error in that is taken off.
    """

    def __init__(self, nodes: Nodes, kernels: Kernel, breaks: Array) -> None:
        self._nodes, self._one = nodes, np.ones_like(nodes.weights)
        lattice, slabs = nodes.convolved, nodes.convolved_slabs
        self._convolution = Convolution(lattice, kernels, acting(nodes, breaks), slabs)
        self.size = self._convolution.size
        self._mends: list[Array | float] = [0.0, 0.0, self._convolution.spikes[:, None]]
        length = parallel.total(nodes.weights.sum(), nodes.comm)
        if nodes.lattice.periodic == (False,) and abs(length / np.ptp(nodes.walls) - 1) < 1e-6:
            mass, force, divergence = _on_interval(kernels, breaks, nodes.points, nodes.walls)
            self._mends = [
                mass - self.convolve(self._one),
                force[:, None] - self.force(self._one),
                divergence - self.divergence(self._one) + self._mends[2],
            ]

    def convolve(self, v: Array) -> Array:
        """Return ∫ φᵢ(|x − y|) v(y) dy, as [kernel, point]."""
        v = self._checked("convolve", v)
        return self._gathered(self._convolution.values, v) + self._mends[0] * v[..., None, :]

    @cached_property
    def mass(self) -> Array:
        """∫ φᵢ(|x − y|) dy, as [kernel, point]. It falls towards a wall."""
        return self.convolve(self._one)

    def force(self, v: Array) -> Array:
        """Return Kᵢ∗v, as [kernel, dim, point], where Kᵢ(x) = φᵢ(|x|) x/|x|."""
        nodes, v = self._nodes, self._checked("force", v)
        fields = _stacked(lambda v: drifts(nodes, self._convolution, nodes.spread_values(v)), v)
        return fields + self._mends[1] * v[..., None, None, :]

    def divergence(self, v: Array) -> Array:
        """Return ∇·(Kᵢ∗v), as [kernel, point]."""
        v = self._checked("divergence", v)
        return self._gathered(self._convolution.divergences, v) + self._mends[2] * v[..., None, :]

    def _checked(self, action: str, v: Array) -> Array:
        """Return v as doubles, one for each point: the compiled loops check no bounds."""
        name, points = f"v in phi.{action}(v)", self._one.size
        with parallel.together(self._nodes.comm):
            v = real_array(name, v)
            if v.ndim > 2 or v.shape[-1:] != (points,):
                raise InputError(
                    f"{name} must have a value for each of the {points:,} points, but has shape "
                    f"{v.shape}. Give it the shape of u.values."
                )
        return v

    def _gathered(self, convolve: Callable[[Array], Array], v: Array) -> Array:
        fields = convolve(self._nodes.spread_values(np.atleast_2d(v)))
        values = self._nodes.gather(fields.reshape(len(fields) * self.size, *fields.shape[2:]))
        return values.reshape(*v.shape[:-1], self.size, v.shape[-1])


def _stacked(function: Callable[[Array], Array], rows: Array) -> Array:
    """Apply a function of rows [j, n] to those, or to one row [n]."""
    return function(rows) if rows.ndim > 1 else function(rows[None])[0]


def _on_interval(kernels: Kernel, breaks: Array, x: Array, walls: Array) -> tuple[Array, ...]:
    """Return φᵢ∗1, Kᵢ∗1 and ∇·(Kᵢ∗1), each as [kernel, point], at x[point, 1]."""
    distances = np.abs(x.T - walls).clip(1e-9 * breaks[1])
    ends = np.union1d(breaks, distances.clip(max=breaks[-1]))
    r, weights = gauss(ends, 4)
    pieces = np.reshape(kernels(r), (r.size, -1)).T * weights
    integrals = pieces.cumsum(axis=1)[:, 3::4]
    within = integrals[:, np.searchsorted(ends[1:], distances.clip(max=breaks[-1]))]
    values = np.reshape(kernels(distances.ravel()), (*distances.shape, len(pieces)))
    return within.sum(axis=1), within[:, 0] - within[:, 1], values.sum(axis=0).T


class Operator(Protocol):
    """A function or an object that returns R_φᵢ[u] for all the kernels, as [kernel, point].

    One that links points only through `phi` may have the attribute `pointwise = True`. It is then
    given a rank's slab of a large grid, rather than all of it.
    """

    def __call__(self, phi: Kernels, u: Field, /) -> Array: ...


def is_pointwise(operator: Any) -> bool:
    """Does it say so itself? A subclass may link points that its parent does not."""
    own = {*vars(type(operator)), *getattr(operator, "__dict__", ())}
    return "pointwise" in own and bool(operator.pointwise)


@dataclass(frozen=True)
class Integral:
    """R_φ[u](x) = ∫ φ(|x − y|) u(y) dy."""

    pointwise = True

    def __call__(self, phi: Kernels, u: Field) -> Array:
        return phi.convolve(u.values)


@dataclass(frozen=True)
class NonlocalDiffusion:
    """R_φ[u](x) = ∫ φ(|x − y|) (u(y) − u(x)) dy, with y inside the domain."""

    pointwise = True

    def __call__(self, phi: Kernels, u: Field) -> Array:
        return phi.convolve(u.values) - phi.mass * u.values[..., None, :]


@dataclass(frozen=True)
class MeanField:
    """R_φ[u] = ∇·[u (K∗u)], where K(x) = φ(|x|) x/|x|."""

    pointwise = True

    def __call__(self, phi: Kernels, u: Field) -> Array:
        carried = np.einsum("...idp,...dp->...ip", phi.force(u.values), u.gradient)
        return carried + u.values[..., None, :] * phi.divergence(u.values)


SHIPPED: dict[str, Operator] = {
    type(operator).__name__: operator for operator in (Integral(), NonlocalDiffusion(), MeanField())
}
