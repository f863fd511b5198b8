"""The mesh on which observations are simulated."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import prod

import dolfinx
import numpy as np
from scipy import fft

from ... import parallel
from ...core.types import Array
from ...fem.boxes import box_mesh
from .layout import capped
from .observations import Observations
from .observers import OnGrid, OnMesh
from .outline import NODES
from .pieces import portions
from .shares import GridShare, MeshShare

DEGREE = (4, 4, 3)  # by dimension
MOST_CELLS = (400, 28, 8)  # along an axis


@dataclass(frozen=True, eq=False)
class Discretisation:
    """Mesh data keep their mesh. A grid gets one that covers its mass and resolves its signal."""

    mesh: dolfinx.mesh.Mesh
    degree: int
    resolution: float
    """The finest scale on which the data rise above their noise."""
    observer: Callable[[dolfinx.fem.FunctionSpace], OnGrid | OnMesh]
    """Returns the map from a space on the mesh to the observed points."""

    @property
    def tangent_degree(self) -> int:
        """Tangents only steer the steps and size the bands, so a percent's accuracy will do."""
        return self.degree if self.mesh.topology.dim == 1 else 2

    @classmethod
    def of(cls, observations: Observations) -> "Discretisation":
        """Collective."""
        share, dim, finest = observations.share, observations.dim, float(observations.spacing.min())
        if isinstance(share, MeshShare):
            degree = max(share.density.space.element.basix_element.degree, 2)
            return cls(share.density.mesh, degree, finest, partial(OnMesh, share))
        box, highest = occupied_box(observations), highest_wavenumber(observations, share)
        # A cell to a wavelength keeps the highest waves, which are as faint as the noise, to 10%.
        width = np.maximum(DEGREE[dim - 1] / highest, observations.spacing * (2 if dim == 1 else 3))
        cells = np.ceil(np.ptp(box, axis=0) / width).clip((8, 4, 3)[dim - 1], MOST_CELLS[dim - 1])
        counts = cells.astype(int).tolist()
        # A line is too short to share out: every rank simulates all of it.
        mesh = box_mesh(box, counts, observations.comm if dim > 1 else parallel.SELF)
        observer = partial(OnGrid, share, box=box, cells=counts)
        return cls(mesh, DEGREE[dim - 1], max(finest, 1 / highest), observer)


def occupied_box(observations: Observations) -> Array:
    """Return the corners of a box around all the mass, with room for its unseen tails."""
    box, ever = observations.box.copy(), observations.sight.ever > 0
    for axis, x in enumerate(observations.outline.axes):
        held = x[np.moveaxis(ever, axis, 0).reshape(x.size, -1).any(axis=1)]
        if held.size and not any(observations.periodic):
            room = 0.08 * np.ptp(held) + 2 * (x[1] - x[0])
            box[:, axis] = np.clip([held[0] - room, held[-1] + room], *box[:, axis])
    return box


def highest_wavenumber(observations: Observations, share: GridShare) -> float:
    """Return the highest |k| at which any of a few snapshots stands out from the noise.

    Of a large grid only the longest waves count, which are far more than a simulation holds.
    Collective.
    """
    axes, shape = share.density.axes, capped(share.shape, NODES)
    picks = np.unique(np.linspace(0, observations.times.size - 1, 9).astype(int))
    u = np.where(
        observations.counts[picks] > 0, observations.values[picks], observations.smooth[picks]
    )
    waves = [np.pi * np.arange(n) / np.ptp(x) for n, x in zip(shape, axes, strict=True)]
    k = np.sqrt(sum(w**2 for w in np.meshgrid(*waves, indexing="ij", sparse=True))).ravel()
    step = max(w[1] for w in waves) * (6 if len(axes) == 1 else 2)
    shells = (k / step).astype(int)
    sizes = np.bincount(shells).clip(1)
    spectra = (_cosine_modes(share, slab, shape) for slab in share.slab(u))
    means = np.array([np.bincount(shells, modes.ravel() ** 2) for modes in spectra]) / sizes
    floor = max(observations.noise.level(u, observations.comm), 1e-6 * observations.rms) ** 2
    loud = np.flatnonzero(means.max(axis=0) > floor * (2 + 20 / sizes))
    return float(step * (loud.max(initial=0) + 1))


def _cosine_modes(share: GridShare, slab: Array, shape: tuple[int, ...]) -> Array:
    """Return the lowest modes [*shape] of a snapshot, from the ranks' slabs. Collective."""
    for axis, n in enumerate(shape[1:], start=1):
        slab = fft.dct(slab, axis=axis, norm="ortho").take(range(n), axis)
    columns, modes = slab.reshape(len(slab), prod(shape[1:])), np.empty((shape[0], prod(shape[1:])))
    for some in portions(modes.shape[1], share.shape[0]):
        lines = np.zeros((share.shape[0], some.stop - some.start))
        lines[share.rows] = columns[:, some]
        modes[:, some] = fft.dct(lines, axis=0, norm="ortho")[: shape[0]]
    return parallel.total(modes, share.layout.comm)
