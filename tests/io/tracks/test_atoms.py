import gzip

import ase.io
import numpy as np
import pytest
from ase.calculators.singlepoint import SinglePointCalculator
from numpy.testing import assert_allclose, assert_array_equal

import meanfield_fem as mf

RANDOM = np.random.default_rng(0)
EDGES, ORIGIN = np.array([[4.0, 0, 0], [1, 5, 0], [-0.5, 0.7, 6]]), np.array([-1.0, 2, 0.5])
SCALED, FORCES = RANDOM.uniform(size=(3, 6, 3)), RANDOM.normal(size=(3, 6, 3))
X = SCALED @ EDGES + ORIGIN


def dump(names, values, flags="pp pp pp", sizes=(1, 1, 1), step=None):
    """Write the bounding box of the tilted cell, as LAMMPS does, and the rows in any order."""
    lines = []
    for k, (rows, size) in enumerate(zip(values, sizes, strict=True)):
        edges = size * EDGES
        corners = np.indices((2, 2, 2)).reshape(3, -1).T @ edges + ORIGIN
        bounds = zip(corners.min(0), corners.max(0), edges[[1, 2, 2], [0, 0, 1]], strict=True)
        present = [i for i in RANDOM.permutation(6) if np.isfinite(rows[i]).all()]
        lines += ["ITEM: TIME", str(k * step)] if step else []
        lines += ["ITEM: TIMESTEP", str(10 * k), "ITEM: NUMBER OF ATOMS", str(len(present))]
        lines += [f"ITEM: BOX BOUNDS xy xz yz {flags}", *(f"{a} {b} {c}" for a, b, c in bounds)]
        lines += [f"ITEM: ATOMS id type {names}"]
        lines += [f"{i + 1} {i % 2 + 1} " + " ".join(f"{v:.12f}" for v in rows[i]) for i in present]
    return "\n".join(lines) + "\n"


@pytest.fixture
def read(tmp_path):
    def read(text, name="a.lammpstrj", **hints):
        data = text.encode()
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return mf.read(tmp_path / name, **hints)

    return read


@pytest.mark.parametrize("style", ["", "u", "s", "su"])
def test_every_style_of_coordinates_gives_the_same_atoms_in_a_tilted_box(read, style):
    values = np.concatenate([SCALED if "s" in style else X, FORCES], axis=2)
    text = dump(f"x{style} y{style} z{style} fx fy fz", values)
    paths = read(text, "a.lammpstrj.gz", masses={1: 20, 2: 131})
    assert_allclose(paths.positions[0], X, atol=1e-10)
    assert_allclose(paths.forces[0], FORCES, atol=1e-10)
    assert_allclose(paths.box, EDGES, atol=1e-12)
    assert_array_equal(paths.species, [1, 2] * 3)
    assert_array_equal(paths.masses, [20, 131] * 3)


def test_a_box_may_change_and_be_open_and_an_atom_may_leave(read):
    scaled, sizes = SCALED.copy(), np.array([1, 1.1, 1.2])
    scaled[1:, 2] = np.nan
    paths = read(dump("xs ys zs", scaled, "pp pp fs", sizes, step=0.25))
    boxes = sizes[:, None, None] * EDGES
    assert_allclose(paths.positions[0], scaled @ boxes + ORIGIN, atol=1e-10)
    assert_allclose(paths.box, boxes * [[1], [1], [0]], atol=1e-12)
    assert_allclose(paths.times, [0, 0.25, 0.5])


def test_a_plane_is_two_dimensional_with_or_without_z(read):
    for text in dump("x y", X[..., :2]), dump("x y z", X * [1, 1, 0]):
        paths = read(text)
        assert_allclose(paths.positions[0], X[..., :2], atol=1e-10)
        assert_allclose(paths.box, EDGES[:2, :2], atol=1e-12)


def test_velocities_need_the_length_of_a_step(read):
    v = np.broadcast_to(FORCES[0], X.shape)
    x = X[0] + 0.05 * np.arange(3)[:, None, None] * v
    text = dump("x y z vx vy vz", np.concatenate([x, v], axis=2))
    with pytest.raises(mf.InputError, match=r"--interval \(about 0\.05\)"):
        read(text)
    assert_allclose(read(text, interval=0.05).velocities[0], v, atol=1e-10)


def test_a_dump_cut_anywhere_within_its_last_frame_is_refused(read):
    text = dump("x y z", X)
    for end in range(text.rindex("ITEM: TIMESTEP") + 1, len(text) - 1, 7):
        with pytest.raises(mf.InputError, match=r"a\.lammpstrj: .*row \d+"):
            read(text[:end])
    assert_allclose(read(text[:-1]).positions[0], X, atol=1e-10)


def test_text_and_a_repeated_atom_are_refused_by_row(read):
    lines = dump("x y z", X).splitlines(keepends=True)
    for row in "1 1 0.5 oops 0.5\n", lines[24]:
        with pytest.raises(mf.InputError, match=r"a\.lammpstrj: row 26 "):
            read("".join([*lines[:25], row, *lines[26:]]))


def test_extended_xyz_from_ase_keeps_its_cell_times_and_forces(read, tmp_path):
    images = [ase.Atoms("Ne3Xe3", x, cell=EDGES, pbc=[True, True, False]) for x in X]
    for k, atoms in enumerate(images):
        atoms.info["Time"], atoms.calc = 0.5 * k, SinglePointCalculator(atoms, forces=FORCES[k])
    ase.io.write(path := tmp_path / "b.extxyz", images)
    paths = read(path.read_text(), "a.xyz.gz")
    assert_allclose(paths.positions[0], X, atol=1e-7)
    assert_allclose(paths.forces[0], FORCES, atol=1e-7)
    assert_allclose(paths.box, EDGES * [[1], [1], [0]])
    assert_allclose(paths.times, [0, 0.5, 1])
    assert paths.species.tolist() == ["Ne"] * 3 + ["Xe"] * 3
    for cut in 4, 150:
        with pytest.raises(mf.InputError, match=r"a\.xyz: ends within the frame at row 17"):
            read(path.read_text()[:-cut], "a.xyz")


def test_a_real_dump_reads_as_ase_reads_it(data_dir):
    path = data_dir / "lj_nexe/dump.lammpstrj"
    paths, last = mf.read(path), ase.io.read(path, format="lammps-dump-text")
    assert_allclose(paths.positions[0, -1], last.positions)
    assert_allclose(paths.forces[0, -1], last.get_forces())
    assert_allclose(paths.box, last.cell.array)
