"""The search for the jumps of φ, by their evidence.

The model is φ = f + Σⱼ gⱼ(r) [r < pⱼ], with f a Gaussian process and each gⱼ a quadratic. Splines
can imitate a step at any pⱼ as far as the data see it, so the search itself needs no assembly.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from ..core.bases import BSplines
from ..core.equations import NormalEquations
from ..core.types import Array
from . import jumps
from .estimate import Estimate
from .priors import Prior, family, hard_cores, piecewise
from .ridge import STRENGTHS, Ridge
from .whitening import CAUTION, Regression

MOST = 6  # jumps
PRICE = 4.0  # the log of the odds by which the evidence must favour each jump
FIRST = 2.0  # what the first jump costs on top: most kernels have none


@dataclass(frozen=True)
class Model:
    """A smooth prior, or None for f = 0, and jumps `at` distances known to within `errors`."""

    prior: Prior | None
    at: Array
    errors: Array
    log_evidence: float

    @property
    def merit(self) -> float:
        return self.log_evidence - PRICE * self.at.size

    def without(self, j: int) -> "Model":
        return replace(self, at=np.delete(self.at, j), errors=np.delete(self.errors, j))


class Search:
    """Models of one whitened set of data, so that their evidence can be compared."""

    def __init__(
        self, equations: NormalEquations, estimate: Estimate, smooth: BSplines | None = None
    ) -> None:
        unknown, basis = equations.unknowns[0], equations.basis
        assert isinstance(basis, BSplines)
        self._J, self._y = _first_unknown(equations, estimate)
        self._floor = None if equations.calibrated else equations.precision**2 * self._y @ self._y
        self._basis, self._steps = basis, jumps.Steps(basis)
        self._factors: dict[Prior | None, tuple[Array, Array]] = {
            None: (self._J[:, :0], np.ones(basis.size))
        }
        self._breaks_seen: dict[tuple[bytes, int], Array] = {}
        self._breaks, self._resolution = (smooth or basis).breaks, unknown.resolution
        typical = float(unknown.exploration.quantile(0.68))
        rivals = [p for p in family(unknown) if str(p) == estimate.kernel.prior]
        rivals = rivals or [Prior(4 * typical, 0.5), Prior(typical, 2.5, odd=True)]
        plain = self._best(rivals, Model(None, np.zeros(0), np.zeros(0), 0))
        # Errors of discretisation are not white, so they make up evidence more easily than noise.
        start = FIRST if equations.calibrated else CAUTION * (FIRST + PRICE)
        self._plain = replace(plain, log_evidence=plain.log_evidence + start)
        self._promising = plain.log_evidence - PRICE
        self._pieces = [None, *(p for p in piecewise(unknown) if p.core is None)]
        self._scouts = [None, Prior(typical / 2, np.inf, odd=True), *hard_cores(unknown)]
        nearest, farthest = unknown.exploration.quantile([0.02, 0.9999])
        thirds = np.linspace(self._breaks[:-1], self._breaks[1:], 3, endpoint=False).T.ravel()
        inside = (thirds > max(nearest, 4 * unknown.resolution)) & (thirds < farthest)
        self._grid = thirds[inside & (thirds < self._breaks[-2])]

    def discover(self) -> Model:
        """Return the likeliest model. A few simple priors add jumps one by one."""
        plain = self._plain
        best = replace(plain, log_evidence=-np.inf)
        for prior in self._scouts:
            model = replace(plain, prior=prior, log_evidence=-np.inf)
            while model.at.size < MOST and (grid := self._free(model.at)).size:
                before, model = model, self._add(model, grid)
                if model.merit > before.merit:
                    model = self._settle(model, 3)
                best = max(best, model, key=_merit)
                # A scout may need several jumps to catch up, but is recalled if it falls far short.
                gain = model.merit - before.merit
                if gain < 0 or model.merit + 1.5 * gain < max(best.merit, plain.merit - 3 * PRICE):
                    break
        if best.merit < plain.merit + PRICE and self._grid.size:
            # The rival may have a core, or fine detail, that the scouts lack.
            best = max(best, self._add(plain, self._grid), key=_merit)
        if best.merit < self._promising:
            return plain
        best = self._polish(best)
        while best.at.size < MOST and (grid := self._free(best.at)).size:
            model = self._add(best, grid)
            if model.log_evidence < best.log_evidence:
                break
            if (model := self._polish(model)).merit < best.merit:
                break
            best = model
        return self._prune(best)

    def _polish(self, model: Model) -> Model:
        model = self._settle(model)
        chosen = self._best([model.prior, *self._pieces], model)
        return model if chosen.prior is model.prior else self._settle(chosen)

    def _settle(self, model: Model, steps: int = 6) -> Model:
        """Move the jumps by Gauss–Newton: a step of height h that moves by Δ gains hΔ δ(r − p)."""
        at, errors, count = model.at, model.errors, model.at.size
        for _ in range(steps if count else 0):
            spacing = self._spacing(at)
            spikes = self._J @ self._steps.spikes(at) * self._sizes(model.prior, at) * 3 * spacing
            ridge = self._ridge(model.prior, at, spikes)
            misfit, volume = ridge.terms(ridge.strengths)
            k = self._evidence(model.prior, misfit, volume).argmax()
            z, spread = ridge.posterior(ridge.strengths[[k]], np.ones(1), self._noise(misfit[k]))
            scale = 3 * spacing / np.where(z[:count] == 0, 1e-300, z[:count])
            errors = np.minimum(abs(scale) * np.sqrt(np.diag(spread)[-count:]), 3 * spacing)
            # Both are rounded, so that round-off in the data does not reach the knots.
            errors = 2 ** np.round(np.log2(errors.clip(spacing / 1024)))
            moves = np.round((scale * z[-count:]).clip(-spacing, spacing) * 4 / errors) * errors / 4
            moved = at + moves
            if not self._allowed(moved):
                break
            at = moved
            if np.all(abs(moves) <= errors):
                break
        tried = [replace(model, at=places, errors=errors) for places in (model.at, at)]
        return max((self._best([model.prior], m) for m in tried), key=_merit)

    def confirm(self, model: Model) -> Model:
        """Return what stands of a discovered model, once the basis has knots at its jumps."""
        return self._prune(self._polish(model), sharp=True)

    def _prune(self, model: Model, sharp: bool = False) -> Model:
        """Drop the jumps that do not pay, or that mere corners would explain about as well."""
        while model.at.size:
            # A real jump makes the rest of φ simpler. One that does not may just patch the prior.
            # Only a `sharp` basis can tell: a rough prior also makes up for splines that ring.
            patch = sharp and model.prior == self._plain.prior
            if patch and model.merit < self._plain.merit + 3 * PRICE:
                return self._plain
            fewer = [model.without(j) for j in range(model.at.size)]
            fewer = [m for m in fewer if m.at.size or m.prior is not None]
            fewer = [self._best([model.prior], m) for m in fewer]
            rival = max([self._plain, *fewer, *self._merged(model)], key=_merit)
            if rival.merit < model.merit:
                bent = [self._bent(model, j) for j in range(model.at.size) if not sharp]
                if max(bent, default=-np.inf) < model.log_evidence - PRICE - FIRST:
                    break
                rival = model.without(int(np.argmax(bent)))
            model = self._settle(rival) if rival.at.size else self._plain
        return model

    def widths(self, model: Model) -> Array:
        """Return spacings for the knots around the jumps, fine enough to draw their doubt."""
        spacing = self._spacing(model.at)
        gaps = np.abs(model.at[:, None] - np.r_[0, model.at, self._basis.reach])
        widths = np.minimum(model.errors / spacing, np.sort(gaps)[:, 1] / spacing / 10)
        return spacing * 2 ** np.round(np.log2(widths.clip(1 / 32, 1 / 2)))

    def _merged(self, model: Model) -> Iterator[Model]:
        """Yield the models with one jump for two close ones, which coarse splines can favour."""
        for i, j in combinations(range(model.at.size), 2):
            if abs(model.at[i] - model.at[j]) < 4 * self._spacing(model.at[i]):
                between = np.linspace(model.at[i], model.at[j], 17)
                yield self._settle(self._add(model.without(j).without(i), between))

    def _bent(self, model: Model, j: int) -> float:
        """Return the log-evidence for the best corner in place of jump j."""
        others, place = np.delete(model.at, j), model.at[j]
        for span in self._spacing(place) * np.array([3, 1 / 4]):
            grid = (place + span * np.linspace(-1, 1, 33)).clip(*self._grid[[0, -1]])
            ridge = self._ridge(model.prior, others, self._columns(model.prior, np.r_[place], 2))
            logs = self._scan(ridge, model.prior, grid, 1)
            place = grid[logs.argmax()]
        return float(logs.max())

    def _spacing(self, r: Array) -> Array:
        return np.diff(self._breaks)[np.searchsorted(self._breaks, r) - 1]

    def _allowed(self, at: Array) -> bool:
        ordered = np.sort(at)
        within = self._grid[0] <= ordered[0] and ordered[-1] <= self._grid[-1]
        return bool(within and np.all(np.diff(ordered) > self._spacing(ordered[1:])))

    def _free(self, taken: Array) -> Array:
        """Return the distances that are far enough from those taken for a jump of their own."""
        least = 2 * np.maximum(self._spacing(taken), self._resolution)
        return self._grid[np.all(np.abs(self._grid[:, None] - taken) > least, axis=1)]

    def _best(self, priors: Sequence[Prior | None], model: Model) -> Model:
        """Return the model with the likeliest of the priors, and its evidence."""
        models = []
        for prior in dict.fromkeys(priors):
            ridge = self._ridge(prior, model.at)
            evidence = self._evidence(prior, *ridge.terms(ridge.strengths)).max()
            models.append(replace(model, prior=prior, log_evidence=float(evidence)))
        return max(models, key=_merit)

    def _add(self, model: Model, grid: Array) -> Model:
        """Return the model with one more jump, at the likeliest of the distances in `grid`."""
        logs = self._scan(self._ridge(model.prior, model.at), model.prior, grid, 0)
        at = np.r_[model.at, grid[logs.argmax()]]
        return self._best([model.prior], replace(model, at=at, errors=self._spacing(at)))

    def _scan(self, ridge: Ridge, prior: Prior | None, grid: Array, order: int) -> Array:
        """Return the log-evidence with one more step or ramp, at each of the distances."""
        columns = self._columns(prior, grid, order)
        scale = max(ridge.strengths[-1] / STRENGTHS[-1], np.sum(columns**2, axis=0).max())
        terms = ridge.widened(columns, scale * STRENGTHS[::3])
        return self._evidence(prior, *terms).max(axis=0)

    def _ridge(self, prior: Prior | None, at: Array, *more: Array) -> Ridge:
        """Return the problem whose unknowns are the steps first, and the `more` columns last."""
        breaks = [self._columns(prior, at, order) for order in range(3) if at.size]
        return Ridge(np.hstack([*breaks, self._seen(prior)[0], *more]), self._y)

    def _columns(self, prior: Prior | None, at: Array, order: int) -> Array:
        """Return what the data see of breaks that are as large as the prior's kernels there."""
        if (key := (at.tobytes(), order)) not in self._breaks_seen:
            self._breaks_seen[key] = self._J @ self._steps(at, order)
        return self._breaks_seen[key] * self._sizes(prior, at)

    def _sizes(self, prior: Prior | None, at: Array) -> Array:
        return np.interp(at, self._basis.projection[0], self._seen(prior)[1])

    def _seen(self, prior: Prior | None) -> tuple[Array, Array]:
        """Return what the data see of the prior's factor, and the prior's size at each point."""
        if prior is not None and prior not in self._factors:
            r, projection = self._basis.projection
            factor = prior.factor(r)
            self._factors[prior] = self._J @ (projection @ factor), np.linalg.norm(factor, axis=1)
        return self._factors[prior]

    def _noise(self, misfit: Any) -> Any:
        return 1.0 if self._floor is None else misfit / max(self._y.size, 1) + self._floor + 1e-300

    def _evidence(self, prior: Prior | None, misfit: Array, volume: Array) -> Array:
        noise, odds = self._noise(misfit), 0 if prior is None else prior.log_odds
        return odds - (volume + misfit / noise + self._y.size * np.log(noise)) / 2


def _merit(model: Model) -> float:
    return model.merit


def _first_unknown(equations: NormalEquations, estimate: Estimate) -> tuple[Array, Array]:
    """Return J and y for the first unknown, with the others free to stray far from the estimate."""
    regression, blocks = Regression.of(equations), equations.blocks
    y, others = regression.y, regression.J[:, :0]
    for block, curve in zip(blocks[1:], estimate.curves[1:], strict=True):
        y = y - regression.J[:, block] @ curve.coefficients
        seen = regression.J[:, block] @ curve.spread
        others = np.hstack([others, 100 * seen / max(np.linalg.norm(seen, 2), 1e-300)])
    free = regression.J[:, blocks[-1].stop :]
    return replace(regression, y=y).marginal(blocks[0], others, free)
