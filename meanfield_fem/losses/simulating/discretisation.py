"""The mesh on which observations are simulated, and its values at the observed points."""

from dataclasses import dataclass
from itertools import product

import dolfinx
import numpy as np
from scipy import fft, sparse

from ... import parallel
from ...core.types import Array
from ...fem.boxes import box_mesh
from ...fem.density import MeshDensity
from .observations import Observations

DEGREE = (4, 4, 3)  # by dimension
MOST_CELLS = (400, 28, 8)  # along an axis


@dataclass(frozen=True, eq=False)
class Discretisation:
    """Mesh data keep their mesh. A grid gets one that covers its mass and resolves its signal."""

    mesh: dolfinx.mesh.Mesh
    degree: int
    resolution: float
    """The finest scale on which the data rise above their noise."""

    @property
    def tangent_degree(self) -> int:
        """Tangents only steer the steps and size the bands, so a percent's accuracy will do."""
        return self.degree if self.mesh.topology.dim == 1 else 2

    @classmethod
    def of(cls, observations: Observations) -> "Discretisation":
        """Collective."""
        density, dim = observations.density, observations.dim
        if isinstance(density, MeshDensity):
            degree = max(density.space.element.basix_element.degree, 2)
            return cls(density.mesh, degree, float(observations.spacing.min()))
        box, highest = occupied_box(observations), highest_wavenumber(observations)
        # A cell to a wavelength keeps the highest waves, which are as faint as the noise, to 10%.
        width = np.maximum(DEGREE[dim - 1] / highest, observations.spacing * (2 if dim == 1 else 3))
        cells = np.ceil(np.ptp(box, axis=0) / width).clip((8, 4, 3)[dim - 1], MOST_CELLS[dim - 1])
        # A line is too short to share out: every rank simulates all of it.
        mesh = box_mesh(
            box, cells.astype(int).tolist(), observations.comm if dim > 1 else parallel.SELF
        )
        return cls(mesh, DEGREE[dim - 1], max(float(observations.spacing.min()), 1 / highest))


def observer(
    observations: Observations, space: dolfinx.fem.FunctionSpace, means: bool
) -> sparse.csr_array:
    """Return the matrix [point, local dof] whose sum over the ranks gives what was measured.

    With `means`, a histogram measures the mean over each bin. Collective.
    """
    dofs = space.dofmap.index_map
    like = MeshDensity(
        space, np.zeros((1, dofs.size_local + dofs.num_ghosts)), [0], None, observations.periodic
    )
    corners = np.zeros((1, observations.dim))
    if means and observations.quantum:
        corners = np.array(list(product([-1, 1], repeat=observations.dim))) / np.sqrt(12)
    each = [like.evaluation(observations.points + c * observations.spacing) for c in corners]
    return sum(each[1:], each[0]) / len(each)


def occupied_box(observations: Observations) -> Array:
    """Return the corners of a box around all the mass, with room for its unseen tails."""
    box, ever = observations.box.copy(), observations.significant.any(axis=0)
    for axis, x in enumerate(observations.axes):
        held = x[np.moveaxis(ever, axis, 0).reshape(x.size, -1).any(axis=1)]
        if held.size and not any(observations.periodic):
            room = 0.08 * np.ptp(held) + 2 * (x[1] - x[0])
            box[:, axis] = np.clip([held[0] - room, held[-1] + room], *box[:, axis])
    return box


def highest_wavenumber(observations: Observations) -> float:
    """Return the highest |k| at which any of a few snapshots stands out from the noise."""
    axes = observations.density.axes
    picks = np.unique(np.linspace(0, observations.times.size - 1, 9).astype(int))
    u = np.where(observations.counts > 0, observations.values, observations.smooth)[picks]
    power = (
        fft.dctn(u.reshape(-1, *map(len, axes)), axes=range(1, len(axes) + 1), norm="ortho") ** 2
    )
    waves = [np.pi * np.arange(x.size) / np.ptp(x) for x in axes]
    k = np.sqrt(sum(w**2 for w in np.meshgrid(*waves, indexing="ij", sparse=True))).ravel()
    step = max(w[1] for w in waves) * (6 if len(axes) == 1 else 2)
    shells = (k / step).astype(int)
    sizes = np.bincount(shells).clip(1)
    means = np.array([np.bincount(shells, row.ravel()) for row in power]) / sizes
    floor = max(observations.noise.level(u), 1e-6 * observations.rms) ** 2
    loud = np.flatnonzero(means.max(axis=0) > floor * (2 + 20 / sizes))
    return float(step * (loud.max(initial=0) + 1))
