"""How far a grid's box reaches past its end points, in spacings: 0 for nodes, ½ for cells."""

import numpy as np

from ... import parallel
from ...convolution.grid import GridSampling
from ...convolution.reading import derived
from ...core.grid import GridDensity
from ...core.types import Array

type Margins = tuple[float, float]
"""At walls, and along periodic axes."""


def box_of(density: GridDensity, margins: Margins) -> Array:
    """Return the corners [2, dim]."""
    ends = np.array([[x[0], x[-1]] for x in density.axes]).T
    outwards = np.array([[x[0] - x[1], x[-1] - x[-2]] for x in density.axes]).T
    return ends + np.take(margins, np.array(density.periodic, int)) * outwards


def guess_margins(density: GridDensity, comm: parallel.Comm) -> Margins:
    """Guess the margins from the mass, of which a gap has none. Collective."""
    filled = derived([density], np.nan_to_num)
    sampling = GridSampling(filled, comm if density.dim > 1 else parallel.SELF)
    sizes = zip(sampling.axes, density.axes, density.periodic, strict=True)
    repeats = any(wraps and kept.size < x.size for kept, x, wraps in sizes)
    return sampling.margin, 0 if repeats else 0.5
