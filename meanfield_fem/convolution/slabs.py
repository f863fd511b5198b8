"""Real FFTs of a lattice that is shared out over ranks.

A rank gives and takes values in its own window of the lattice. Windows may overlap. In between it
holds a slab of the first axis, and then, in Fourier space, a slab of the last.
"""

from collections.abc import Sequence
from math import prod

import numpy as np
from scipy import fft

from ..core.types import Array
from ..parallel import SELF, Comm

type Shape = tuple[int, ...]
type Box = tuple[range, ...]

LARGE = 2**14  # nodes, from which the FFTs cost more than the messages that share them out


def worth_sharing(shape: Shape, comm: Comm) -> bool:
    """Should a lattice be shared out, rather than be whole on every rank?"""
    return comm.size > 1 and len(shape) > 1 and prod(shape) >= LARGE


def within(box: Box, outer: Box | None = None) -> tuple:
    """Return the index of `box` in an array [..., *outer], by default the whole lattice."""
    starts = [axis.start for axis in outer] if outer else [0] * len(box)
    return (..., *(slice(a.start - s, a.stop - s) for a, s in zip(box, starts, strict=True)))


class Slabs:
    """FFTs of a lattice of that `shape`. Collective. By default one rank has the whole lattice."""

    def __init__(self, shape: Shape, comm: Comm = SELF, window: Box | None = None) -> None:
        self.shape, self.comm = shape, comm
        self._rows = self._cut(shape, 0)
        self.window = self._rows[comm.rank] if window is None else window
        self._windows = comm.allgather(self.window) if comm.size > 1 else [self.window]

    def modes(self, padded: Shape) -> Box:
        """Return this rank's modes of a real FFT of that shape."""
        return self._cut((*padded[:-1], padded[-1] // 2 + 1), -1)[self.comm.rank]

    def part(self, masses: Array) -> Array:
        """Return this rank's part [..., *window] of masses that are whole on every rank."""
        windows = np.zeros(self.shape)
        for window in self._windows:
            windows[within(window)] += 1
        return masses[within(self.window)] / windows[within(self.window)]

    def transform(self, masses: Array, padded: Shape) -> np.ndarray:
        """Return the FFT [..., *modes] of the ranks' masses[..., *window], summed and padded."""
        return self._forward(self._move(masses, self._windows, self._rows), self.shape, padded)

    def restore(self, spectrum: np.ndarray, padded: Shape) -> Array:
        """Return the inverse FFT, as [..., *window]. The spectrum is overwritten."""
        rows = self._backward(spectrum, padded, [slice(n) for n in self.shape], self.shape)
        return self._move(rows, self._rows, self._windows)

    def crop(self, spectrum: np.ndarray, wide: Shape, narrow: Shape) -> np.ndarray:
        """Carry a kernel's transform over to a smaller padding, by way of real space."""
        if wide == narrow:
            return spectrum
        offsets = [np.r_[: (n + 1) // 2, -(n // 2) : 0] for n in narrow]
        kernel = self._backward(spectrum.astype(complex), wide, offsets, narrow)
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
        spectrum = self._move(spectrum, self._cut(half, -1), self._cut(half, 0))
        return fft.irfft(spectrum, padded[-1])[..., kept[-1]]

    def _cut(self, shape: Shape, axis: int) -> list[Box]:
        """Return every rank's slab along that axis."""
        n, size, whole = shape[axis], self.comm.size, [range(n) for n in shape]
        slabs = []
        for rank in range(size):
            whole[axis] = range(n * rank // size, n * (rank + 1) // size)
            slabs.append(tuple(whole))
        return slabs

    def _move(self, values: np.ndarray, held: list[Box], wanted: list[Box]) -> np.ndarray:
        """Return the sum of the ranks' values[..., *held] in this rank's wanted box."""
        if held == wanted == self._rows or (self.comm.size == 1 and held == wanted):
            return values
        rank, lead = self.comm.rank, values.shape[: -len(self.shape)]
        mine, target = held[rank], wanted[rank]
        moved = np.zeros((*lead, *map(len, target)), values.dtype)
        own = overlap(mine, target)
        moved[within(own, target)] = values[within(own, mine)]
        sent = [values[within(overlap(mine, box), mine)] for box in wanted]
        parts = [moved[within(overlap(box, target), target)] for box in held]
        counts = np.array([[piece.size for piece in pieces] for pieces in (sent, parts)])
        counts[:, rank] = 0
        outgoing, incoming = (np.empty(n, values.dtype) for n in counts.sum(axis=1))
        for piece, end, n in zip(sent, counts[0].cumsum(), counts[0], strict=True):
            if n:
                outgoing[end - n : end].reshape(piece.shape)[:] = piece
        self.comm.Alltoallv((outgoing, counts[0]), (incoming, counts[1]))
        for part, end, n in zip(parts, counts[1].cumsum(), counts[1], strict=True):
            if n:
                part += incoming[end - n : end].reshape(part.shape)
        return moved


def overlap(a: Box, b: Box) -> Box:
    """Return the box, perhaps empty, that two have in common."""
    starts = [max(x.start, y.start) for x, y in zip(a, b, strict=True)]
    return tuple(
        range(s, max(s, min(x.stop, y.stop))) for s, x, y in zip(starts, a, b, strict=True)
    )
