"""The region that a mesh fills: its cells' maps, its extent, its periodic axes, its points."""

from collections.abc import Sequence
from functools import cached_property

import basix
import dolfinx
import numpy as np
from scipy.spatial import KDTree

from ..core import checks
from ..core.errors import InputError
from ..core.types import Array
from ..parallel import Comm, greatest, total

type Periodic = bool | Sequence[bool]

NEAR = 0.05  # a point this far outside a cell, in units of the cell, counts as on its boundary


def largest(values: Array, comm: Comm) -> float:
    """Return the largest of all ranks' values and 0. Collective."""
    return float(greatest(float(values.max(initial=0)), comm))


class Domain:
    """A mesh, with walls or periodic axes. Only owned cells count. Building one is collective."""

    def __init__(self, mesh: dolfinx.mesh.Mesh, periodic: Periodic = False) -> None:
        if not isinstance(mesh, dolfinx.mesh.Mesh):
            raise InputError(
                f"mesh must be a dolfinx.mesh.Mesh, but is a {type(mesh).__name__}. "
                "Load a Gmsh file with read_mesh."
            )
        self.mesh, self.comm, self.dim = mesh, mesh.comm, mesh.topology.dim
        if mesh.geometry.dim != self.dim:
            raise InputError(
                f"The mesh has {self.dim}D cells with {mesh.geometry.dim} coordinates, and curves "
                f"and surfaces are not supported. If it is flat, build it with gdim={self.dim}."
            )
        self.cell_type = mesh.basix_cell()
        self.simplex = self.cell_type.name in ("interval", "triangle", "tetrahedron")
        if not self.simplex and self.cell_type.name not in ("quadrilateral", "hexahedron"):
            raise InputError(
                f"{self.cell_type.name} cells are not supported. "
                "Use simplices, quadrilaterals or hexahedra."
            )
        self.periodic = checks.periodic(periodic, self.dim)

        cmap = mesh.geometry.cmaps[0]
        self._map = basix.create_element(
            basix.ElementFamily.P, self.cell_type, cmap.degree, basix.LagrangeVariant(cmap.variant)
        )
        self.affine = self.simplex and cmap.degree == 1
        self.volume_degree = (
            self.dim * (cmap.degree - 1) if self.simplex else self.dim * cmap.degree - 1
        )
        """The degree of the maps' determinants."""
        self.cells = mesh.topology.index_map(self.dim).size_local
        nodes = mesh.geometry.dofmaps[0][: self.cells]
        self._nodes = mesh.geometry.x[:, : self.dim].astype(float)[nodes]

        # Curved cells bulge beyond their nodes.
        outline = self._nodes
        if cmap.degree > 1:
            even = basix.LatticeType.equispaced
            outline = self.positions(basix.create_lattice(self.cell_type, 6, even, True))
        low, high = outline.min((0, 1), initial=np.inf), outline.max((0, 1), initial=-np.inf)
        corners = np.array(self.comm.allgather([low, high]))
        self.box = np.array([corners[:, 0].min(axis=0), corners[:, 1].max(axis=0)])
        self.extent = self.box[1] - self.box[0]
        radius = np.linalg.norm(outline - self.box.mean(axis=0), axis=2).max(initial=0)
        self.diameter = 2 * float(greatest(float(radius), self.comm))
        """No two points are further apart."""

    def reach(self, reach: float | None) -> float | None:
        """Return where a kernel is cut: at `reach`, else at half a period, else nowhere (None)."""
        reach = None if reach is None else checks.number("reach", reach, positive=True)
        if any(self.periodic):
            return reach or float(self.extent[list(self.periodic)].min() / 2)
        return reach if reach and reach < self.diameter else None

    def positions(self, reference: Array) -> Array:
        """Return x[cell, point, dim] for reference[point, dim]."""
        return self._map.tabulate(0, reference)[0, :, :, 0] @ self._nodes

    def jacobians(self, reference: Array) -> Array:
        """Return ∂xᵢ/∂ξⱼ as [cell, point, i, j], with one point only if the cells are affine."""
        slopes = self._map.tabulate(1, reference[:1] if self.affine else reference)[1:, :, :, 0]
        return np.einsum("jqa,cai->cqij", slopes, self._nodes, optimize=not self.affine)

    @cached_property
    def widths(self) -> Array:
        """The side [cell] of the cube that a cell, or d! such simplices, would fill."""
        centre = basix.geometry(self.cell_type).mean(axis=0, keepdims=True)
        return np.abs(np.linalg.det(self.jacobians(centre)[:, 0])) ** (1 / self.dim)

    def typical_width(self) -> float:
        """Return the geometric mean of the cells' widths. Collective."""
        logs, cells = total(np.array([np.log(self.widths).sum(), self.cells]), self.comm)
        return float(f"{np.exp(logs / cells):.9g}")  # the same on any number of ranks

    def locate(self, points: Array) -> tuple[np.ndarray, np.ndarray, Array]:
        """Return which points[n, dim] this rank holds, their cells and their reference coordinates.

        A point in the mesh is held by one rank, and a point outside by none. Collective.
        """
        wrapped = self.box[0] + (points - self.box[0]) % self.extent
        points = np.where(self.periodic, wrapped, points)
        best = np.full(len(points), np.inf)
        cells, reference = np.zeros(len(points), int), np.zeros(points.shape)
        for start in range(0, len(points) if self.cells else 0, 2**13):
            which, cell = self._candidates(points[start : start + 2**13])
            which += start
            inside, gap = self._pull_back(points[which], cell)
            order = np.lexsort((gap, which))
            nearest = order[np.unique(which[order], return_index=True)[1]]
            found = which[nearest]
            best[found], cells[found] = gap[nearest], cell[nearest]
            reference[found] = inside[nearest]
        claims = (best == -greatest(-best, self.comm)) * (self.comm.size - self.comm.rank)
        held = np.flatnonzero((claims == greatest(claims, self.comm)) & (best <= NEAR))
        return held, cells[held], reference[held]

    @cached_property
    def _trees(self) -> list[tuple[np.ndarray, KDTree, float]]:
        """Search trees over the centres of cells of like size, with the radius to search in."""
        centres = self._nodes.mean(axis=1)
        radii = np.linalg.norm(self._nodes - centres[:, None], axis=2).max(axis=1)
        sizes = np.floor(np.log2(radii / radii.min()))
        groups = [np.flatnonzero(sizes == size) for size in np.unique(sizes)]
        return [(g, KDTree(centres[g]), (1 + 3 * NEAR) * radii[g].max()) for g in groups]

    @cached_property
    def _boxes(self) -> tuple[Array, Array]:
        """The centres and half sides of boxes around the cells, with room for a bulge."""
        low, high = self._nodes.min(axis=1), self._nodes.max(axis=1)
        room = NEAR * (1 if self._map.degree == 1 else 4) * self.widths[:, None]
        return (low + high) / 2, (high - low) / 2 + room

    def _candidates(self, points: Array) -> tuple[np.ndarray, np.ndarray]:
        """Return the pairs of a point and a cell that may hold it."""
        asked, which, cells = KDTree(points), [], []
        for group, tree, radius in self._trees:
            pairs = asked.sparse_distance_matrix(tree, radius, output_type="ndarray")
            which.append(pairs["i"])
            cells.append(group[pairs["j"]])
        point, cell = np.concatenate(which), np.concatenate(cells)
        centres, halves = self._boxes
        near = (np.abs(points[point] - centres[cell]) <= halves[cell]).all(axis=1)
        return point[near], cell[near]

    def _pull_back(self, points: Array, cells: np.ndarray) -> tuple[Array, Array]:
        """Return the reference coordinates, kept in the cell, and the relative gap that is left."""
        nodes = self._nodes[cells]
        reference = np.tile(basix.geometry(self.cell_type).mean(axis=0), (len(cells), 1))
        moving = np.arange(len(cells))
        for _ in range(1 if self.affine else 12):
            table = self._map.tabulate(1, reference[moving])[..., 0]
            mapped = np.einsum("jna,nai->nij", table, nodes[moving])
            step = np.linalg.solve(mapped[..., 1:], points[moving, :, None] - mapped[..., :1])
            moved = reference[moving] + step[..., 0]
            moved = moved.clip(0, None if self.simplex else 1)
            if self.simplex:
                moved /= np.maximum(moved.sum(axis=1, keepdims=True), 1)
            change = np.abs(moved - reference[moving]).max(axis=1)
            reference[moving] = moved
            moving = moving[change > 1e-9]
        reached = np.einsum("na,nai->ni", self._map.tabulate(0, reference)[0, :, :, 0], nodes)
        return reference, np.linalg.norm(reached - points, axis=1) / self.widths[cells]
