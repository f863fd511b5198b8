"""Another program's array, left in its file and seen with its axes rearranged."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, Self

import numpy as np

from ..core import checks
from ..core.limits import require_memory
from ..core.types import Array
from .files import PathLike, parsing


@dataclass(frozen=True, eq=False)
class LazyArray:
    """`scale` times a memory map, an HDF5 dataset or the like, read when it is sliced.

    Axis k is the source's `axes[k]`, backwards if that is in `flipped`. Any other has length 1.
    """

    source: Any
    path: PathLike
    axes: tuple[int, ...]
    flipped: frozenset[int] = frozenset()
    scale: float = 1.0

    @classmethod
    def of(cls, source: Any, path: PathLike = "u") -> Self:
        """Return a view of `source` as it is."""
        if isinstance(source, cls):
            return source
        source = source if hasattr(source, "shape") else checks.real_array("u", source)
        return cls(source, path, tuple(range(len(source.shape))))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.source.shape[a] for a in self.axes)

    @property
    def ndim(self) -> int:
        return len(self.axes)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def dtype(self) -> Any:
        return self.source.dtype

    def transpose(self, order: Sequence[int]) -> Self:
        return replace(self, axes=tuple(self.axes[k] for k in order))

    def squeeze(self) -> Self:
        return self.transpose([k for k, n in enumerate(self.shape) if n != 1])

    def flip(self, k: int) -> Self:
        return replace(self, flipped=self.flipped ^ {self.axes[k]})

    def __getitem__(self, index: Any) -> Array:
        first, *rest = index if isinstance(index, tuple) and index else (index,)
        if not (self.axes and isinstance(first, slice)) or self.axes[0] in self.flipped:
            return self._read(slice(None))[index]
        return self._read(first)[:, *rest]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self._read(slice(None)), dtype)

    def _read(self, rows: slice) -> Array:
        index: list[Any] = [slice(None) if a in self.axes else 0 for a in range(self.source.ndim)]
        size = 1
        if self.axes:
            index[self.axes[0]] = rows
            size = len(range(self.shape[0])[rows]) * prod(self.shape[1:])
        require_memory(16 * size, f"{self.path}: an array of {size:,} numbers", "Subsample it.")
        with parsing(self.path, "an array"):
            part = np.asarray(self.source[tuple(index)])
        part = part.transpose([sorted(self.axes).index(a) for a in self.axes])
        if self.flipped:
            part = np.flip(part, tuple(k for k, a in enumerate(self.axes) if a in self.flipped))
        return part if self.scale == 1 else part * self.scale
