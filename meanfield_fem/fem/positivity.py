"""Local, conservative repairs that keep a high-order density from going negative."""

import numpy as np

from ..core.types import Array
from ..parallel import total
from .bernstein import Bernstein
from .domain import largest
from .galerkin import Galerkin

ROUNDS = 6  # of borrowing from neighbours


class Positivity:
    """Works on states u[unknown] through their Bernstein coefficients. Calls are collective."""

    def __init__(self, galerkin: Galerkin) -> None:
        self._galerkin, self._unknowns = galerkin, galerkin.unknowns
        self._comm = galerkin.domain.comm
        self._basis = Bernstein(galerkin.element, galerkin.domain.simplex)
        self._table = self._basis.tabulate(galerkin.quadrature.reference)
        self._shares = galerkin.quadrature.cell_weights @ self._table
        self._volumes = self._sum(self._shares)

    def fit(self, nodal: Array, values: Array) -> Array:
        """Return the state for a function with those values at nodes [cell, node] and [point].

        It has the function's mass. It is of full order where the function is smooth, and a local
        average, which cannot overshoot, in cells that hold a jump.
        """
        rule = self._galerkin.quadrature
        values = values.reshape(rule.cell_weights.shape)
        misfit = values - nodal @ rule.basis.T
        rough = _rows(np.abs(misfit) > 0.02 * largest(values, self._comm))
        span = np.ptp(np.hstack([nodal[rough], values[rough]]), axis=1)
        rough = rough[np.abs(misfit[rough]).max(axis=1) > 0.1 * span]
        smooth = self._shares * (nodal @ self._basis.from_nodal)
        misfit[rough], smooth[rough] = values[rough], 0
        moments = (misfit * rule.cell_weights) @ self._table + smooth
        return self._to_state(self._sum(moments) / self._volumes)

    def lift(self, u: Array, depth: float) -> Array:
        """Return u with the same mass, and nowhere below −depth, between the nodes too.

        Cells that dip lower are raised to 0 at the cost of their neighbours, and the others are
        left as they are. What the neighbours cannot give is taken from the whole, in proportion.
        If no cell dips, the result is u itself.
        """
        cells = self._cells(u) @ self._basis.from_nodal
        if not total(self._dips(cells, depth)[0].size, self._comm):
            return u
        coefficients = self._unknowns.average(cells[None])[:, 0]
        mass = total(self._volumes @ coefficients, self._comm)
        for rounds_left in range(ROUNDS, -1, -1):
            dips, needed = self._dips(self._cells(coefficients), depth)
            if not total(dips.size, self._comm):
                break
            fractions = np.zeros((1, len(cells), 1))
            # Paying for a partial lift brings back a smaller dip, so later rounds lift in full.
            fractions[0, dips, 0] = needed if rounds_left > ROUNDS - 2 else 1
            raised = self._unknowns.largest(fractions)[:, 0] * (-coefficients).clip(0)
            coefficients += raised
            if rounds_left:
                coefficients -= self._borrow(raised * self._volumes, coefficients.clip(0))
        return self._to_state(coefficients * mass / total(self._volumes @ coefficients, self._comm))

    def _dips(self, cells: Array, depth: float) -> tuple[np.ndarray, Array]:
        """Return the cells that may dip below −depth, and the part of their negative
        coefficients that must go for them to be positive."""
        suspects = _rows(cells < -depth)
        pieces = cells[suspects] @ self._basis.to_pieces
        deep = pieces.min(axis=1) < -depth
        room = (-cells[suspects[deep]]).clip(0) @ self._basis.to_pieces
        return suspects[deep], (-pieces[deep] / np.maximum(room, 1e-3 * depth)).max(axis=1).clip(
            max=1
        )

    def _borrow(self, debts: Array, available: Array) -> Array:
        """Return what each coefficient gives so that its neighbours' debts of mass are paid."""
        nearby = self._around(available * self._volumes)
        asked = debts / np.maximum(nearby, np.maximum(debts, np.finfo(float).tiny))
        return available * self._around(asked).clip(max=1)

    def _around(self, values: Array) -> Array:
        """Return, for each unknown, the sum of the values in all of its cells."""
        cells = self._cells(values)
        return self._sum(np.broadcast_to(cells.sum(axis=1, keepdims=True), cells.shape))

    def _to_state(self, coefficients: Array) -> Array:
        return self._unknowns.average(self._cells(coefficients)[None] @ self._basis.to_nodal)[:, 0]

    def _cells(self, values: Array) -> Array:
        return self._unknowns.cells(values[:, None])[0]

    def _sum(self, cells: Array) -> Array:
        return self._unknowns.assemble(cells[None])[:, 0]


def _rows(flags: np.ndarray) -> np.ndarray:
    """Return the rows with any flag set. NumPy is slow to reduce short rows."""
    return np.flatnonzero(flags @ np.ones(flags.shape[1], np.float32))
