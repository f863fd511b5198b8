"""A program that has Gmsh parse an MSH file: `python msh_parser.py MESH.msh ARRAYS.npz`.

It is a process of its own because Gmsh can crash on a damaged file, and because Gmsh's global
state may belong to the user's script.
"""

import sys

import gmsh
import numpy as np


def parse(source: str, target: str) -> None:
    """Save the nodes, and the cells of the highest dimension, in Gmsh's numbering."""
    gmsh.initialize(readConfigFiles=False)
    gmsh.option.setNumber("General.Terminal", 0)
    gmsh.merge(source)
    mesh = gmsh.model.mesh
    kinds = next((kinds for dim in (3, 2, 1) if len(kinds := mesh.getElementTypes(dim))), None)
    if kinds is None:
        raise ValueError("it holds no lines, surfaces or volumes")
    _, dim, order, nodes, reference, _ = mesh.getElementProperties(kinds[0])
    cell_tags, cells = mesh.getElementsByType(kinds[0])
    tags, x, _ = mesh.getNodes(returnParametricCoord=False)
    np.savez(
        target,
        names=[mesh.getElementProperties(kind)[0] for kind in kinds],
        order=order,
        reference=reference.reshape(nodes, dim),
        cells=cells.reshape(-1, nodes)[np.argsort(cell_tags)],
        tags=np.sort(tags),
        x=x.reshape(-1, 3)[np.argsort(tags)],
    )


if __name__ == "__main__":
    try:
        parse(*sys.argv[1:])
    except Exception as error:  # Gmsh raises nothing more specific
        sys.exit(str(error))
