"""Real FFTs of a lattice that is shared out over ranks.

A rank gives and takes values in its own window of the lattice. Windows may overlap. In between it
holds a slab of the first axis, and then, in Fourier space, a slab of the last.
"""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np
from scipy import fft

from ..core.types import Array
from ..parallel import SELF, Comm, exchange, part

type Shape = tuple[int, ...]
type Box = tuple[range, ...]
type Boxes = tuple[Box, ...]  # one for each rank

LARGE = 2**14  # nodes, from which the FFTs cost more than the messages that share them out


def worth_sharing(shape: Shape, comm: Comm) -> bool:
    """Should a lattice be shared out, rather than be whole on every rank?"""
    return comm.size > 1 and len(shape) > 1 and prod(shape) >= LARGE


def within(box: Box, outer: Box | None = None) -> tuple:
    """Return the index of `box` in an array [..., *outer], by default the whole lattice."""
    starts = [axis.start for axis in outer] if outer else [0] * len(box)
    return (..., *(slice(a.start - s, a.stop - s) for a, s in zip(box, starts, strict=True)))


class Slabs:
    """FFTs of a lattice of that `shape`. Collective. By default one rank has the whole lattice.

    Masses come on a rank's `window`, or on its `rows` if they are already `summed` over the ranks.
    """

    def __init__(
        self, shape: Shape, comm: Comm = SELF, window: Box | None = None, summed: bool = False
    ) -> None:
        self.shape, self.comm = shape, comm
        self._rows = self._cut(shape, 0)
        self.rows = self._rows[comm.rank]
        self.window = self.rows if window is None else window
        self._windows = self._rows if window is None else tuple(comm.allgather(window))
        self._sources = self._rows if summed else self._windows
        self._scratch: dict[str, np.ndarray] = {}

    def modes(self, padded: Shape) -> Box:
        """Return this rank's modes of a real FFT of that shape."""
        return self._cut((*padded[:-1], padded[-1] // 2 + 1), -1)[self.comm.rank]

    def to_rows(self, masses: Array) -> Array:
        """Return the sum [..., *rows] of the ranks' masses[..., *window]."""
        return self._move(masses, self._windows, self._rows)

    def to_window(self, fields: Array) -> Array:
        """Return fields[..., *rows] as [..., *window]."""
        return self._move(fields, self._rows, self._windows)

    def transform(self, masses: Array, padded: Shape) -> np.ndarray:
        """Return the FFT [..., *modes] of the ranks' masses, summed and padded."""
        return self._forward(self._move(masses, self._sources, self._rows), self.shape, padded)

    def restore(self, spectra: np.ndarray, multipliers: Array, padded: Shape, out: Array) -> None:
        """Put the inverse FFT of spectra × multipliers in out[..., *window]."""
        product = self._room("product", np.broadcast_shapes(spectra.shape, multipliers.shape))
        np.multiply(spectra, multipliers, out=product)
        rows = self._backward(product, padded, [slice(n) for n in self.shape], self.shape)
        self._move(rows, self._rows, self._windows, out)

    def crop(self, spectrum: np.ndarray, wide: Shape, narrow: Shape) -> np.ndarray:
        """Carry a kernel's transform over to a smaller padding, by way of real space.

        The spectrum may be overwritten.
        """
        offsets = [np.r_[: (n + 1) // 2, -(n // 2) : 0] for n in narrow]
        kernel = self._backward(spectrum.astype(complex, copy=False), wide, offsets, narrow)
        return self._forward(kernel, narrow, narrow)

    def _forward(self, rows: Array, shape: Shape, padded: Shape) -> np.ndarray:
        half = (*shape[:-1], padded[-1] // 2 + 1)
        spectrum = self._move(fft.rfft(rows, padded[-1]), self._cut(half, 0), self._cut(half, -1))
        for axis in range(-2, -len(shape) - 1, -1):  # axis by axis, to skip the rows of zeros
            spectrum = fft.fft(spectrum, padded[axis], axis, overwrite_x=True)
        return spectrum

    def _backward(self, spectrum: np.ndarray, padded: Shape, kept: Sequence, shape: Shape) -> Array:
        for axis in range(-len(shape), -1):
            index = (..., kept[axis], *[slice(None)] * (-axis - 1))
            spectrum = fft.ifft(spectrum, axis=axis, overwrite_x=True)[index]
        half = (*shape[:-1], padded[-1] // 2 + 1)
        if self.comm.size > 1:
            rows, lead = self._cut(half, 0), spectrum.shape[: -len(shape)]
            room = self._room("rows", (*lead, *map(len, rows[self.comm.rank])))
            spectrum = self._move(spectrum, self._cut(half, -1), rows, room)
        return fft.irfft(spectrum, padded[-1])[..., kept[-1]]

    def _cut(self, shape: Shape, axis: int) -> Boxes:
        return _cut(shape, axis, self.comm.size)

    def _room(self, use: str, shape: Shape, dtype: Any = complex) -> np.ndarray:
        """Return an array that is kept for that use: fresh pages cost as much as their FFT."""
        size = prod(shape) * np.dtype(dtype).itemsize
        if use not in self._scratch or self._scratch[use].size < size:
            self._scratch[use] = np.empty(size, np.uint8)
        return self._scratch[use][:size].view(dtype).reshape(shape)

    def _move(
        self, values: np.ndarray, held: Boxes, wanted: Boxes, out: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the sum of the ranks' values[..., *held] in this rank's wanted box."""
        rank, lead = self.comm.rank, values.shape[: -len(self.shape)]
        if held == wanted == self._rows or (self.comm.size == 1 and held == wanted):
            if out is not None:
                out[...] = values
            return values
        moved = np.empty((*lead, *map(len, wanted[rank])), values.dtype) if out is None else out
        going, coming = _routes(held, wanted, rank)
        sent, parts = [values[index] for index in going], [moved[index] for index in coming]
        # Slabs tile the lattice, whereas windows may overlap and leave gaps.
        if held is not self._windows or held is self._rows:
            exchange(sent, parts, self.comm)
            return moved
        ends = np.cumsum([piece.size for piece in parts])
        flats = np.split(self._room("messages", (ends[-1],), values.dtype), ends[:-1])
        arrived = [room.reshape(piece.shape) for room, piece in zip(flats, parts, strict=True)]
        exchange(sent, arrived, self.comm)
        moved.fill(0)
        for piece, addend in zip(parts, arrived, strict=True):
            piece += addend
        return moved


def along(matrices: Sequence[Any], u: Array, comm: Comm = SELF) -> Array:
    """Apply matrices[a], unless it is None, along axis a of u[j, *grid].

    The ranks of `comm` share out the first axis, of u and of the result. Collective.
    """
    for axis, matrix in enumerate(matrices, start=1):
        if matrix is None:
            continue
        if axis == 1 and comm.size > 1:  # by way of slabs of the last axis
            before, after = (Slabs((n, *u.shape[2:]), comm) for n in matrix.shape[::-1])
            u = along([matrix], before._move(u, before._rows, before._cut(before.shape, -1)))
            u = after._move(u, after._cut(after.shape, -1), after._rows)
        else:
            moved = np.moveaxis(u, axis, 0)
            product = matrix @ moved.reshape(len(moved), prod(moved.shape[1:]))
            u = np.moveaxis(product.reshape(len(product), *moved.shape[1:]), 0, axis)
    return u


def flat(fields: Array) -> Array:
    """Return fields[j, ...] as [j, point], even if there are none."""
    return fields.reshape(len(fields), prod(fields.shape[1:]))


@lru_cache(64)
def _cut(shape: Shape, axis: int, ranks: int) -> Boxes:
    """Return every rank's slab along that axis."""
    whole, slabs = [range(n) for n in shape], []
    for rank in range(ranks):
        whole[axis] = part(shape[axis], rank, ranks)
        slabs.append(tuple(whole))
    return tuple(slabs)


@lru_cache(64)
def _routes(held: Boxes, wanted: Boxes, rank: int) -> tuple[list, list]:
    """Return the indices of what goes to each rank and comes from it."""
    going = [overlap(held[rank], box) for box in wanted]
    coming = [overlap(box, wanted[rank]) for box in held]
    return [within(b, held[rank]) for b in going], [within(b, wanted[rank]) for b in coming]


def overlap(a: Box, b: Box) -> Box:
    """Return the box, perhaps empty, that two have in common."""
    starts = [max(x.start, y.start) for x, y in zip(a, b, strict=True)]
    return tuple(
        range(s, max(s, min(x.stop, y.stop))) for s, x, y in zip(starts, a, b, strict=True)
    )
