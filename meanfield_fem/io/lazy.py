"""Another program's array, left in its file and seen with its axes rearranged."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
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
        parts = index if isinstance(index, tuple) else (index,)
        box = list(takewhile(lambda part: isinstance(part, slice) and (part.step or 1) > 0, parts))
        return self._read(*box)[*[slice(None)] * len(box), *parts[len(box) :]]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self._read(), dtype)

    def _read(self, *box: slice) -> Array:
        index: list[Any] = [slice(None) if a in self.axes else 0 for a in range(self.source.ndim)]
        shape = list(self.shape)
        for k, (axis, wanted) in enumerate(zip(self.axes, box, strict=False)):
            kept = range(shape[k])[:: -1 if axis in self.flipped else 1][wanted]
            low, high = sorted((kept[0], kept[-1])) if kept else (0, -1)
            index[axis], shape[k] = slice(low, high + 1, abs(kept.step)), len(kept)
        size = prod(shape)
        require_memory(16 * size, f"{self.path}: an array of {size:,} numbers", "Subsample it.")
        with parsing(self.path, "an array"):
            part = np.asarray(self.source[tuple(index)])
        part = part.transpose([sorted(self.axes).index(a) for a in self.axes])
        if self.flipped:
            part = np.flip(part, tuple(k for k, a in enumerate(self.axes) if a in self.flipped))
        return part if self.scale == 1 else part * self.scale
