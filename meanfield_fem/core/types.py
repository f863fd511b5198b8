"""Names for the types that the whole package shares."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[np.floating[Any]]

type Kernel = Callable[[Array], Array]
"""A vectorised radial kernel φ(r). Positive values attract."""

type Progress = Callable[[str, float], None]
"""Told the name of a stage, and the fraction of it that is done."""


def silent(stage: str, fraction: float) -> None:
    """Show no progress."""
