"""From cells and nodes under any tags, on any ranks, to consecutive rows. All is collective."""

import numpy as np
from numpy.typing import NDArray

from ..core.types import Array
from ..parallel import Comm
from ..parts import Route, Sorting, dividers, starts

type Tags = NDArray[np.int64]


def distinct_cells(rows: Tags, comm: Comm) -> Tags:
    """Return the nodes of rows [tag, *nodes] in the order of the tags, and each cell only once.

    MSH 2.2 repeats a cell for each physical group that it is in.
    """
    cells = Sorting(rows[:, 0], comm).rows(rows[:, 1:])
    route = Route.by(cells.min(axis=1), comm)
    sets = route.send(cells)
    sets.sort()
    order = np.lexsort(sets.T)
    sets = sets[order]
    first = np.ones(len(sets), bool)
    first[order[1:]] = (sets[1:] != sets[:-1]).any(axis=1)
    del sets
    return cells[route.answer(first)]


def look_up(
    tags: Tags, x: Array, cells: Tags, others: Tags, comm: Comm
) -> tuple[Tags, Array, Tags]:
    """Number the nodes that `cells` use, in the order of the `tags` of x[node, dim].

    Return the cells in those numbers, a consecutive part of those nodes, and some of the tags in
    `cells` or `others` that no node has, if there are any.
    """
    cuts = dividers(tags, comm)
    route = Route(cuts.searchsorted(tags), comm)
    tags, x = route.send(tags)[::-1], route.send(x)[::-1]  # of equal tags, the last counts
    tags, listed = np.unique(tags, return_index=True)

    wanted, places = np.unique(cells, return_inverse=True)
    route = Route(cuts.searchsorted(wanted), comm)
    used, answers = np.unique(route.send(wanted), return_inverse=True)
    numbers = route.answer(starts(used.size, comm)[comm.rank] + answers)

    named = np.r_[used, Route(cuts.searchsorted(others), comm).send(others)]
    return numbers[places], x[listed[np.isin(tags, used)]], named[~np.isin(named, tags)]
