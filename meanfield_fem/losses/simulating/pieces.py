"""Arrays over the observed points that are too large to hold at once, and so come in pieces."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...core.snapshots import slices
from ...core.types import Array

PIECE = 2**20  # numbers


@dataclass(frozen=True)
class Pieces:
    """An array [point, j] over this rank's points, with `width` columns. Rows left out are 0."""

    mine: Iterator[tuple[np.ndarray, Array]]
    """Yields some of the points at a time, with their rows. Use it before the next."""
    width: int
    units: Array | float = 1.0
    """The rows, which may be in single precision, are to be multiplied by units[j]."""

    def into(self, values: Array) -> None:
        """Write the rows to values[j, point]."""
        for points, rows in self.mine:
            values[:, points] = (rows * self.units).T


def portions(count: int, width: int) -> list[slice]:
    """Split `count` rows, each of which stands for `width` numbers, into pieces, none empty."""
    return list(slices(range(count), PIECE // max(width, 1)))
