import struct
import tracemalloc
from pathlib import Path

import basix
import gmsh
import meshio
import numpy as np
import pytest
from mpi4py import MPI

from meanfield_fem import InputError, read_mesh
from meanfield_fem.fem import msh_parser, msh_words
from meanfield_fem.fem.msh_kinds import KINDS, lattice
from meanfield_fem.parallel import on_root

pytestmark = pytest.mark.mpi
MESHES = Path(__file__).parents[2] / "meshes"
BOXES = {
    1: "Point(1) = {0, 0, 0}; Point(2) = {2, 0, 0}; Line(1) = {1, 2};",
    2: "Rectangle(1) = {0, 0, 5, 2, 3};",
    3: "Box(1) = {0, 0, 0, 2, 3, 4};",
}
BRICKS = "Transfinite Curve{:} = 2; Transfinite Surface{:}; Recombine Surface{:};"
FORMATS = [(2.2, 0), (2.2, 1), (3, 0), (3, 1), (4.0, 0), (4.1, 0), (4.1, 1)]
SQUARE = b"""$MeshFormat\n2.2 0 8\n$EndMeshFormat
$Nodes\n5\n900000000 1 1 0\n7 1 0 0\n8 5 5 5\n3 0 0 0\n20 0 1 0\n$EndNodes
$Elements\n4\n9 2 2 1 1 3 7 20\n1 15 0 8\n4 2 3 1 1 0 7 900000000 20\n12 2 2 2 1 7 20 3
$EndElements
"""


def volume(mesh):
    geometry, dim = mesh.geometry, mesh.topology.dim
    order = geometry.cmaps[0].degree
    element = basix.create_element(
        basix.ElementFamily.P, mesh.basix_cell(), order, basix.LagrangeVariant.equispaced
    )
    points, weights = basix.make_quadrature(mesh.basix_cell(), dim * order)
    cells = geometry.dofmaps[0][: mesh.topology.index_map(dim).size_local]
    slopes = element.tabulate(1, points)[1:, :, :, 0]
    jacobians = np.einsum("iqn,cnj->cqij", slopes, geometry.x[cells, :dim])
    return mesh.comm.allreduce((np.abs(np.linalg.det(jacobians)) @ weights).sum())


def as_given(mesh):
    """Return all of cells[cell, node] and x[node, dim], in the order of the mesh's input."""
    geometry, gather = mesh.geometry, mesh.comm.allgather
    numbers = geometry.input_global_indices
    cells = np.vstack(gather(numbers[geometry.dofmaps[0]]))
    _, first = np.unique(np.concatenate(gather(numbers)), return_index=True)
    x = np.vstack(gather(geometry.x[:, : geometry.dim]))[first]
    return cells[np.argsort(np.concatenate(gather(mesh.topology.original_cell_index)))], x


def save(path, content):
    on_root(MPI.COMM_WORLD, lambda: path.write_bytes(content))
    return path


def generate(folder, script):
    def run():
        (folder / "mesh.geo").write_text(f'SetFactory("OpenCASCADE"); {script}\n')
        gmsh.initialize(readConfigFiles=False, interruptible=False)
        gmsh.option.setNumber("General.Terminal", 0)
        gmsh.open(str(folder / "mesh.geo"))
        gmsh.model.mesh.generate(3)
        gmsh.write(str(folder / "mesh.msh"))
        gmsh.finalize()

    on_root(MPI.COMM_WORLD, run)
    return folder / "mesh.msh"


@pytest.mark.parametrize(
    ("name", "dim", "exact"),
    [("disk", 2, 9 * np.pi), ("annulus", 2, 8 * np.pi), ("lshape", 2, 27), ("ball", 3, 36 * np.pi)],
)
def test_bundled_meshes_have_their_domains_volume(name, dim, exact):
    mesh = read_mesh(MESHES / f"{name}.msh")
    assert mesh.geometry.dim == dim
    assert volume(mesh) == pytest.approx(exact, rel=1e-4)


