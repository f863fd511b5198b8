"""Kernels as a table for LAMMPS's `pair_style table`."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..inverse import Curve
from .tables import spans_decades

VERSION = 1
ROWS = 4000
INSIDE = 0.9  # of the closest distance seen, since a longer run brings some pair closer


def pair_table(curves: Mapping[str, Curve], factor: float, notes: Sequence[str]) -> str:
    """Return a section for each keyword, with the energy factor × Φ and the force −factor × φ.

    LAMMPS counts repulsion as positive, and needs r > 0.
    """
    lines = [f"# meanfield-fem pair table, version {VERSION}, in the data's own units"]
    lines += [f"# {note}" for note in notes]
    for keyword, curve in curves.items():
        low, high = curve.exploration.support
        space = np.geomspace if spans_decades(curve.exploration) else np.linspace
        r = space(INSIDE * low or high / ROWS, min(high, curve.basis.reach), ROWS)
        rows = np.column_stack([r, factor * curve.potential(r), -factor * curve(r)]).tolist()
        span = curve.identifiable_range
        where = "from r = {:.6g} to {:.6g}".format(*span) if span else "nowhere"
        lines += ["", f"# {curve.name!a}, which the data determine {where}"]
        lines += [keyword, f"N {ROWS}", ""]
        lines += [f"{k} {x!r} {energy!r} {force!r}" for k, (x, energy, force) in enumerate(rows, 1)]
    return "\n".join(lines) + "\n"
