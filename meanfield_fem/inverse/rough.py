"""Give the basis knots where φ jumps, and solve again."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import linalg

from ..core.bases import Basis, BSplines
from ..core.equations import NormalEquations
from ..core.quadrature import gauss
from . import jumps
from .estimate import Estimate
from .jump_search import Search


def sharpen(
    assemble: Callable[[Basis], NormalEquations],
    equations: NormalEquations,
    estimate: Estimate,
    solve: Callable[[NormalEquations], Estimate],
    rounds: int = 2,
) -> tuple[NormalEquations, Estimate]:
    """Return the equations and the estimate in a basis that jumps where the first unknown does.

    `assemble` is called at most `rounds` times, and never without a sign of a jump. Unless the
    evidence clearly favours jumps, the inputs come back. Equal inputs give equal calls, so the two
    functions may be collective.
    """
    basis = equations.basis
    if not isinstance(basis, BSplines) or basis.degree == 0 or jumps.positions(basis).size:
        return equations, estimate
    search = Search(equations, estimate)
    model = search.discover()
    for remaining in reversed(range(rounds)):
        if not model.at.size:
            break
        placed, widths = model.at, search.widths(model)
        sharper = assemble(jumps.with_jumps(basis, placed, widths))
        search = Search(sharper, estimate, basis)
        model = search.confirm(model)
        # Among the close knots, the equations already hold all that a jump's move would change.
        close = (np.abs(model.at[:, None] - placed) <= 3 * widths).any(axis=1)
        if model.at.size and (close.all() or not remaining):
            sharper = _rebased(sharper, jumps.with_jumps(basis, model.at, search.widths(model)))
            return sharper, solve(sharper)
    return equations, estimate


def _rebased(equations: NormalEquations, basis: BSplines) -> NormalEquations:
    """Return the equations for the nearest functions, in the old basis, to those of a new one."""
    first, *others = equations.unknowns
    r, weights = gauss(np.union1d(first.basis.breaks, basis.breaks), basis.degree + 1)
    mixed = (first.basis(r).T * weights) @ basis(r)
    rest = np.eye(equations.b.size - first.basis.size)
    change = linalg.block_diag(np.linalg.solve(first.basis.gram(r, weights), mixed), rest)
    tests = equations.tests
    if tests is not None:
        tests = linalg.block_diag(np.linalg.solve(basis.gram(r, weights), mixed.T), rest) @ tests
    return replace(
        equations,
        A=change.T @ equations.A @ change,
        b=change.T @ equations.b,
        unknowns=(replace(first, basis=basis), *others),
        covariance=change.T @ equations.covariance @ change,
        tests=tests,
    )
