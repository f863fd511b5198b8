"""Whether cells fit together. DOLFINx trusts that they do, and corrupts memory if they do not.

A facet or a place in a cell is known on every rank by a key: a sum of scrambled vertices, in 64
bits. Calls are collective.
"""

from typing import Any

import basix
import numpy as np
from numpy.typing import NDArray

from ..parallel import Comm
from ..parts import Route

type Keys = NDArray[np.int64]


def conforming(cells: Keys, element: Any, comm: Comm) -> bool:
    """Tell whether cells[cell, node] of an equispaced Basix `element` make a mesh."""
    linear = basix.create_element(basix.ElementFamily.P, element.cell_type, 1)
    vertices = _scrambled(cells[:, : linear.dim])
    verdicts = [_two_sided(vertices, basix.topology(element.cell_type)[-2], comm)]
    if element.degree > 1:
        # The vertices' weights at a node are the same from every cell that has it.
        weights = linear.tabulate(0, element.points)[0, :, :, 0] * element.degree**3
        places, nodes = (vertices @ np.rint(weights.T).astype(np.int64)).ravel(), cells.ravel()
        verdicts += [_determines(places, nodes, comm), _determines(nodes, places, comm)]
    return all(comm.allgather(all(verdicts)))


def _scrambled(numbers: Keys) -> Keys:
    mixed = numbers.astype(np.uint64) + 1
    for _ in range(3):
        mixed *= 0x9E3779B97F4A7C15
        mixed ^= mixed >> 32
    return mixed.view(np.int64)


def _two_sided(vertices: Keys, facets: list[list[int]], comm: Comm) -> bool:
    """Tell whether no facet seen here is twice in one cell, or in three cells."""
    keys = np.stack([vertices[:, facet].sum(axis=1) for facet in facets], axis=1)
    keys.sort()
    twice = (keys[:, 1:] == keys[:, :-1]).any()
    keys = Route(keys.ravel() % comm.size, comm).send(keys.ravel())
    keys.sort()
    return not (twice or (keys[2:] == keys[:-2]).any())


def _determines(keys: Keys, values: Keys, comm: Comm) -> bool:
    """Tell whether each key seen here has the same value on all ranks."""
    keys, values, here = _distinct(keys, values)
    route = Route(keys % comm.size, comm)
    return _distinct(route.send(keys), route.send(values))[2] and here


def _distinct(keys: Keys, values: Keys) -> tuple[Keys, Keys, bool]:
    """Return each key once, a value of each, and whether none had another."""
    order = np.argsort(keys)
    keys, values, new = keys[order], values[order], np.ones(keys.size, bool)
    new[1:] = keys[1:] != keys[:-1]
    return keys[new], values[new], bool((new[1:] | (values[1:] == values[:-1])).all())
