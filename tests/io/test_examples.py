"""The example files, in a checkout and in a wheel."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

import meanfield_fem as mf

ROOT = Path(__file__).parents[2]


def test_a_wrong_name_lists_the_examples():
    with pytest.raises(mf.InputError, match=r"disk\.msh"):
        mf.example("disc.msh")


def test_a_wheel_holds_the_examples_and_the_case_finds_its_mesh(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path)
    package = tmp_path / "meanfield_fem"
    assert (package / "py.typed").exists()
    assert (package / "report/templates/report.html").exists()

    script = "import meanfield_fem as mf; print(mf.example('case.toml'))"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    case = Path(printed.strip())
    assert case.is_relative_to(package)
    assert 'file = "../meshes/disk.msh"' in case.read_text()
    assert (case.parent / "../meshes/disk.msh").read_bytes() == mf.example("disk.msh").read_bytes()
