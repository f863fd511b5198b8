"""Results as CSV tables, in full precision."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from ..fit import Fit

ROWS = 2001


def kernel_table(fit: "Fit") -> dict[str, NDArray]:
    """Return the columns of kernel.csv, at evenly spaced r over the whole of ρ's support."""
    low, high = fit.exploration.support
    # A far tail must not starve the bulk of ρ of rows.
    bulk = float(fit.exploration.quantile(0.99)) - low
    rows = np.clip(np.ceil(1000 * (high - low) / bulk), ROWS, 50 * ROWS)
    r = np.linspace(low, high, int(rows))
    lower, upper = fit.band(r, level=0.95)
    return {
        "r": r,
        "phi": fit.kernel(r),
        "rho": fit.exploration(r),
        "potential": fit.potential(r),
        "lower": lower,
        "upper": upper,
        "identifiable": fit.identifiable(r).astype(int),
    }


def write_table(path: Path, columns: Mapping[str, NDArray]) -> None:
    """Write one header row, then each number in the shortest form that reads back exactly."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows(zip(*(column.tolist() for column in columns.values()), strict=True))
