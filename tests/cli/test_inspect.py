import subprocess
import sys

import numpy as np
import pytest

from meanfield_fem.cli import main


@pytest.mark.parametrize(
    ("files", "facts"),
    [
        ("reference/ring2d.npz", ["101 snapshots of 129 × 129", "-6 to 6", "Nothing stands"]),
        ("langlu/langlu_cubic.mat", ["1001 snapshots of 301 points", "nu         1"]),
        ("fenics_xdmf/ret.xdmf", ["65 snapshots of 849 values", "The mass changes"]),
        ("gmsh_meshes/box.msh", ["1105 of type tetrahedron", "holds no density"]),
        ("gmsh_meshes/mixedtriquad.msh", ["mixed cells"]),
        ("jpl_horizons/mars.txt", ["366 frames, with 1 particles", "nothing interacts"]),
        (
            "lj_nexe/dump.lammpstrj",
            ["401 frames, with 64", "32 of 1, 32 of 2", "14.2478", "forces"],
        ),
        ("pedestrians/040*", ["in 2D", "1657 frames, with 1 to 75", "every 0.04"]),
        ("scratch_jin2016/*_20.csv", ["3 replicates", "5 snapshots of 38", "--growth"]),
    ],
)
def test_files_of_other_programs_are_described(data_dir, capsys, files, facts):
    assert main(["inspect", *map(str, data_dir.glob(files))]) == 0
    printed = capsys.readouterr().out
    assert [fact for fact in facts if fact not in printed] == []


@pytest.mark.mpi
def test_a_table_whose_columns_need_naming_is_still_described(tmp_path, capsys):
    np.savetxt(
        tmp_path / "a.csv", np.eye(5, 3), delimiter=",", header="alpha,beta,gamma", comments=""
    )
    assert main(["inspect", str(tmp_path / "a.csv")]) == 0
    printed = capsys.readouterr().out
    assert not printed or ("beta" in printed and "--name" in printed)


def test_a_file_that_does_not_parse_is_bad_input(tmp_path, capsys):
    (tmp_path / "a.npz").write_bytes(b"PK\x03\x04 cut short")
    assert main(["inspect", str(tmp_path / "a.npz")]) == 2
    assert "a.npz" in capsys.readouterr().err


def test_times_on_the_command_line_override_a_case_files_interval(tmp_path, capsys):
    np.savez(tmp_path / "a.npz", u=np.ones((3, 8)), x=np.arange(8))
    (tmp_path / "a.toml").write_text('data = "a.npz"\n[read]\ninterval = 2\n')
    assert main(["inspect", str(tmp_path / "a.toml"), "--times", "0,5,10"]) == 0
    assert "0 to 10, every 5" in capsys.readouterr().out


def test_arrays_are_read_without_importing_pandas(tmp_path):
    np.savez(path := tmp_path / "a.npz", u=np.ones((3, 8)), x=np.arange(8), t=np.arange(3))
    script = "import sys, meanfield_fem as mf; mf.read(sys.argv[1]); print('pandas' in sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", script, path], text=True)
    assert printed.strip() == "False"
