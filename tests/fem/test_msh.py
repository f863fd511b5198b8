from pathlib import Path

import basix
import gmsh
import numpy as np
import pytest
from mpi4py import MPI

from meanfield_fem import InputError, read_mesh
from meanfield_fem.parallel import on_root

pytestmark = pytest.mark.mpi
MESHES = Path(__file__).parents[2] / "meshes"
BOXES = {
    1: "Point(1) = {0, 0, 0}; Point(2) = {2, 0, 0}; Line(1) = {1, 2};",
    2: "Rectangle(1) = {0, 0, 5, 2, 3};",
    3: "Box(1) = {0, 0, 0, 2, 3, 4};",
}
BRICKS = "Transfinite Curve{:} = 2; Transfinite Surface{:}; Recombine Surface{:};"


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
    with pytest.raises(InputError, match="Gmsh cannot read"):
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
