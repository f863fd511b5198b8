"""The quadratic loss cᵀAc − 2bᵀc + const, in which every kind of data ends."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
from scipy import linalg

from . import checks
from .bases import Basis, Combinations
from .errors import InputError
from .exploration import Exploration
from .types import Array


@dataclass(frozen=True, eq=False)
class Unknown:
    """A function to be learned: its basis, and the distances at which the data probe it."""

    basis: Basis
    exploration: Exploration
    name: str = "kernel"
    resolution: float = 0.0
    """The data show nothing finer than this distance."""

    @cached_property
    def gram(self) -> Array:
        """Bᵢⱼ = ⟨φᵢ, φⱼ⟩ in L²(ρ)."""
        degree = getattr(self.basis, "degree", 3)
        return self.basis.gram(*self.exploration.rule(self.basis.breaks, degree + 1))


@dataclass(frozen=True)
class Spectrum:
    """Eigenpairs A ψₖ = λₖ B ψₖ, largest first, with vectors[:, k] orthonormal in L²(ρ)."""

    values: Array
    vectors: Array

    @classmethod
    def of(cls, A: Array, B: Array) -> "Spectrum":
        """Solve the pencil on the range of B. Negative eigenvalues are round-off, and become 0."""
        norms = np.sqrt(np.diag(B))
        scale = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
        sizes, directions = linalg.eigh(scale[:, None] * B * scale)
        kept = sizes > 1e-12 * sizes[-1]
        frame = scale[:, None] * directions[:, kept] / np.sqrt(sizes[kept])
        values, vectors = linalg.eigh(frame.T @ A @ frame)
        return cls(values[::-1].clip(0), frame @ vectors[:, ::-1])


@dataclass(frozen=True, eq=False, repr=False)
class NormalEquations:
    """A c = b, for the coefficients of the `unknowns` in turn, and then the named `scalars`.

    A and b are means over data of the total `weight`, so `+` is a weighted mean. `covariance` is
    that of b. If it is not `calibrated` it is known only up to a factor, which the solver
    estimates, knowing that the loss is no more accurate than its relative `precision`.
    """

    A: Array
    b: Array
    unknowns: tuple[Unknown, ...]
    covariance: Array
    weight: float = 1.0
    calibrated: bool = False
    scalars: tuple[str, ...] = ()
    precision: float = 1e-6
    tests: Array | None = None
    """Columns v for which vᵀ(Ac − b) = 0 can be relied on, if not all can."""

    @property
    def basis(self) -> Basis:
        """The basis of the first unknown."""
        return self.unknowns[0].basis

    @property
    def exploration(self) -> Exploration:
        """ρ of the first unknown."""
        return self.unknowns[0].exploration

    @cached_property
    def B(self) -> Array:
        """The Gram matrix in L²(ρ), with a block for each unknown, and the identity for scalars."""
        return linalg.block_diag(*(u.gram for u in self.unknowns), np.eye(len(self.scalars)))

    @property
    def blocks(self) -> list[slice]:
        """Where each unknown's coefficients lie."""
        ends = accumulate((unknown.basis.size for unknown in self.unknowns), initial=0)
        return [slice(*pair) for pair in pairwise(ends)]

    def spectrum(self) -> Spectrum:
        """Return the eigenpairs of the data's operator on L²(ρ), with the scalars held fixed."""
        functions = slice(self.blocks[-1].stop)
        return Spectrum.of(self.A[functions, functions], self.B[functions, functions])

    def eigenbasis(self, size: int) -> Combinations:
        """Return the `size` functions that the data see best, as a basis for the first unknown."""
        block = self.blocks[0]
        vectors = Spectrum.of(self.A[block, block], self.B[block, block]).vectors
        if checks.integer("size", size, 1) > vectors.shape[1]:
            raise InputError(
                f"There are {vectors.shape[1]} eigenfunctions, not {size}. Ask for fewer."
            )
        return Combinations(self.basis, vectors[:, :size])

    def __add__(self, other: "NormalEquations") -> "NormalEquations":
        if not isinstance(other, NormalEquations):
            return NotImplemented
        if self._layout() != other._layout():
            raise InputError(
                "Only equations for the same unknowns add. Assemble both with one basis and one "
                "method, and with nu either given for both or estimated for both."
            )
        weight = self.weight + other.weight
        p, q = self.weight / weight, other.weight / weight
        return replace(
            self,
            A=p * self.A + q * other.A,
            b=p * self.b + q * other.b,
            unknowns=tuple(
                replace(
                    mine,
                    exploration=Exploration.mean([(mine.exploration, p), (theirs.exploration, q)]),
                )
                for mine, theirs in zip(self.unknowns, other.unknowns, strict=True)
            ),
            covariance=p**2 * self.covariance + q**2 * other.covariance,
            weight=weight,
            tests=min(self.tests, other.tests, key=lambda v: np.inf if v is None else v.size),
            precision=max(self.precision, other.precision),
        )

    def __radd__(self, other: object) -> "NormalEquations":
        """Let the built-in `sum` start from 0."""
        return self if other == 0 else NotImplemented

    def _layout(self) -> tuple[object, ...]:
        return [(u.name, u.basis) for u in self.unknowns], self.scalars, self.calibrated

    def __repr__(self) -> str:
        names = [f"{u.name}: {u.basis.size} coefficients" for u in self.unknowns]
        return f"NormalEquations({', '.join([*names, *self.scalars])}; weight {self.weight:g})"
