"""Grids, trajectories and samples, of which each rank writes and reads its own part."""

import copy
import pickle

import h5py
import numpy as np
import pytest
from mpi4py import MPI
from peaks import peak

import meanfield_fem as mf
from meanfield_fem.core.fingerprint import alike, fingerprint
from meanfield_fem.io import blocks, kinds
from meanfield_fem.io.paraview import write_paraview
from meanfield_fem.parallel import on_root

pytestmark = pytest.mark.mpi

WORLD = MPI.COMM_WORLD


class Counted:
    """An array on disk, as far as a writer can tell, that counts the numbers read from it."""

    def __init__(self, values):
        self.values, self.shape, self.ndim, self.count = values, values.shape, values.ndim, 0

    def __getitem__(self, index):
        self.count += self.values[index].size
        return self.values[index].copy()

    def assert_shared(self):
        assert WORLD.allreduce(self.count) == self.values.size
        assert self.count <= 1.5 * self.values.size / WORLD.size


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def grid(u, **options):
    return mf.GridDensity(u, [np.arange(n) for n in u.shape[1:]], range(u.shape[0]), **options)


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(blocks, "CHUNK", 100)
    monkeypatch.setattr(kinds, "LOADED", 0)


@pytest.mark.parametrize("shape", [(50, 17), (9, 301), (3, 401, 200), (2, 23, 70, 60)])
def test_each_rank_writes_its_part_of_a_grid(shape, shared_tmp, small_chunks):
    u = Counted(normal(*shape))
    u.values[1, 2] = np.nan
    mf.write(shared_tmp / "u.h5", grid(u, masked=True))
    u.assert_shared()
    np.testing.assert_array_equal(mf.read(shared_tmp / "u.h5").u[:], u.values)


def test_a_slab_is_read_without_the_rest_of_its_snapshot(shared_tmp):
    path, u = shared_tmp / "u.h5", normal(2, 128, 128)
    mf.write(path, grid(u))
    last = u[0, -1, -1].tobytes()
    on_root(WORLD, lambda: path.write_bytes(path.read_bytes().replace(last, bytes(8))))
    stored = mf.read(path).u
    np.testing.assert_array_equal(stored[:, :96], u[:, :96])
    with pytest.raises(mf.InputError, match="damaged"):
        stored[:, 96:]


def test_each_rank_writes_its_rows_for_paraview(shared_tmp):
    u = Counted(normal(2, 24, 5))
    write_paraview(shared_tmp / "u.vtkhdf", grid(u))
    u.assert_shared()


@pytest.mark.parametrize("shape", [(61, 3, 4, 2), (1, 101, 5, 2), (3, 4, 150, 1)])
def test_each_rank_writes_its_part_of_trajectories(shape, shared_tmp, small_chunks):
    x = Counted(normal(*shape))
    mf.write(shared_tmp / "x.h5", mf.Trajectories(x, range(shape[1])))
    x.assert_shared()
    np.testing.assert_array_equal(mf.read(shared_tmp / "x.h5").positions, x.values)


@pytest.mark.parametrize("write", [mf.write, write_paraview])
def test_a_bad_value_on_the_last_rank_keeps_the_old_file(write, shared_tmp):
    path = shared_tmp / ("u.h5" if write is mf.write else "u.vtkhdf")
    on_root(WORLD, lambda: path.write_text("old"))
    u = Counted(normal(2, 128, 128))
    u.values[1, -1, 0] = np.inf
    with pytest.raises(mf.InputError, match=r"u\[1, 127, 0\] is inf"):
        write(path, grid(u))
    assert path.read_text() == "old"


def test_large_samples_stay_on_disk_and_are_the_same_data(shared_tmp, small_chunks):
    sizes = [4, 5, 300, 7, 40, 9, 9, 200]
    samples = mf.Samples(np.split(normal(sum(sizes), 2), np.cumsum(sizes)[:-1]), range(8))
    mf.write(shared_tmp / "a.h5", samples)
    mf.write(shared_tmp / "b.h5", mf.read(shared_tmp / "a.h5"))
    stored = mf.read(shared_tmp / "b.h5", independent=True)
    assert "on disk" in repr(stored.positions)
    assert (stored.sizes.tolist(), stored.dim, stored.independent) == (sizes, 2, True)
    np.testing.assert_equal(stored.positions[-3::-1], samples.positions[-3::-1])
    np.testing.assert_equal(stored.positions.picked([2, 5])[:], samples.positions[2:6:3])
    assert alike(fingerprint(stored.positions), fingerprint(samples.positions))
    found, expected = (mf.exploration(s) for s in (mf.read(shared_tmp / "b.h5"), samples))
    assert found(1.0) == expected(1.0)


def test_an_edit_of_stored_samples_is_refused_and_a_copy_takes_it(shared_tmp, small_chunks):
    mf.write(shared_tmp / "a.h5", mf.Samples(x := normal(3, 10, 2), range(3)))
    stored = mf.read(shared_tmp / "a.h5")
    with pytest.raises(ValueError, match="read-only"):
        stored.positions[0][:] = 0
    for loaded in copy.deepcopy(stored), pickle.loads(pickle.dumps(stored)):
        for cloud in loaded.positions:
            cloud *= 2
        np.testing.assert_array_equal(loaded.positions, 2 * x)
    clouds = stored.positions
    np.testing.assert_array_equal(clouds[:1] + clouds, x[[0, 0, 1, 2]])
    np.testing.assert_array_equal(clouds + clouds[:1], x[[0, 1, 2, 0]])


@pytest.mark.parametrize(("name", "value"), [("points", np.nan), ("sizes", 5)])
def test_damaged_samples_are_refused_on_every_rank(name, value, shared_tmp, small_chunks):
    mf.write(path := shared_tmp / "a.h5", mf.Samples(normal(4, 10, 2), range(4)))

    def damage():
        with h5py.File(path, "r+") as file:
            file[name][-1] = value

    on_root(WORLD, damage)
    with pytest.raises(mf.InputError, match=r"a\.h5: .*(finite|sizes)"):
        mf.read(path)


def test_samples_are_written_and_read_a_few_clouds_at_a_time(shared_tmp, small_chunks):
    x = normal(40, 5000, 2)
    samples, path = mf.Samples(x, range(40)), shared_tmp / "a.h5"
    mf.write(path, samples), mf.read(path)  # imports take memory too
    assert peak(lambda: (mf.write(path, samples), mf.read(path))) < x.nbytes / 5
