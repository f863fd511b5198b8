"""Meshes from Gmsh's MSH files, of which each rank reads its own part."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

import basix.ufl
import dolfinx
import numpy as np

from ..core.errors import InputError, Unsettled
from ..core.types import Array
from ..parallel import Comm, together, world
from ..parts import rebalanced
from .conformity import conforming
from .msh_kinds import KINDS, Kind, lattice
from .msh_parser import Foreign, Piece, scan
from .msh_words import Damaged
from .partition import distribute
from .tags import Tags, distinct_cells, look_up

_SHAPES = {
    "Line": "interval",
    "Triangle": "triangle",
    "Quadrilateral": "quadrilateral",
    "Tetrahedron": "tetrahedron",
    "Hexahedron": "hexahedron",
}


def read_mesh(path: str | PathLike[str], comm: Comm | None = None) -> dolfinx.mesh.Mesh:
    """Read the cells of the highest dimension in an MSH file of version 2 to 4.1. Collective.

    They may be curved, and must all be of one kind. Physical groups are ignored. A 2D mesh must
    lie in a plane z = const and a 1D mesh along x; the other coordinates are dropped. Each rank
    reads its own part, so all must see the file.
    """
    comm, path = world(comm), Path(path)
    shares = None
    with together(comm):
        if comm.rank == 0:
            with _opened(path) as file:
                shares = list(zip(*(_dealt(some, comm.size) for some in scan(file)), strict=True))
    nodes, elements = comm.scatter(shares)
    kind, cells, others = _cells(path, elements, comm)
    cells, x = _numbered(path, nodes, cells, others, comm)
    x = _flat(path, x, kind.dim, comm)
    variant = basix.LagrangeVariant.equispaced
    element: Any = basix.ufl.element(
        "Lagrange", _SHAPES[kind.shape], kind.order, variant, shape=(kind.dim,)
    )
    gaps = kind.order * element.basix_element.points[:, None] - lattice(kind.shape, kind.order)
    cells = rebalanced(cells, comm).take(np.abs(gaps).sum(axis=2).argmin(axis=1), axis=1)
    if not conforming(cells, element.basix_element, comm):
        raise InputError(
            f"{path} has cells that do not fit together: one names a node twice, three share a "
            "side, or two differ in the nodes on theirs. Generate the mesh again, and join parts "
            "that touch or overlap with BooleanFragments."
        )
    return distribute(comm, cells, x, element)


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    """Open the file, and name it in whatever goes wrong."""
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        cause = error.strerror or "it is a stream, and must be saved as a file first"
        raise InputError(f"Cannot read the mesh {path}: {cause}.") from None
    except Foreign:
        raise InputError(
            f"{path} is not an MSH file: it does not start with $MeshFormat. "
            "If it is a Gmsh script, mesh it first: gmsh -3 NAME.geo"
        ) from None
    except Damaged as error:
        raise _damaged(path, str(error)) from None


def _damaged(path: Path, cause: str) -> InputError:
    return InputError(f"{path} is damaged: {cause}. Copy or generate it again.")


def _dealt(pieces: list[Piece], ranks: int) -> list[list[Piece]]:
    """Return consecutive pieces for each rank, with about as many rows."""
    ends = np.cumsum([0, *(piece.rows for piece in pieces)])
    cuts = np.searchsorted(ends, ends[-1] * np.arange(ranks + 1) // ranks)
    return [pieces[cuts[rank] : cuts[rank + 1]] for rank in range(ranks)]


def _cells(path: Path, pieces: list[Piece], comm: Comm) -> tuple[Kind, Tags, Tags]:
    """Return the cells' kind, their nodes' tags [cell, node], and the other elements' nodes."""
    found = defaultdict(list)
    with together(comm), _opened(path) as file:
        for piece in pieces:
            for number, rows in piece.load(file).items():
                found[KINDS[number]].append(rows)
    present = set().union(*comm.allgather(set(found)))
    kind = _cell_kind(path, [kind for kind in KINDS.values() if kind in present])
    rows = np.vstack([np.zeros((0, 1 + kind.nodes), np.int64), *found.pop(kind, [])])
    others = [some[:, 1:].ravel() for parts in found.values() for some in parts]
    return kind, distinct_cells(rows, comm), np.concatenate([np.zeros(0, np.int64), *others])


def _cell_kind(path: Path, kinds: list[Kind]) -> Kind:
    """Return the one kind of the highest dimension, if it is supported."""
    if not (dim := max((kind.dim for kind in kinds), default=0)):
        raise InputError(
            f"{path} holds no lines, surfaces or volumes: it is truncated, or was saved before "
            "meshing. Copy or generate it again."
        )
    kind, *others = kinds = [kind for kind in kinds if kind.dim == dim]
    if others:
        raise Unsettled(
            f"{path} has mixed cells ({', '.join(map(str, kinds))}), which are not supported. "
            "Mesh with one kind: drop Recombine, or set Mesh.SubdivisionAlgorithm.",
            f"a mesh of {' and '.join(map(str, kinds))} cells",
        )
    if kind.shape not in _SHAPES:
        raise InputError(
            f"{path} has cells of the kind {kind}, which is not supported. "
            "Mesh with lines, triangles, quadrilaterals, tetrahedra or hexahedra."
        )
    if not kind.complete:
        raise InputError(
            f"{path} has incomplete curved cells ({kind}), which are not supported. "
            "Mesh with Mesh.SecondOrderIncomplete = 0."
        )
    return kind


def _numbered(
    path: Path, pieces: list[Piece], cells: Tags, others: Tags, comm: Comm
) -> tuple[Tags, Array]:
    """Return cells[cell, node] as rows of x[node, 3], which has the nodes in use, by their tags."""
    with together(comm), _opened(path) as file:
        loaded = [(np.zeros(0, np.int64), np.zeros((0, 3))), *(p.load(file) for p in pieces)]
    tags, x = map(np.concatenate, zip(*loaded, strict=True))
    del loaded
    cells, x, unknown = look_up(tags, x, cells, others, comm)
    with together(comm):
        if unknown.size:
            raise _damaged(path, f"an element has the node {unknown[0]}, which is not listed")
        if not np.isfinite(x).all():
            raise InputError(
                f"{path} has coordinates that are not finite. Generate the mesh again."
            )
    return cells, x


def _flat(path: Path, x: Array, dim: int, comm: Comm) -> Array:
    """Return this rank's share of x[node, dim], if the other coordinates are constant."""
    corners = np.array(comm.allgather([x.min(0, initial=np.inf), x.max(0, initial=-np.inf)]))
    extent = corners[:, 1].max(axis=0) - corners[:, 0].min(axis=0)
    if (extent[dim:] > 1e-9 * extent.max()).any():
        cells_are, place = (("lines", "along x"), ("surfaces", "in a plane z = const"))[dim - 1]
        raise InputError(
            f"{path} holds only {cells_are}, and they do not lie {place}. If they are the "
            "domain's boundary, give the domain a physical group too (Gmsh saves only what is in "
            f"one) and mesh with gmsh -3. Otherwise move them to lie {place}."
        )
    return rebalanced(x[:, :dim], comm)
