"""Splines with fully repeated knots: priors that jump there, and the doubt about where."""

from itertools import pairwise

import numpy as np
from scipy import linalg

from ..core.bases import Basis, BSplines
from ..core.quadrature import gauss
from ..core.types import Array
from .penalties import Candidate


def positions(basis: Basis) -> Array:
    """Return the distances at which the basis can jump. Piecewise constants count as smooth."""
    if not isinstance(basis, BSplines) or basis.degree == 0:
        return np.zeros(0)
    knots, counts = np.unique(basis.knots, return_counts=True)
    return knots[1:-1][counts[1:-1] > basis.degree]


def with_jumps(basis: BSplines, at: Array, widths: Array) -> BSplines:
    """Return the splines with a jump at each of `at`, and knots `widths` apart around it."""
    breaks, added = basis.breaks, []
    for place, width in zip(at, widths, strict=True):
        near = place + width * np.array([-3, -1.5, 1.5, 3])
        breaks = breaks[(np.abs(breaks - place) > 4 * width) | np.isin(breaks, breaks[[0, -1]])]
        added += [np.full(basis.degree + 1, place), near[(near > 0) & (near < basis.reach)]]
    return BSplines.on(np.sort(np.concatenate([breaks, *added])), basis.degree)


def broken(basis: Basis, name: str, factor: Array, log_odds: float) -> list[Candidate]:
    """Return priors that jump, from a smooth one whose `factor` holds values at the basis's points.

    The pieces are independent, or so with φ = 0 past the last jump, or one curve with small steps.
    """
    (r, projection), at = basis.projection, positions(basis)
    pieces = []
    for ends in pairwise(np.searchsorted(r, [0, *at, np.inf])):
        inside = slice(*ends)
        pieces.append(projection[:, inside] @ np.linalg.qr(factor[inside].T, "r").T)
    sizes = np.linalg.norm(factor[np.searchsorted(r, at)], axis=1)
    steps = [0.3 * sizes * (r[:, None] < at) * (1 - r[:, None] / at) ** n for n in (0, 1)]
    where = ", ".join(f"{place:.4g}" for place in at)
    factors = {
        "in pieces that meet": np.hstack(pieces),
        "in pieces that end": np.hstack(pieces[:-1]),
        "with steps": projection @ np.hstack([factor, *steps]),
    }
    return [Candidate(f"{name}, {how} at {where}", L, log_odds) for how, L in factors.items()]


class Steps:
    """The splines nearest in L² to functions that break at any distance p."""

    def __init__(self, basis: BSplines) -> None:
        self.basis = basis
        self._inverse = np.linalg.inv(basis.gram(*gauss(basis.breaks, basis.degree + 1)))
        splines, change = basis, np.eye(basis.size)
        self._integrals = []
        for _ in range(3):
            splines, integrals = splines.antiderivative()
            change = integrals @ change
            change -= change[0]  # integrate from 0
            self._integrals.append((splines, change @ self._inverse))

    def __call__(self, p: Array, order: int = 0) -> Array:
        """Return the coefficients [size, p] of (1 − r/p)^order / order! up to p, and 0 beyond."""
        splines, change = self._integrals[order]
        return (splines(p) @ change).T / p**order

    def spikes(self, p: Array) -> Array:
        """Return the coefficients of δ(r − p), the derivative of a step by its position."""
        sides = self.basis(p) + self.basis(np.nextafter(p, 0))
        return self._inverse @ sides.T / 2


def heights(basis: BSplines) -> Array:
    """Return the matrix [jump, size] that gives φ just before each jump, less φ just after."""
    at = positions(basis)
    return basis(np.nextafter(at, 0)) - basis(at)


def doubt(basis: Basis, J: Array, y: Array, mean: Array, factor: Array, noise: float) -> Array:
    """Return the covariance that c gains because the jumps may lie elsewhere.

    The model is y = J c + noise with c = factor z, and z like the noise. A jump of height h that
    moves by Δ adds hΔ δ(r − p) to φ. That gives the law of Δ, and the rest of φ's response to it.
    """
    at = positions(basis)
    if not isinstance(basis, BSplines) or not at.size:
        return np.zeros((basis.size, basis.size))
    h, G = heights(basis) @ mean, J @ factor
    moves = np.column_stack([J @ Steps(basis).spikes(at) * h, y])
    stacked, moves = np.vstack([G, np.eye(G.shape[1])]), np.pad(moves, ((0, G.shape[1]), (0, 0)))
    orthogonal, triangle = linalg.qr(stacked, mode="economic")
    absorbed = orthogonal.T @ moves
    left = (moves - orthogonal @ absorbed) / np.sqrt(noise)
    room = np.diff(np.r_[0, at, basis.reach])
    room = np.minimum(room[:-1], room[1:]) / 2
    variance = np.linalg.inv(left[:, :-1].T @ left[:, :-1] + np.diag(room**-2))
    shift = variance @ left[:, :-1].T @ left[:, -1]
    variance += np.outer(shift, shift)
    response = factor @ linalg.solve_triangular(triangle, absorbed[:, :-1])
    # Within two standard deviations of p, the 95% band has to span both sides of the jump.
    distance = (basis.projection[0][:, None] - at) / np.sqrt(np.diag(variance))
    either = 0.6 * h / (1 + (distance / 2.5) ** 8)
    return response @ variance @ response.T + either @ either.T
