"""Hypothesis spaces: φ = Σ cᵢ φᵢ, with every φᵢ zero beyond the basis's reach."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from . import checks
from .errors import InputError
from .exploration import Exploration
from .quadrature import adaptive_breaks, gauss
from .types import Array, Kernel

LARGEST = 2000  # the inverse problem is dense, and no data determine this many coefficients


class Basis(ABC):
    """Functions of the distance, smooth between `breaks` that run from 0 to the reach."""

    breaks: Array
    size: int

    @property
    def reach(self) -> float:
        return float(self.breaks[-1])

    @abstractmethod
    def matrix(self, r: Array) -> Any:
        """Return φᵢ(r[n]) as a dense or sparse matrix [n, size]."""

    @abstractmethod
    def as_splines(self) -> "tuple[BSplines, Array]":
        """Return splines, and the matrix [spline, size] that expresses this basis in them."""

    def __call__(self, r: ArrayLike) -> Array:
        """Return φᵢ(r) as [*r.shape, size]."""
        r = np.asarray(r, dtype=float)
        return _dense(self.matrix(r.ravel())).reshape(*r.shape, self.size)

    def gram(self, r: Array, weights: Array) -> Array:
        """Return Σₙ weights[n] φᵢ(r[n]) φⱼ(r[n])."""
        values = self.matrix(r)
        return _dense(values.T @ (values * weights[:, None]))

    @cached_property
    def projection(self) -> tuple[Array, Array]:
        """Points, and the matrix [size, point] that maps a function's values to coefficients."""
        r = (np.arange(count := max(200, 4 * self.size)) + 0.5) * self.reach / count
        norms = np.linalg.norm(values := self(r), axis=0).clip(1e-300)
        return r, np.linalg.pinv(values / norms, rtol=1e-10) / norms[:, None]


@dataclass(frozen=True, init=False, eq=False, repr=False)
class BSplines(Basis):
    """`size` B-splines of any degree, with clamped uniform knots on [0, reach]."""

    knots: Array
    degree: int

    def __init__(self, reach: float, size: int = 40, degree: int = 3) -> None:
        reach = checks.number("reach", reach, positive=True)
        vars(self).update(vars(self.on(reach * _fractions(size, degree), degree)))

    @classmethod
    def on(cls, breaks: ArrayLike, degree: int = 3) -> Self:
        """Splines on the given sorted knots. Each repeat of a knot costs one smooth derivative."""
        degree = checks.integer("degree", degree, 0)
        breaks = checks.finite("knots", breaks).ravel()
        knots = np.r_[breaks[:1].repeat(degree), breaks, breaks[-1:].repeat(degree)]
        spans = knots[degree + 1 :] - knots[: -degree - 1]
        if breaks.size < 2 or breaks[0] != 0 or np.diff(breaks).min() < 0 or spans.min() <= 0:
            raise InputError(
                "The knots must be sorted and run from 0 to the reach. The ends may not repeat, "
                f"and no other knot may occur more than {degree + 1} times."
            )
        basis = object.__new__(cls)
        vars(basis).update(knots=knots, degree=degree, breaks=np.unique(breaks), size=spans.size)
        return basis

    @classmethod
    def logarithmic(cls, start: float, reach: float, size: int = 40, degree: int = 3) -> Self:
        """Splines with knots at 0 and in geometric progression from `start` to `reach`."""
        start = checks.number("start", start, positive=True)
        if checks.number("reach", reach) <= start:
            raise InputError(f"reach = {reach} must exceed start = {start}.")
        count = _fractions(size, degree).size - 1
        return cls.on(np.r_[0, np.geomspace(reach, start, count)[::-1]], degree)

    @classmethod
    def for_runs(cls, reach: float, runs: int, smoothness: int = 2, constant: float = 30.0) -> Self:
        """Even splines of degree s − 1 on n = C (M/log M)^(1/(2s+1)) intervals, for M runs.

        That balances bias and variance for kernels of smoothness s, when no prior does.
        """
        runs, degree = (
            checks.integer("runs", runs, 2),
            checks.integer("smoothness", smoothness, 1) - 1,
        )
        count = checks.number("constant", constant) * (runs / np.log(runs)) ** (
            1 / (2 * degree + 3)
        )
        return cls(reach, max(round(count), 1) + degree, degree)

    @classmethod
    def quantiles(cls, exploration: Exploration, size: int = 40, degree: int = 3) -> Self:
        """Splines with equal shares of ρ between their knots."""
        inner = exploration.quantile(_fractions(size, degree)[1:-1])
        return cls.on(np.r_[0, inner, exploration.support[1]], degree)

    def matrix(self, r: Array) -> sparse.csr_array:
        values, columns = self._nonzero(r)
        rows = (self.degree + 1) * np.arange(r.size + 1)
        return sparse.csr_array((values.ravel(), columns.ravel(), rows), (r.size, self.size))

    def __call__(self, r: ArrayLike) -> Array:
        # At a few points, building the sparse matrix would cost more than the values.
        r = np.asarray(r, dtype=float)
        values, columns = self._nonzero(r.ravel())
        dense = np.zeros((r.size, self.size))
        dense[np.arange(r.size)[:, None], columns] = values
        return dense.reshape(*r.shape, self.size)

    def _nonzero(self, r: Array) -> tuple[Array, np.ndarray]:
        """Return the values and the indices, [n, degree + 1], of the splines that cover r[n]."""
        # Cox and de Boor's recursion. SciPy has it, but costs more to import than a whole fit.
        p, t = self.degree, self.knots
        span = np.clip(np.searchsorted(t, r, "right") - 1, p, self.size - 1)
        values = np.zeros((p + 1, r.size))
        values[0] = (r >= 0) & (r <= self.reach)
        r = r.clip(0, self.reach)
        near = t.take(span + np.arange(1 - p, p + 1)[:, None])  # p knots on each side of r
        past = r - near[:p]
        for j in range(1, p + 1):
            rising = values[:j] * past[-j:] / (near[p : p + j] - near[p - j : p])
            values[:j] -= rising
            values[1 : j + 1] += rising
        return values.T, span[:, None] + np.arange(-p, 1)

    def as_splines(self) -> tuple["BSplines", Array]:
        return self, np.eye(self.size)

    def derivative(self) -> tuple["BSplines", Array]:
        """Return splines of one degree less, and the matrix that differentiates into them."""
        p, t = self.degree, self.knots
        spans = t[p + 1 : -1] - t[1 : -p - 1]
        if p == 0 or spans.min() == 0:
            raise InputError("These splines are not smooth enough. Raise their degree.")
        slopes = p * np.diff(np.eye(self.size), axis=0) / spans[:, None]
        return BSplines.on(t[p:-p], p - 1), slopes

    def antiderivative(self) -> tuple["BSplines", Array]:
        """Return splines of one degree more, and the matrix of the integral that ends at 0."""
        p, t = self.degree, self.knots
        areas = (t[p + 1 :] - t[: -p - 1]) / (p + 1)
        integrals = -np.triu(np.ones((self.size + 1, self.size))) * areas
        return BSplines.on(t[p : t.size - p], p + 1), integrals

    @cached_property
    def projection(self) -> tuple[Array, Array]:
        # Interpolation at Greville's points, moved off the knots so as to see both sides of a jump.
        windows = np.lib.stride_tricks.sliding_window_view(self.knots, self.degree + 2)
        r = windows.mean(axis=1)
        if self.degree > 0:
            r = 1e-6 * r + (1 - 1e-6) * windows[:, 1:-1].mean(axis=1)
        return r, np.linalg.inv(self(r))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, BSplines)
            and self.degree == other.degree
            and np.array_equal(self.knots, other.knots)
        )

    def __hash__(self) -> int:
        return hash(self.knots.tobytes())

    def __repr__(self) -> str:
        return f"BSplines(reach={self.reach:g}, size={self.size}, degree={self.degree})"


