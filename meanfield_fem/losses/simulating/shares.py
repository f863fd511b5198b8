"""The part of a density that one rank reads: a slab of a grid's first axis, or its own dofs."""

from collections.abc import Iterator, Sequence
from functools import reduce
from math import prod
from typing import Any

import numpy as np
from dolfinx import la
from mpi4py import MPI

from ... import parallel
from ...convolution.reading import read
from ...core.grid import GridDensity, Replicates
from ...core.limits import require_memory
from ...core.quadrature import spread
from ...core.types import Array
from ...fem.density import MeshDensity
from ...parts import Sorting
from ..snapshots import check_density
from .layout import Layout, capped
from .pieces import portions

BYTES = 120  # for each sample: its value, its simulations, its weight, and sums in the making
PRIOR_BYTES = 3200  # for each point: the basis of the initial state, while its prior is chosen
EXCERPT = 2**18  # points


class GridShare:
    """This rank's `rows` of a grid and its replicates. Calls are collective."""

    def __init__(self, replicates: Sequence[GridDensity], comm: parallel.Comm) -> None:
        self._replicates, self.density = replicates, replicates[0]
        self.shape = tuple(x.size for x in self.density.axes)
        mine, width = parallel.share(self.shape[0], comm), prod(self.shape[1:])
        self.rows = slice(mine.start, mine.stop)
        self.axes = self.density.axes[0][self.rows], *self.density.axes[1:]
        points = np.stack(np.meshgrid(*self.axes, indexing="ij"), -1).reshape(-1, len(self.shape))
        spacing = np.array([np.median(np.diff(x)) for x in self.density.axes])
        self.layout = Layout(
            points, np.arange(mine.start * width, mine.stop * width), spacing, comm
        )

    def chunks(self) -> Iterator[Array]:
        """Yield u[replicate, time, point], a few snapshots at a time."""
        comm, count = self.layout.comm, len(self._replicates)
        for when in portions(self.density.times.size, count * self.layout.size // comm.size):
            with parallel.together(comm):
                u = [read(each, when.start, when.stop, self.rows) for each in self._replicates]
            yield np.reshape(u, (count, when.stop - when.start, self.layout.places.size))

    def slab(self, values: np.ndarray) -> np.ndarray:
        """Return values[j, point] as [j, row, ...]."""
        return values.reshape(len(values), *map(len, self.axes))

    def product(self, factors: Sequence[np.ndarray]) -> np.ndarray:
        """Return at the points the product of a factor along each of the grid's axes."""
        return reduce(np.multiply.outer, factors[1:], factors[0][self.rows]).ravel()

    def volumes(self) -> Array:
        """Return the length or area that each point stands for."""
        return self.product([np.diff(edges(x)) for x in self.density.axes])

    def excerpt(self) -> np.ndarray:
        """Flag the points of a grid of bounded size, with the same corners."""
        return self.product(self._kept())

    def first(self, values: Array) -> Any:
        """Return an initial state for the forward solver, from the first snapshot's values."""
        axes = [x[kept] for x, kept in zip(self.density.axes, self._kept(), strict=True)]
        u = self.layout.gather(values, self.excerpt()).reshape(1, *map(len, axes))
        return GridDensity(u, axes, [0]).interpolant(0)

    def _kept(self) -> list[np.ndarray]:
        sizes = zip(self.shape, capped(self.shape, EXCERPT), strict=True)
        return [np.isin(np.arange(n), spread(n, most)) for n, most in sizes]


class MeshShare:
    """The dofs of a mesh density that this rank owns. Calls are collective."""

    def __init__(self, density: MeshDensity) -> None:
        self.density, domain, space = density, density.domain, density.space
        points = space.tabulate_dof_coordinates()[: space.dofmap.index_map.size_local, : domain.dim]
        keys = np.rint(1e8 * (points - domain.box[0]) / domain.extent)
        places = Sorting(keys, domain.comm).places()
        spacing = domain.typical_width() / max(space.element.basix_element.degree, 1)
        self.layout = Layout(points, places, np.full(domain.dim, spacing), domain.comm)

    def chunks(self) -> Iterator[Array]:
        """Yield u[1, time, point], a few snapshots at a time."""
        return (u[None, :, : self.layout.places.size] for u in self.density.chunks())

    def volumes(self) -> Array:
        """Return the length or area that each point stands for, on a line or a plane."""
        domain, element = self.density.domain, self.density.space.element.basix_element
        # In a regular mesh so many cells share a vertex, an edge and a face.
        triangles = domain.simplex and domain.dim == 2
        shares = np.zeros(element.dim)
        for dim, entities in enumerate(element.entity_dofs):
            sharing = 6 if triangles and dim == 0 else 2 ** (domain.dim - dim)
            shares[[dof for dofs in entities for dof in dofs]] = 1 / sharing
        cells = np.outer(domain.widths**domain.dim / (1 + triangles), shares / shares.sum())
        vector = la.vector(self.density.space.dofmap.index_map)
        vector.array[:] = np.bincount(self.density.dofmap.ravel(), cells.ravel(), vector.array.size)
        vector.scatter_reverse(la.InsertMode.add)
        return vector.array[: self.layout.places.size].copy()

    def excerpt(self) -> np.ndarray:
        """Flag a bounded number of the points."""
        return self.layout.thinned(EXCERPT)

    def first(self, values: Array) -> Any:
        """Return the first snapshot, as an initial state for the forward solver."""
        return self.density.function(0)


type Share = GridShare | MeshShare


def share_of(data: Any, comm: parallel.Comm | None) -> Share:
    """Return this rank's share of an experiment. Collective."""
    if isinstance(data, MeshDensity):
        return MeshShare(data)
    return GridShare(_replicates(data), parallel.world(comm))


def require_room(experiments: Sequence[Any], comm: parallel.Comm) -> None:
    """Raise InputError if the ranks cannot hold their shares of the samples. Collective."""
    for data in experiments:
        check_density(data)
    samples = sum(points_of(data) * _replicates(data)[0].times.size for data in experiments)
    need = BYTES * samples + PRIOR_BYTES * max(map(points_of, experiments))
    machines = comm.allgather(MPI.Get_processor_name())
    with parallel.together(comm):
        require_memory(
            need / comm.size,
            f"On each of {comm.size:,} ranks, a fit through the solver to {samples:,} samples",
            'Use more machines, bin or thin the data, or use method="weak".',
            machines.count(machines[comm.rank]),
        )


def points_of(data: Any) -> int:
    """Return at how many points an experiment is sampled."""
    if isinstance(data, MeshDensity):
        return data.space.dofmap.index_map.size_global
    return prod(_replicates(data)[0].u.shape[1:])


def edges(x: Array) -> Array:
    """Return the edges of the cells about increasing points."""
    return np.r_[1.5 * x[0] - x[1] / 2, (x[1:] + x[:-1]) / 2, 1.5 * x[-1] - x[-2] / 2]


def _replicates(data: Any) -> Sequence[Any]:
    return data.densities if isinstance(data, Replicates) else [data]
