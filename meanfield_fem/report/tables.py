"""Results as CSV tables and JSON, in full precision."""

import csv
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.exploration import Exploration
from ..core.types import Array
from ..inverse import Curve

ROWS = 2001
DECADES = 100  # a ratio that calls for a logarithmic scale


def spans_decades(rho: Exploration) -> bool:
    """Would a linear axis of r squeeze a good share of ρ against 0?"""
    near, fifth, far = rho.quantile([0.01, 0.2, 0.99])
    return bool(far > 24 * fifth or (rho.support[0] > 0 and far > 2 * DECADES * near))


def distances(rho: Exploration) -> Array:
    """Return increasing r across the whole of ρ's support: even, if that resolves ρ."""
    low, high = rho.support
    # A far tail must not starve the bulk of ρ of rows.
    rows = max(int(np.ceil(1000 * (high - low) / (rho.quantile(0.99) - low))), ROWS)
    if rows < 10 * ROWS and not spans_decades(rho):
        even = np.linspace(low, high, rows)
        if np.trapezoid(np.abs(np.interp(rho.r, even, rho(even)) - rho.density), rho.r) < 0.01:
            return even
    shares = rho.quantile(np.linspace(0, 1, ROWS)[1:-1])
    geometric = np.geomspace(low or shares[0], high, ROWS)
    return np.unique(np.r_[rho.r, shares, geometric].clip(low, high))


def kernel_table(curve: Curve) -> dict[str, NDArray]:
    """Return the columns of a curve's table. An alignment has no potential, and is called a."""
    r = distances(curve.exploration)
    lower, upper = curve.band(r, level=0.95)
    values = {"a": curve(r), "rho": curve.exploration(r)}
    if not curve.name.startswith("alignment"):
        values = {"phi": values["a"], "rho": values["rho"], "potential": curve.potential(r)}
    known = curve.identifiable(r).astype(int)
    return {"r": r, **values, "lower": lower, "upper": upper, "identifiable": known}


def write_table(path: Path, columns: Mapping[str, NDArray]) -> None:
    """Write one header row, then each number in the shortest form that reads back exactly."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows(zip(*(column.tolist() for column in columns.values()), strict=True))


def as_json(summary: Mapping[str, Any]) -> dict[str, Any]:
    """Return a summary in JSON's own types, with None for a number that is not finite."""
    text = json.dumps(summary, default=lambda v: v.tolist() if hasattr(v, "tolist") else str(v))
    return json.loads(text, parse_constant=lambda _: None)
