"""Large arrays that stay in their HDF5 file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ..core.types import Array
from .files import parsing

CHUNK = 2**17  # numbers that are stored, checksummed and copied together


@dataclass(frozen=True)
class StoredArray:
    """An array left in its file, and read when it is sliced."""

    dataset: h5py.Dataset
    path: Path

    @property
    def shape(self) -> tuple[int, ...]:
        return self.dataset.shape

    @property
    def ndim(self) -> int:
        return self.dataset.ndim

    def __getitem__(self, index: Any) -> Array:
        with parsing(self.path, "an HDF5 array"):
            return self.dataset[index]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)
