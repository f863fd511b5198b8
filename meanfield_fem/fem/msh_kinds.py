"""Gmsh's kinds of element: their numbers, their sizes, and the order of their nodes."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Kind(NamedTuple):
    """A shape with `nodes` nodes. An incomplete one has them only on its edges."""

    shape: str
    dim: int
    order: int
    nodes: int
    complete: bool = True

    def __str__(self) -> str:
        return f"{self.shape} {self.nodes}"


def _family(
    shape: str, dim: int, edges: int, size: Callable[[int], int], full: list[int], hollow: list[int]
) -> Iterator[tuple[int, Kind]]:
    """Yield the `full` kinds from order 1, with size(order + 1) nodes, and the incomplete ones."""
    for order, number in enumerate(full, 1):
        yield number, Kind(shape, dim, order, size(order + 1))
    for order, number in enumerate(hollow, len(full) - len(hollow) + 1):
        yield number, Kind(shape, dim, order, size(2) + edges * (order - 1), complete=False)


# fmt: off
KINDS = dict([
    (15, Kind("Point", 0, 0, 1)),
    *_family("Line", 1, 1, lambda n: n, [1, 8, 26, 27, 28, *range(62, 67)], []),
    *_family("Triangle", 2, 3, lambda n: n * (n + 1) // 2,
             [2, 9, 21, 23, 25, *range(42, 47)], [20, 22, 24, *range(52, 57)]),
    *_family("Quadrilateral", 2, 4, lambda n: n**2,
             [3, 10, 36, 37, 38, *range(47, 52)], [16, 39, 40, 41, *range(57, 62)]),
    *_family("Tetrahedron", 3, 6, lambda n: n * (n + 1) * (n + 2) // 6,
             [4, 11, 29, 30, 31, *range(71, 76)], [137, 32, 33, *range(79, 84)]),
    *_family("Hexahedron", 3, 12, lambda n: n**3,
             [5, 12, *range(92, 99)], [17, *range(99, 106)]),
    *_family("Prism", 3, 9, lambda n: n * n * (n + 1) // 2,
             [6, 13, 90, 91, *range(106, 111)], [18, *range(111, 118)]),
    *_family("Pyramid", 3, 8, lambda n: n * (n + 1) * (2 * n + 1) // 6,
             [7, 14, *range(118, 125)], [19, *range(125, 132)]),
])
# fmt: on

# A shape's corners, its edges and faces by their corners, and how much lower the order of the
# nodes inside it is.
_SHAPES = {
    "Line": ("0 1", "", 2),
    "Triangle": ("00 10 01", "01 12 20", 3),
    "Quadrilateral": ("00 10 11 01", "01 12 23 30", 2),
    "Tetrahedron": ("000 100 010 001", "01 12 20 30 32 31 021 013 032 312", 4),
    "Hexahedron": (
        "000 100 110 010 001 101 111 011",
        "01 03 04 12 15 23 26 37 45 47 56 67 0321 0154 0473 1265 2376 4567",
        2,
    ),
}


def lattice(shape: str, order: int) -> NDArray[np.int64]:
    """Return the reference points [node, dim] of a complete kind, times its order.

    Gmsh lists the corners, then the nodes inside each edge, each face and the cell itself.
    """
    corners, sides = (
        [np.array([*word], int) for word in words.split()] for words in _SHAPES[shape][:2]
    )
    unit = np.array(corners)
    if order <= 0:
        return unit[: int(order == 0)]
    points = [order * unit]
    for side in sides:
        axes = unit[side[[1, -1]]] - unit[side[0]]
        inner = _inside(list(_SHAPES)[len(side) - 2], order)
        points.append(order * unit[side[0]] + inner @ axes[: inner.shape[1]])
    return np.vstack([*points, _inside(shape, order)])


def _inside(shape: str, order: int) -> NDArray[np.int64]:
    if shape == "Line":
        return np.arange(1, order)[:, None]
    return 1 + lattice(shape, order - _SHAPES[shape][2])
