"""Any kernel as piecewise polynomials in r², for compiled loops.

The cells are geometric, so the bits of r² name its cell, and a singular core costs nothing. A cell
that its polynomial does not fit is halved until it does, which finds jumps to rounding error.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numba
import numpy as np

from ..core import checks
from ..core.errors import InputError
from ..core.types import Array, Kernel

OCTAVES = 80  # of r² on either side of the system's size: r spans 24 decades
_BITS = 5  # an octave has 2⁵ cells
_SHIFT = 52 - _BITS
_CELLS = 2 * OCTAVES << _BITS
_DEEPEST, _WIDEST = 44, 4096  # halvings of a cell, and cells that are halved at once

# Chebyshev–Lobatto points. The even ones fix a quintic, and the odd ones check it.
_POINTS = (1 - np.cos(np.linspace(0, np.pi, 11))) / 2
_FIT = np.linalg.inv(np.vander(_POINTS[::2])).T
_CHECK = np.vander(_POINTS[1::2], 6).T


@dataclass(frozen=True)
class Tables:
    """Several kernels, with NaN wherever one is not finite or could not be resolved."""

    cells: Array
    """[cell, 7]: a quintic's coefficients, and the first of the cell's halves if it has any."""
    roots: np.ndarray
    """The first cell of each kernel."""
    first: int
    """The leading bits of the smallest r²."""
    support: float
    """The distance beyond which all the kernels vanish."""
    jumps: bool


def tabulate(kernels: Sequence[tuple[str, Kernel, int]], size: float, reach: float) -> Tables:
    """Tabulate φ(r)/rᵖ up to `reach`, for each (name, φ, p), at distances around `size`."""
    first = int(np.float64(size**2).view(np.int64) >> _SHIFT) - _CELLS // 2
    edges = ((first + np.arange(_CELLS + 1)) << _SHIFT).view(np.float64)
    blocks, roots, support, jumps, count = [], [], 0.0, False, 0
    for name, kernel, power in kernels:
        checks.kernel_values(kernel, np.full(2, min(size, reach) * 0.937), name)
        roots.append(count)
        lower, width, floor = edges[:-1], np.diff(edges), None
        for depth in range(_DEEPEST + 1):
            r = np.sqrt(lower[:, None] + width[:, None] * _POINTS)
            with np.errstate(all="ignore"):
                values = _sample(name, kernel, r, reach) / r**power
                peak = np.abs(values).max(axis=1)
                coefficients = values[:, ::2] @ _FIT
                error = np.abs(coefficients @ _CHECK - values[:, 1::2]).max(axis=1)
            if floor is None:  # tails that are negligible beside the values at half the distance
                floor = 1e-13 * np.nan_to_num(np.roll(peak, 2 << _BITS), posinf=0) + 1e-290
                floor[: 2 << _BITS] = 1e-290
                support = max(support, r[peak != 0, -1].max(initial=0))
                origin = peak[[0, 64]] * r[[0, 64], 0]  # K jumps at 0 if φ has a limit there
                jumps |= bool(power and abs(origin[0] - origin[1]) < 1e-3 * origin[0])
            # The tolerance widens with depth, so that a kernel's own rounding is not pursued.
            rough = np.flatnonzero(error > min(10.0 ** (depth - 10), 1e-5) * peak + floor)
            if depth == _DEEPEST:
                jumps |= bool((error[rough] > 1e9 * floor[rough]).any())
                coefficients[rough], coefficients[rough, -1] = 0, values[rough, 0]
                rough = rough[:0]
            rough = rough[np.argsort(np.abs(np.log(lower[rough] / size**2)))]
            coefficients[rough] = np.nan
            rough, halves = rough[:_WIDEST], np.zeros(len(lower))
            count += len(lower)
            halves[rough] = count + 2 * np.arange(rough.size)
            blocks.append(np.column_stack([coefficients, halves]))
            if not rough.size:
                break
            lower = (lower[rough, None] + width[rough, None] * [0, 0.5]).ravel()
            width, floor = np.repeat(width[rough] / 2, 2), np.repeat(floor[rough], 2)
    support = np.inf if support**2 >= edges[-2] else support
    return Tables(np.vstack(blocks), np.array(roots), first, min(support, reach), jumps)


def _sample(name: str, kernel: Kernel, r: Array, reach: float) -> Array:
    values, near = np.zeros(r.shape), r <= reach
    try:
        values[near] = kernel(r[near])
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} must take any distance above 0, or up to reach= if given, but: {error}"
        ) from error
    return values


@numba.njit(cache=True, inline="always")
def look_up(cells: Array, root: int, first: int, square: float) -> float:
    """Return the value at r² of the kernel that starts at cell `root`."""
    bits = max(int(np.float64(square).view(np.int64)), first << _SHIFT)
    k = (bits >> _SHIFT) - first
    if k >= _CELLS:
        return np.nan
    k += root
    t = (bits & ((1 << _SHIFT) - 1)) * 0.5**_SHIFT
    while cells[k, 6] > 0:
        upper = int(t >= 0.5)
        k, t = int(cells[k, 6]) + upper, 2 * t - upper
    u = t * t
    high = (cells[k, 0] * t + cells[k, 1]) * u + (cells[k, 2] * t + cells[k, 3])
    return high * u + (cells[k, 4] * t + cells[k, 5])
