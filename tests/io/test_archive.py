import h5py
import numpy as np
import pytest
from mpi4py import MPI

from meanfield_fem import InputError
from meanfield_fem.io.archive import read_record, write_record

RECORD = {
    "matrix": np.arange(6.0).reshape(2, 3),
    "empty": np.zeros((0, 3)),
    "flags": np.array([True, False]),
    "scalars": [1, 2.5, True, None, "φ > 0", "", float("inf")],
    "a/b": {"long": list(range(12)), "nothing": {}, "none": []},
}


@pytest.mark.mpi
def test_a_record_comes_back_with_its_types_and_order(shared_tmp):
    write_record(shared_tmp / "new" / "a.h5", "fit", RECORD)
    record = read_record(shared_tmp / "new" / "a.h5", "fit")
    np.testing.assert_equal(record, RECORD)
    assert list(record) == list(RECORD)
    assert list(map(type, record["scalars"])) == list(map(type, RECORD["scalars"]))


@pytest.mark.mpi
def test_a_failed_write_keeps_the_old_file_and_leaves_nothing_else(shared_tmp):
    write_record(shared_tmp / "a.h5", "fit", {"a": 1})
    with pytest.raises(TypeError):
        write_record(shared_tmp / "a.h5", "fit", {"a": 2, "b": object()})
    assert read_record(shared_tmp / "a.h5", "fit") == {"a": 1}
    assert [path.name for path in shared_tmp.iterdir()] == ["a.h5"]


@pytest.mark.mpi
def test_errors_reach_every_rank(shared_tmp):
    path = shared_tmp / "a.h5"
    with pytest.raises(InputError, match="no such file"):
        read_record(path, "fit")
    write_record(path, "fit", RECORD)
    with pytest.raises(InputError, match="holds a fit, not a study"):
        read_record(path, "study")
    with pytest.raises(InputError, match="cannot be written"):
        write_record(path / "b.h5", "fit", RECORD)


def test_a_newer_version_asks_for_an_upgrade(tmp_path):
    write_record(tmp_path / "a.h5", "fit", RECORD, MPI.COMM_SELF)
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        file.attrs["version"] = 99
    with pytest.raises(InputError, match=r"version 99.*Upgrade"):
        read_record(tmp_path / "a.h5", "fit")


@pytest.mark.parametrize("damage", ["cut short", "flipped bit"])
def test_damage_is_noticed(tmp_path, damage):
    path = tmp_path / "a.h5"
    write_record(path, "fit", {"a": np.arange(10000.0)})
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content[:-100] if damage == "cut short" else content)
    with pytest.raises(InputError, match=r"a\.h5: .*damaged"):
        read_record(path, "fit")
