"""Derivatives at the observed points, which are far too many to hold on one rank or at once."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ... import parallel
from ...core.types import Array

PIECE = 2**20  # numbers


@dataclass(frozen=True)
class Pieces:
    """An array [point, j] of that `shape`, each of whose rows is on one rank of `comm`."""

    mine: Iterator[tuple[np.ndarray, Array]]
    """Yields some of this rank's points at a time, with their rows. Use it before the next."""
    shape: tuple[int, int]
    comm: parallel.Comm

    def whole(self) -> Array:
        """Return all of it, on every rank. Collective."""
        array = np.zeros(self.shape)
        for points, rows in self.mine:
            array[points] = rows
        return parallel.total(array, self.comm)


def portions(indices: np.ndarray, width: int) -> list[np.ndarray]:
    """Split indices, each of which stands for `width` numbers, into pieces that are not empty."""
    step = max(PIECE // width, 1)
    return [indices[start : start + step] for start in range(0, indices.size, step)]
