"""Operators R_φ[u] that are linear in a radial kernel φ, and what one is written with."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from ...convolution.lattice import Convolution
from ...convolution.nodes import Nodes
from ...core.types import Array, Kernel
from ..drifts import acting, drifts

__all__ = ["Field", "Integral", "Kernels", "MeanField", "NonlocalDiffusion", "Operator"]


class Field:
    """One input u at this rank's quadrature points: `values` [point]."""

    def __init__(self, nodes: Nodes, coefficients: Array) -> None:
        self._nodes, self._coefficients = nodes, coefficients
        self.values = nodes.values(coefficients)[0]

    @property
    def points(self) -> Array:
        """x [dim, point]."""
        return self._nodes.points.T

    @cached_property
    def gradient(self) -> Array:
        """∇u [dim, point]."""
        return self._nodes.gradients(self._coefficients)[0]


class Kernels:
    """Several kernels φᵢ, acting on any v[point] over the domain. Collective on a mesh."""

    def __init__(self, nodes: Nodes, kernels: Kernel, breaks: Array) -> None:
        self._nodes = nodes
        self._convolution = Convolution(nodes.lattice, kernels, acting(nodes, breaks))
        self.size = self._convolution.size

    def convolve(self, v: Array) -> Array:
        """Return ∫ φᵢ(|x − y|) v(y) dy, as [kernel, point]."""
        return self._nodes.gather(self._convolution.values(self._masses(v))[0])

    @cached_property
    def mass(self) -> Array:
        """∫ φᵢ(|x − y|) dy, as [kernel, point]. It falls towards a wall."""
        return self.convolve(np.ones_like(self._nodes.weights))

    def force(self, v: Array) -> Array:
        """Return Kᵢ∗v, as [kernel, dim, point], where Kᵢ(x) = φᵢ(|x|) x/|x|."""
        return drifts(self._nodes, self._convolution, self._masses(v))[0]

    def divergence(self, v: Array) -> Array:
        """Return ∇·(Kᵢ∗v), as [kernel, point]."""
        spread = self._nodes.gather(self._convolution.divergences(self._masses(v))[0])
        return spread + self._convolution.spikes[:, None] * v

    def _masses(self, v: Array) -> Array:
        return self._nodes.spread_values(v[None])


class Operator(Protocol):
    """A function or an object that returns R_φᵢ[u] for all the kernels, as [kernel, point]."""

    def __call__(self, phi: Kernels, u: Field, /) -> Array: ...


@dataclass(frozen=True)
class Integral:
    """R_φ[u](x) = ∫ φ(|x − y|) u(y) dy."""

    def __call__(self, phi: Kernels, u: Field) -> Array:
        return phi.convolve(u.values)


@dataclass(frozen=True)
class NonlocalDiffusion:
    """R_φ[u](x) = ∫ φ(|x − y|) (u(y) − u(x)) dy, with y inside the domain."""

    def __call__(self, phi: Kernels, u: Field) -> Array:
        return phi.convolve(u.values) - phi.mass * u.values


@dataclass(frozen=True)
class MeanField:
    """R_φ[u] = ∇·[u (K∗u)], where K(x) = φ(|x|) x/|x|."""

    def __call__(self, phi: Kernels, u: Field) -> Array:
        carried = np.einsum("idp,dp->ip", phi.force(u.values), u.gradient)
        return carried + u.values * phi.divergence(u.values)


SHIPPED: dict[str, Operator] = {
    type(operator).__name__: operator for operator in (Integral(), NonlocalDiffusion(), MeanField())
}