@pytest.mark.parametrize(
    ("name", "exact", "tolerance"),
    [
        ("square", 1, 1e-12),
        ("box", 1, 1e-12),
        ("annulus", 0.24 * np.pi, 0.03),
        ("cylinder_stokes", 50 - np.pi / 2, 1e-3),
        ("quadratic_tri", np.pi / 4, 2e-5),
        ("quadratic_quad", np.pi / 4, 1e-6),
    ],
)
def test_other_peoples_meshes_have_their_domains_volume(data_dir, name, exact, tolerance):
    mesh = read_mesh(data_dir / "gmsh_meshes" / f"{name}.msh")
    assert volume(mesh) == pytest.approx(exact, rel=tolerance)


@pytest.mark.parametrize(
    ("dim", "options"),
    [
        (1, "Mesh.ElementOrder = 3; Mesh.MshFileVersion = 2.2; Mesh.Binary = 1;"),
        (1, "Transfinite Curve{1} = 2;"),
        (2, "Mesh.ElementOrder = 5; Mesh.Binary = 1; Mesh.SaveParametric = 1;"),
        (2, "Physical Surface(1) = {1}; Physical Surface(2) = {1}; Mesh.MshFileVersion = 2.2;"),
        (2, "Physical Curve(1) = {1}; Mesh.SaveAll = 1;"),
        (2, BRICKS + "Mesh.ElementOrder = 4;"),
        (3, "Mesh.ElementOrder = 3; Mesh.MeshSizeMin = 3;"),
        (3, BRICKS + "Transfinite Volume{1}; Mesh.ElementOrder = 3;"),
    ],
)
def test_every_flavour_of_file_gives_the_same_box(shared_tmp, dim, options):
    mesh = read_mesh(generate(shared_tmp, BOXES[dim] + options))
    assert mesh.geometry.dim == mesh.topology.dim == dim
    assert volume(mesh) == pytest.approx(np.prod([2, 3, 4][:dim]), rel=1e-10)


def test_a_file_saved_on_windows_under_any_name_is_read(shared_tmp):
    content = b"\xef\xbb\xbf" + (MESHES / "lshape.msh").read_bytes().replace(b"\n", b"\r\n")
    assert volume(read_mesh(save(shared_tmp / "my mesh.geo", content))) == pytest.approx(27)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (BOXES[2] + "Rectangle(2) = {3, 0, 5, 1, 1}; Recombine Surface{2};", "mixed cells"),
        (BOXES[2] + "Physical Curve(1) = {1:4};", "give the domain a physical group"),
        (BOXES[2] + BRICKS + "Mesh.ElementOrder = 2; Mesh.SecondOrderIncomplete = 1;", "incompl"),
        (BOXES[2] + "Extrude {0, 0, 1} {Surface{1}; Layers{1}; Recombine;}", "Prism"),
    ],
)
def test_unsupported_meshes_are_named(shared_tmp, script, cause):
    with pytest.raises(InputError, match=cause):
        read_mesh(generate(shared_tmp, script))


def test_missing_truncated_and_damaged_files_are_refused(shared_tmp):
    content = (MESHES / "lshape.msh").read_bytes()
    with pytest.raises(InputError, match="No such file"):
        read_mesh(shared_tmp / "absent.msh")
    with pytest.raises(InputError, match="truncated"):
        read_mesh(save(shared_tmp / "cut.msh", content[:-100]))
    with pytest.raises(InputError, match="is damaged"):
        read_mesh(save(shared_tmp / "holed.msh", content[:3000] + content[6000:]))


