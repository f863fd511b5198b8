"""Observed rates or forces beside a fit's, on a sample of the frames."""

from collections.abc import Sequence

import numpy as np

from ..core.quadrature import spread
from ..core.trajectories import Trajectories
from ..core.types import Array
from ..inverse import Curve
from ..losses.motion.mechanics import Mechanics
from ..losses.motion.rates import Rates
from ..particles.pairs import PairSums
from ..report.comparisons import Balance
from .particles import Particles

MOST_ROWS = 100
SAMPLES = 12_000  # particles in all the frames that are compared
MOST_FEATURES = 2**24


def compare(
    setting: Particles, curves: Sequence[Curve], nu: float | None, paths: Trajectories
) -> Balance:
    """Return the components of the rates, as the fit differenced them, and the model's."""
    order, (runs, frames, count, dim) = setting.fitting["order"], paths.positions.shape
    aligned = setting.keys[-1][0] == "alignment"
    mechanics = Mechanics(order, coupling=setting.options["coupling"], alignment=aligned)
    rates, (strengths, responses) = Rates.of(paths, order, nu), mechanics.masses(paths)
    kinds = paths.kinds_among(setting.labels)
    sums = PairSums(curves[0].basis.as_splines()[0], kinds, strengths, aligned)
    coefficients = _coefficients(setting, curves, kinds.max() + 1, aligned)[kinds]
    window, origin = 2 * rates.width - 1, setting.fitting["relative_to"]
    most = max(MOST_FEATURES // (window * dim * sums.columns), 1 + (origin or 0))
    some, centres = slice(min(count, most)), rates.centres
    wanted = int(np.clip(SAMPLES // (count * window), 2, MOST_ROWS))
    # The ends are avoided, since a first frame is often a lattice on which all forces cancel.
    places = np.unique(spread(len(centres), 2 * wanted + 1)[min(1, len(centres) - 1) :: 2])
    places = np.resize(places, min(wanted, runs * places.size))
    moving = aligned or bool(setting.field and setting.field.friction)

    def sides(run: int, place: int) -> Array:
        these, at = slice(run, run + 1), rates.frames(centres[place : place + 1])
        x, (y, v, _) = paths.frames("positions", these, at)[0], rates.read(these, at, moving)
        v, box = None if v is None else v[0], paths.box
        features = sums(x, box[at] if box is not None and box.ndim == 3 else box, v, some)
        mechanics.exempt_alignment(features, None if responses is None else responses[some])
        model = np.einsum("tidc,ic->tid", features, coefficients[some])
        present = np.isfinite(x).all(axis=2, keepdims=True)
        if responses is not None:
            model *= responses[some, None]
        if setting.options["normalization"] == "mean":
            model /= present.sum(axis=1, keepdims=True).clip(1)
        if setting.field:
            model += (setting.field.columns(x, v) @ setting.strengths)[:, some]
        if origin is not None:
            model -= model[:, [origin]]
        if callable(setting.drift):
            model += setting.drift(np.nan_to_num(x))[:, some]
        model[~present[:, some, 0]] = np.nan
        return rates.averaged(np.array([y[0, :, some], model]))[:, 0]

    chosen = np.linspace(0, runs - 1, places.size).round().astype(int)
    observed, modelled = np.stack(list(map(sides, chosen, places)), axis=1)
    if (fitted := setting.fitting["fitted"]) is not None:
        observed[:, ~fitted[some]] = np.nan
    quantity = ("force", "velocity", "acceleration")[order]
    caption = (
        f"Components of each particle's {quantity}, against the model's at the observed positions. "
        f"They are a sample from {places.size} of the {runs * frames} frames. No path is simulated."
    )
    times = paths.times[np.array(centres)[places], None, None]
    return Balance.of(caption, quantity, times, observed, modelled)


def _coefficients(setting: Particles, curves: Sequence[Curve], kinds: int, aligned: bool) -> Array:
    """Return [target's kind, column], for the columns (term, source's kind, spline)."""
    splines, change = curves[0].basis.as_splines()
    table = np.zeros((len(setting.labels), 1 + aligned, len(setting.labels), splines.size))
    for (term, a, b), curve in zip(setting.keys, curves, strict=True):
        for target, source in [(a, b), (b, a)][: 1 + setting.reciprocal]:
            table[target, int(term == "alignment"), source] = change @ curve.coefficients
    return table[:, :, :kinds].reshape(len(table), -1)
