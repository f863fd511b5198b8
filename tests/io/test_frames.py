"""Simulations whose frames go to a file."""

import errno
import shutil

import numpy as np
import pytest
from mpi4py import MPI
from peaks import peak

import meanfield_fem as mf
from meanfield_fem.io import blocks, frames
from meanfield_fem.parallel import on_root
from meanfield_fem.particles import simulation

pytestmark = pytest.mark.mpi

WORLD = MPI.COMM_WORLD
START, TIMES = np.random.default_rng(0).normal(size=(7, 3, 2)), np.linspace(0, 1, 23)


@pytest.fixture(autouse=True)
def small_buffers(monkeypatch):
    monkeypatch.setattr(frames, "BUFFER", 100)
    monkeypatch.setattr(blocks, "CHUNK", 300)
    monkeypatch.setattr(simulation, "_BATCH", 24)


def assert_same(stored, held):
    assert not isinstance(stored.positions, np.ndarray)
    for name, value in vars(held).items():
        np.testing.assert_array_equal(getattr(stored, name), value)


@pytest.mark.parametrize(
    "options",
    [
        {"nu": 0.1, "species": ["a", "b", "a"]},
        {"order": 2, "masses": [1, 2, 3], "box": [9, np.inf], "step": 0.1},
        {"start": START[0], "times": np.linspace(0, 1, 120)},
        {"times": [0]},
    ],
)
def test_the_file_holds_what_memory_would(options, shared_tmp):
    options = {"phi": np.tanh, "start": START, "times": TIMES} | options
    path = shared_tmp / "new" / "x.h5"
    assert_same(mf.simulate(**options, into=mf.TrajectoryFile(path)), mf.simulate(**options))
    assert list(path.parent.iterdir()) == [path]


def test_the_file_keeps_the_frames_before_a_collision(shared_tmp):
    start, failures = [[[0], [gap]] for gap in (5, 1.3, 4, 3, 1.2)], []
    for into in mf.TrajectoryFile(shared_tmp / "x.h5"), None:
        with pytest.raises(mf.SolverError, match="Run 4") as caught:
            mf.simulate(mf.kernels.gravity(), start, np.linspace(0, 1, 60), into=into)
        failures.append(caught.value)
    assert str(failures[0]) == str(failures[1])
    assert_same(failures[0].partial, failures[1].partial)


def test_a_disk_that_fills_on_one_rank_keeps_the_old_file(shared_tmp, monkeypatch):
    def full(spool, rows, values):
        with spool._storing():
            raise OSError(errno.ENOSPC, "No space left on device")

    on_root(WORLD, lambda: (shared_tmp / "x.h5").write_text("old"))
    if WORLD.rank == WORLD.size - 1:
        monkeypatch.setattr(frames.Spool, "__setitem__", full)
    with pytest.raises(mf.InputError, match="No space left"):
        mf.simulate(np.tanh, START, TIMES, into=mf.TrajectoryFile(shared_tmp / "x.h5"))
    assert [path.read_text() for path in shared_tmp.iterdir()] == ["old"]


def test_what_cannot_be_written_is_refused_at_once(shared_tmp, monkeypatch):
    usage = shutil.disk_usage(shared_tmp)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    for into, message in [
        ("x.h5", "TrajectoryFile"),
        (mf.TrajectoryFile(shared_tmp / "x.csv"), r"End the name with \.h5"),
        (mf.TrajectoryFile(f"{__file__}/x.h5"), "not a folder"),
        (mf.TrajectoryFile(shared_tmp / "x.h5"), "GB free"),
    ]:
        with pytest.raises(mf.InputError, match=message):
            mf.simulate(np.tanh, START, TIMES, into=into)


def test_memory_does_not_grow_with_the_frames(shared_tmp, monkeypatch):
    monkeypatch.setattr(simulation, "_BATCH", 2**15)
    monkeypatch.setattr(blocks, "CHUNK", 2**12)
    monkeypatch.setattr(frames, "BUFFER", 2**15)
    start, into = np.random.default_rng(0).random((200, 10, 2)), shared_tmp / "x.h5"

    def run(count):
        mf.simulate(np.tanh, start, np.arange(count), step=1, into=mf.TrajectoryFile(into))

    _, few, many = (peak(lambda count=count: run(count)) for count in (2, 100, 280))
    assert many - few < 45 * start.nbytes / WORLD.size  # a quarter of the added frames
