"""Meshes from Gmsh's MSH files."""

import codecs
import subprocess
import sys
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import basix.ufl
import dolfinx
import numpy as np
from numpy.typing import NDArray

from ..core.errors import InputError, Unsettled
from ..core.types import Array
from ..parallel import Comm, together, world
from .partition import distribute

_SHAPES = {
    "Line": "interval",
    "Triangle": "triangle",
    "Quadrilateral": "quadrilateral",
    "Tetrahedron": "tetrahedron",
    "Hexahedron": "hexahedron",
}


def read_mesh(path: str | PathLike[str], comm: Comm | None = None) -> dolfinx.mesh.Mesh:
    """Read the cells of the highest dimension in an MSH 2.2 or 4.1 file. Collective.

    They may be curved, and must all be of one kind. Physical groups are ignored. A 2D mesh must
    lie in a plane z = const and a 1D mesh along x; the other coordinates are dropped.
    """
    comm, path = world(comm), Path(path)
    layout: Any = None
    with together(comm):
        if comm.rank == 0:
            parsed = _parse(path)
            shape, order, nodes = _cell_kind(path, parsed)
            cells, x = _cells_and_nodes(path, parsed, nodes)
            layout = shape, order, len(nodes), x.shape[1]
    shape, order, width, dim = comm.bcast(layout)
    if comm.rank > 0:
        cells, x = np.empty((0, width), np.int64), np.empty((0, dim))
    return distribute(comm, cells, x, _lagrange(shape, order, (dim,)))


def _parse(path: Path) -> dict[str, Any]:
    """Return the arrays that `msh_parser` finds in the file."""
    try:
        content = path.read_bytes().removeprefix(codecs.BOM_UTF8).lstrip()
    except OSError as error:
        raise InputError(f"Cannot read the mesh {path}: {error.strerror}.") from None
    # Gmsh runs as a script whatever lacks such a header, and also any file NAME.opt beside NAME.
    # So it only ever sees a checked copy, alone in a folder.
    if not content.startswith((b"$MeshFormat", b"$Comments")):
        raise InputError(
            f"{path} is not an MSH file: it does not start with $MeshFormat. "
            "If it is a Gmsh script, mesh it first: gmsh -3 NAME.geo"
        )
    if b"$EndElements" not in content:
        raise InputError(
            f"{path} has no $EndElements: it is truncated, or was saved before meshing. "
            "Copy or generate it again."
        )
    with TemporaryDirectory() as folder:
        source, target = Path(folder, "mesh.msh"), Path(folder, "arrays.npz")
        source.write_bytes(content)
        parser = Path(__file__).with_name("msh_parser.py")
        run = subprocess.run(
            [sys.executable, "-P", parser, source, target],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
        )
        if run.returncode:
            cause = run.stderr.strip().replace(str(source), path.name) or "it is damaged"
            raise InputError(f"Gmsh cannot read {path}: {cause}. Generate the mesh again.")
        with np.load(target) as arrays:
            return dict(arrays)


def _cell_kind(path: Path, parsed: Mapping[str, Any]) -> tuple[str, int, NDArray[np.intp]]:
    """Return the cells' shape and order, and where Gmsh lists each of Basix's nodes."""
    name, *others = parsed["names"]
    if others:
        raise Unsettled(
            f"{path} has mixed cells ({', '.join(parsed['names'])}), which are not supported. "
            "Mesh with one kind: drop Recombine, or set Mesh.SubdivisionAlgorithm.",
            f"a mesh of {' and '.join(parsed['names'])} cells",
        )
    if (shape := _SHAPES.get(name.split()[0])) is None:
        raise InputError(
            f"{path} has cells of the kind {name}, which is not supported. "
            "Mesh with lines, triangles, quadrilaterals, tetrahedra or hexahedra."
        )
    order, reference = int(parsed["order"]), parsed["reference"]
    points = _lagrange(shape, order).basix_element.points
    if len(points) != len(reference):
        raise InputError(
            f"{path} has incomplete curved cells ({name}), which are not supported. "
            "Mesh with Mesh.SecondOrderIncomplete = 0."
        )
    reference = (reference - reference.min()) / np.ptp(reference)
    return shape, order, np.abs(points[:, None] - reference).sum(axis=2).argmin(axis=1)


def _cells_and_nodes(
    path: Path, parsed: Mapping[str, Any], nodes: NDArray[np.intp]
) -> tuple[NDArray[np.int64], Array]:
    """Return cells[cell, node] and x[node, dim], without repeated cells or unused nodes."""
    # MSH 2.2 repeats a cell for each physical group that it is in.
    _, first = np.unique(np.sort(parsed["cells"]), axis=0, return_index=True)
    used, cells = np.unique(parsed["cells"][np.sort(first)][:, nodes], return_inverse=True)
    x = parsed["x"][np.searchsorted(parsed["tags"], used)]
    if not np.isfinite(x).all():
        raise InputError(f"{path} has coordinates that are not finite. Generate the mesh again.")
    dim, extent = parsed["reference"].shape[1], np.ptp(x, axis=0)
    if (extent[dim:] > 1e-9 * extent.max()).any():
        cells_are, place = (("lines", "along x"), ("surfaces", "in a plane z = const"))[dim - 1]
        raise InputError(
            f"{path} holds only {cells_are}, and they do not lie {place}. If they are the "
            "domain's boundary, give the domain a physical group too (Gmsh saves only what is in "
            f"one) and mesh with gmsh -3. Otherwise move them to lie {place}."
        )
    return cells.reshape(-1, len(nodes)).astype(np.int64), x[:, :dim]


def _lagrange(shape: str, order: int, value_shape: tuple[int, ...] | None = None) -> Any:
    variant = basix.LagrangeVariant.equispaced
    return basix.ufl.element("Lagrange", shape, order, variant, shape=value_shape)