@dataclass(frozen=True, init=False, eq=False)
class Functions(Basis):
    """A list of vectorised functions of r, cut at `reach`. They may jump, or be singular at 0."""

    functions: tuple[Kernel, ...]

    def __init__(self, functions: Sequence[Kernel], reach: float) -> None:
        reach = checks.number("reach", reach, positive=True)
        if not isinstance(functions, Sequence) or not 0 < len(functions) <= LARGEST:
            raise InputError(f"functions must be a list of 1 to {LARGEST} functions of r.")
        breaks = [adaptive_breaks(f, reach, f"functions[{i}]") for i, f in enumerate(functions)]
        vars(self).update(
            functions=tuple(functions),
            breaks=np.unique(np.concatenate(breaks)),
            size=len(functions),
        )

    def matrix(self, r: Array) -> Array:
        inside = r.clip(1e-14 * self.reach, self.reach)
        values = np.column_stack([checks.kernel_values(f, inside) for f in self.functions])
        return values * (r <= self.reach)[:, None]

    def as_splines(self) -> tuple[BSplines, Array]:
        from scipy.sparse.linalg import spsolve

        # One polynomial between each pair of breaks.
        splines = BSplines.on(np.r_[0, self.breaks[1:-1].repeat(8), self.reach], 7)
        r, _ = gauss(self.breaks, 8)
        return splines, spsolve(splines.matrix(r), self(r)).reshape(r.size, self.size)


@dataclass(frozen=True, eq=False)
class Combinations(Basis):
    """The functions Σᵢ vectors[i, k] φᵢ of a parent basis, such as eigenfunctions."""

    parent: Basis
    vectors: Array

    def __post_init__(self) -> None:
        vars(self).update(breaks=self.parent.breaks, size=self.vectors.shape[1])

    def matrix(self, r: Array) -> Array:
        return self.parent.matrix(r) @ self.vectors

    def as_splines(self) -> tuple[BSplines, Array]:
        splines, change = self.parent.as_splines()
        return splines, change @ self.vectors


def _fractions(size: int, degree: int) -> Array:
    """Return even steps from 0 to 1, as many as `size` splines have distinct knots."""
    degree = checks.integer("degree", degree, 0)
    if checks.integer("size", size, degree + 1) > LARGEST:
        raise InputError(f"size = {size} is past the limit of {LARGEST}. Use fewer splines.")
    return np.linspace(0, 1, size - degree + 1)


def _dense(matrix: Any) -> Array:
    return matrix.toarray() if sparse.issparse(matrix) else matrix