def test_scripts_are_never_run(shared_tmp):
    trace = shared_tmp / "trace"
    script = f'Printf("ran") > "{trace}";\n// $EndElements\n'.encode()
    with pytest.raises(InputError, match="not an MSH file"):
        read_mesh(save(shared_tmp / "script.msh", script))
    for header in (b"$MeshFormat\n", b"$Comments\n"):
        with pytest.raises(InputError):
            read_mesh(save(shared_tmp / "script.msh", header + script))
    save(shared_tmp / "good.msh.opt", script)
    read_mesh(save(shared_tmp / "good.msh", (MESHES / "lshape.msh").read_bytes()))
    assert not trace.exists()


def test_kinds_of_element_are_those_of_gmsh():
    gmsh.initialize(readConfigFiles=False, interruptible=False)
    known = {
        kind: gmsh.model.mesh.getElementProperties(number)
        for number, kind in KINDS.items()
        if kind.order < 3 or (kind.shape != "Prism" and kind.nodes < 300)
    }
    gmsh.finalize()
    for kind, (name, dim, order, nodes, points, _) in known.items():
        assert (name.split()[0], dim, order, nodes) == kind[:4]
        if kind.complete and kind.shape not in ("Point", "Prism", "Pyramid"):
            unit = (points.reshape(nodes, dim) - points.min()) / np.ptp(points)
            np.testing.assert_allclose(lattice(kind.shape, order), order * unit, atol=1e-12)


@pytest.mark.parametrize(("version", "binary"), FORMATS)
@pytest.mark.parametrize("option", ["Mesh.SaveParametric = 1;", "Mesh 2; PartitionMesh 3;"])
def test_cells_and_nodes_come_in_gmshs_order_however_the_file_is_cut(
    shared_tmp, monkeypatch, version, binary, option
):
    monkeypatch.setattr(msh_parser, "PIECE", 50)
    monkeypatch.setattr(msh_words, "_WINDOW", 2000)
    script = f"{BOXES[2]} Mesh.MshFileVersion = {version}; Mesh.Binary = {binary}; {option}"
    path = generate(shared_tmp, script)
    gmsh.initialize(readConfigFiles=False, interruptible=False)
    gmsh.option.setNumber("General.Terminal", 0)
    gmsh.merge(str(path))
    cell_tags, nodes = gmsh.model.mesh.getElementsByType(2)
    tags, points, _ = gmsh.model.mesh.getNodes()
    gmsh.finalize()
    cells, x = as_given(read_mesh(path))
    assert np.array_equal(np.sort(tags)[cells], nodes.reshape(-1, 3)[np.argsort(cell_tags)])
    assert np.array_equal(x, points.reshape(-1, 3)[np.argsort(tags), :2])


def big_endian_square():
    nodes = [(3, 0, 0, 0), (7, 1, 0, 0), (20, 0, 1, 0), (21, 1, 1, 0)]
    return b"".join(
        [
            b"$MeshFormat\n2.2 1 8\n\0\0\0\1\n$EndMeshFormat\n$Nodes\n4\n",
            *(struct.pack(">i3d", *node) for node in nodes),
            b"\n$EndNodes\n$Elements\n2\n",
            struct.pack(">11i", 2, 2, 0, 9, 3, 7, 20, 4, 7, 21, 20),
            b"\n$EndElements\n",
        ]
    )


