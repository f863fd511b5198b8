import pytest
from mpi4py import MPI

from meanfield_fem import InputError
from meanfield_fem.io.folder import ResultFolder


def folder(path, force=False):
    return ResultFolder(path, ["a.csv"], force, MPI.COMM_SELF)


def test_a_failure_leaves_no_file_and_no_new_folder(tmp_path):
    with pytest.raises(ZeroDivisionError), folder(tmp_path / "new" / "out").staging() as stage:
        (stage / "a.csv").write_text("half")
        raise ZeroDivisionError
    assert not list(tmp_path.iterdir())


def test_a_result_that_appears_meanwhile_is_kept(tmp_path):
    with pytest.raises(InputError, match="--force"), folder(tmp_path).staging() as stage:
        (stage / "a.csv").write_text("second")
        (tmp_path / "a.csv").write_text("first")
    assert (tmp_path / "a.csv").read_text() == "first"


def test_force_replaces_the_result_and_nothing_else(tmp_path):
    for name in "a.csv", "notes.txt":
        (tmp_path / name).write_text("old")
    with folder(tmp_path, force=True).staging() as stage:
        (stage / "a.csv").write_text("new")
    contents = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert contents == {"a.csv": "new", "notes.txt": "old"}


def test_a_folder_that_cannot_be_made_is_refused_beforehand(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="not a folder"):
        folder(tmp_path / "file" / "out").check()