@pytest.mark.parametrize(
    "content",
    [
        SQUARE,
        b"$Comments\n$Nodes\n$EndComments\n" + SQUARE.replace(b" ", b" \t"),
        SQUARE.replace(b"0\n7 1 0", b"0 7\n\n+1. 0E0").rstrip(),
        SQUARE + SQUARE,
        big_endian_square(),
    ],
    ids=["plain", "comments", "free form", "appended", "big-endian"],
)
def test_tags_set_the_order_and_repeated_cells_and_unused_nodes_go(shared_tmp, content):
    cells, x = as_given(read_mesh(save(shared_tmp / "square.msh", content)))
    assert cells.tolist() == [[1, 3, 2], [0, 1, 2]]
    assert x.tolist() == [[0, 0], [1, 0], [0, 1], [1, 1]]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b"$Nodes\n5", b"$Nodes\n99999999999999", "less than its counts"),
        (b"$Elements\n4", b"$Elements\n99999999999999", "less than its counts"),
        (b"$Elements\n4", b"$Elements\n3", "EndElements is not where"),
        (b"$Elements\n4", b"$Elements\n-4", "no count"),
        (b"9 2 2", b"9 2 -7", "impossible size"),
        (b"9 2 2", b"9 999 2", "unknown type 999"),
        (b"7 1 0 0", b"7 1,5 0 0", "'1,5' stands for a number"),
        (b"7 1 0 0", b"7.5 1 0 0", "not a whole number"),
        (b"7 1 0 0", b"7 nan 0 0", "not finite"),
        (b"3 7 20", b"3 7 21", "node 21, which is not listed"),
        (b"15 0 8", b"15 0 9", "node 9, which is not listed"),
        (b"3 7 20", b"3 7 7", "do not fit"),
        (b"1 15 0 8", b"1 2 0 7 20 8", "do not fit"),
        (b"2.2 0 8", b"5 0 8", "is not known"),
        (SQUARE[SQUARE.index(b"$Elements") :], b"", "saved before meshing"),
    ],
)
def test_damage_is_named_on_every_rank(shared_tmp, old, new, cause):
    content = SQUARE.replace(b"5 5 5", b"5 5 0").replace(old, new)
    with pytest.raises(InputError, match=cause):
        read_mesh(save(shared_tmp / "bad.msh", content))


def test_curved_cells_that_differ_in_a_shared_node_are_refused(shared_tmp):
    script = BOXES[2] + "Mesh.ElementOrder = 2; Mesh.MshFileVersion = 2.2;"
    start, *last, end = generate(shared_tmp, script).read_bytes().rsplit(maxsplit=4)
    with pytest.raises(InputError, match="do not fit"):
        read_mesh(save(shared_tmp / "bad.msh", b"\n".join([start, *last[::-1], end])))


@pytest.mark.parametrize(("version", "binary"), FORMATS)
def test_a_file_that_is_cut_or_has_a_hole_is_refused(shared_tmp, version, binary):
    script = f"{BOXES[2]} Mesh.MshFileVersion = {version}; Mesh.Binary = {binary};"
    content = generate(shared_tmp, script).read_bytes()
    for at in range(content.index(b"$Nodes") + 8, len(content) - 60, len(content) // 8):
        for rest in (b"", content[at + 50 :]):
            with pytest.raises(InputError, match="damaged"):
                read_mesh(save(shared_tmp / f"{at}-{len(rest)}.msh", content[:at] + rest))


@pytest.mark.skipif(MPI.COMM_WORLD.size == 1, reason="compares several ranks with one")
@pytest.mark.parametrize(("version", "binary"), [("2.2", False), ("4.1", True)])
def test_peak_memory_falls_with_the_ranks_even_if_tags_are_uneven(
    shared_tmp, monkeypatch, version, binary
):
    monkeypatch.setattr(msh_parser, "PIECE", 2**10)
    monkeypatch.setattr(msh_words, "_WINDOW", 2**15)
    world, path, count = MPI.COMM_WORLD, shared_tmp / "line.msh", 12_000

    def write():
        lines = np.arange(count)[:, None] + [0, 1]
        mesh = meshio.Mesh(np.arange(count + 1.0)[:, None] * [1, 0, 0], [("line", lines)])
        meshio.gmsh.write(path, mesh, version, binary)
        if not binary:
            path.write_bytes(path.read_bytes().replace(b"\n1 1 2 ", b"\n2000000000 1 2 "))

    def peak(comm):
        tracemalloc.start()
        mesh = read_mesh(path, comm)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert mesh.topology.index_map(1).size_global == count
        return most

    on_root(world, write)
    assert peak(world) < 0.7 * peak(MPI.COMM_SELF)
