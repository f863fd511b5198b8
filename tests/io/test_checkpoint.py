"""Saving and resuming, within one process."""

import resource
import signal
import subprocess
import sys

import dolfinx
import h5py
import numpy as np
import pytest
from mpi4py import MPI
from volumes import centres, noisy, solve_in_box

import meanfield_fem as mf
from meanfield_fem.journal import Stopped
from meanfield_fem.studies.resuming import resumable
from meanfield_fem.studies.study import shared

WORLD, TIMES = MPI.COMM_WORLD, np.linspace(0, 1, 21)


class Signal:
    """A progress callback that counts, and signals the last rank alone at its call `at`."""

    def __init__(self, at=None, number=signal.SIGTERM, stage=None):
        self.at, self.number, self.stage, self.calls = at, number, stage, 0

    def __call__(self, stage, fraction):
        self.calls += self.stage in (None, stage)
        if self.calls == self.at and WORLD.rank == WORLD.size - 1:
            self.at = None
            signal.raise_signal(self.number)


def bump(x):
    return np.exp(-2 * (x[0] - 0.3) ** 2)


def solve(
    checkpoint=None,
    progress=None,
    initial=bump,
    ends=(-3, 3),
    kernel=np.tanh,
    scratch=None,
    **options,
):
    mesh = dolfinx.mesh.create_interval(WORLD, 40, ends)
    solver = mf.ForwardSolver(mesh, kernel, **{"nu": 0.1} | options)
    return solver.solve(
        initial, TIMES, progress or Signal(), checkpoint=checkpoint, scratch=scratch
    )


@pytest.fixture
def stopped(shared_tmp):
    checkpoint = mf.Checkpoint(shared_tmp / "work")
    with pytest.raises(Stopped):
        solve(checkpoint, Signal(10))
    return checkpoint


@pytest.mark.mpi
@pytest.mark.parametrize(
    "options",
    [{}, {"nu": 0}, {"periodic": True}, {"growth": mf.Logistic(1, 2), "potential": bump}],
)
def test_a_stopped_solve_takes_only_its_remaining_steps(shared_tmp, options):
    whole = solve(progress=(counted := Signal()), **options)
    checkpoint, calls = mf.Checkpoint(shared_tmp / "work"), 0
    for at, number in (2, signal.SIGTERM), (counted.calls // 2, signal.SIGUSR1):
        with pytest.raises(Stopped) as stop:
            solve(checkpoint, Signal(at, number), scratch=shared_tmp, **options)
        calls += at
    resumed = solve(checkpoint, rest := Signal(), **options)
    assert stop.value.code == 75
    assert calls + rest.calls == counted.calls
    np.testing.assert_allclose(resumed.u, whole.u, atol=1e-10)
    assert not checkpoint.path.exists()


@pytest.mark.mpi
@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"nu": 0.1001}, "nu"),
        ({"kernel": lambda r: np.tanh(r) * (1 + 1e-6)}, "kernel"),
        ({"initial": lambda x: bump(-x)}, "initial state"),
        ({"ends": (-3, 3.001)}, "mesh"),
        ({"potential": bump}, "potential"),
    ],
)
def test_work_on_other_inputs_is_refused(stopped, change, name):
    with pytest.raises(mf.InputError, match=rf"other inputs \({name}"):
        solve(stopped, **change)


def test_a_damaged_checkpoint_is_refused_unless_overwritten(stopped):
    (stopped.path / "notes.txt").write_text("mine")
    next(stopped.path.glob("entry-*")).write_bytes(b"torn")
    with pytest.raises(mf.InputError, match="To start afresh"):
        solve(stopped)
    np.testing.assert_array_equal(solve(mf.Checkpoint(stopped.path, overwrite=True)).u, solve().u)
    assert [file.name for file in stopped.path.iterdir()] == ["notes.txt"]


@pytest.mark.mpi
def test_a_flipped_bit_in_the_saved_snapshots_is_refused_on_every_rank(stopped):
    if WORLD.rank == 0:
        with h5py.File(entry := next(stopped.path.glob("entry-*"))) as file:
            place = file["record/u"].id.get_chunk_info(0).byte_offset + 300
        content = bytearray(entry.read_bytes())
        content[place] ^= 1
        entry.write_bytes(content)
    with pytest.raises(mf.InputError, match=r"damaged.*To start afresh"):
        solve(stopped)


KILLED = """
import resource, runpy, signal, sys
test = runpy.run_path(sys.argv[1])
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # the write that passes the limit kills
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[3]),) * 2)
test["solve"](test["mf"].Checkpoint(sys.argv[2]), test["Signal"](5))
"""


@pytest.mark.parametrize(("torn", "entries"), [("entry-*", 1), ("checkpoint.h5", 2)])
def test_a_kill_in_the_middle_of_a_write_leaves_the_last_checkpoint_whole(stopped, torn, entries):
    limit = next(stopped.path.glob(torn)).stat().st_size * 3 // 4
    script = f"import sys; sys.path[:] = {sys.path}" + KILLED
    job = subprocess.run([sys.executable, "-c", script, __file__, stopped.path, str(limit)])
    assert job.returncode == -signal.SIGXFSZ
    assert [file.stat().st_size <= limit for file in stopped.path.glob(".*.part")] == [True]
    assert len(list(stopped.path.glob("entry-*"))) == entries
    resumed, whole = solve(stopped, rest := Signal()), solve(progress=(counted := Signal()))
    assert rest.calls == counted.calls - 10
    np.testing.assert_allclose(resumed.u, whole.u, atol=1e-10)
    assert not stopped.path.exists()


def test_a_save_leaves_earlier_snapshots_alone(stopped):
    before = {file: file.stat().st_mtime_ns for file in stopped.path.glob("entry-*")}
    with pytest.raises(Stopped):
        solve(stopped, Signal(10))
    after = {file: file.stat().st_mtime_ns for file in stopped.path.glob("entry-*")}
    assert before
    assert before.items() < after.items()


def test_a_save_without_room_leaves_the_last_checkpoint_whole(stopped):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (8000, limits[1]))
    try:
        with pytest.raises(mf.InputError, match="cannot be written"):
            solve(mf.Checkpoint(stopped.path, every=0))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    resumed, whole = solve(stopped, rest := Signal()), solve(progress=(counted := Signal()))
    assert rest.calls == counted.calls - 10
    np.testing.assert_allclose(resumed.u, whole.u, atol=1e-10)


def test_a_bad_checkpoint_is_refused_before_any_work(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(mf.InputError, match=r"Pass mf\.Checkpoint"):
        solve("work")
    with pytest.raises(mf.InputError, match="not a folder"):
        solve(mf.Checkpoint(tmp_path / "file"))
    with pytest.raises(mf.InputError, match="between checkpoints"):
        mf.Checkpoint(tmp_path, every=-1)


@pytest.mark.mpi
def test_a_stopped_fit_ends_at_the_uninterrupted_one(shared_tmp):
    x = np.linspace(-3, 3, 61)
    u = solve().evaluate(x)[::4] + 0.01 * np.random.default_rng(0).normal(size=(6, x.size))
    checkpoint, basis = mf.Checkpoint(shared_tmp / "work"), mf.BSplines(6, 8)

    def learn(progress, u=u, **options):
        data = mf.GridDensity(u, [x], TIMES[::4])
        return mf.learn(data, 0.1, "likelihood", progress=progress, basis=basis, **options)

    whole = learn(counted := Signal(stage="fitting"))
    with pytest.raises(Stopped):
        learn(Signal(2, stage="fitting"), checkpoint=checkpoint)
    with pytest.raises(mf.InputError, match=r"other inputs \(data\)"):
        learn(Signal(), 1.001 * u, checkpoint=checkpoint)
    resumed = learn(rest := Signal(stage="fitting"), checkpoint=checkpoint)
    assert rest.calls < counted.calls
    assert whole.exploration.error(resumed.kernel, whole.kernel) < 1e-6
    assert not checkpoint.path.exists()


@pytest.mark.mpi
def test_a_fit_in_the_plane_stopped_on_all_ranks_resumes_on_one(shared_tmp):
    axes, times = [centres(2, 12)] * 2, TIMES[:12:4]
    u = solve_in_box(
        lambda r: r, 0.5, lambda x: 0.2 * np.exp(-(x[0] ** 2) - x[1] ** 2), axes, times
    )
    data, checkpoint = mf.GridDensity(noisy(u), axes, times), mf.Checkpoint(shared_tmp / "work")

    def learn(comm, progress, **options):
        basis = mf.BSplines(6, 4)
        return mf.learn(
            data, 0.5, "likelihood", basis=basis, comm=comm, progress=progress, **options
        )

    with pytest.raises(Stopped):
        learn(WORLD, Signal(2, stage="fitting"), checkpoint=checkpoint)
    if WORLD.rank == 0:
        whole = learn(MPI.COMM_SELF, counted := Signal(stage="fitting"))
        resumed = learn(MPI.COMM_SELF, rest := Signal(stage="fitting"), checkpoint=checkpoint)
        assert rest.calls < counted.calls
        assert whole.exploration.error(resumed.kernel, whole.kernel) < 1e-3


@pytest.mark.mpi
def test_a_stopped_study_does_each_task_once(shared_tmp):
    done, checkpoint = [], mf.Checkpoint(shared_tmp / "work")

    @resumable
    def study(function, comm=None, progress=None):
        def work(task):
            done.append(task)
            return function(np.array([task, 1.0]))

        return shared(str, [1]), shared(work, range(9), comm, progress)

    with pytest.raises(Stopped):
        study(np.square, progress=Signal(2), checkpoint=checkpoint)
    with pytest.raises(mf.InputError, match="function"):
        study(np.sqrt, checkpoint=checkpoint)
    text, squares = study(np.square, progress=Signal(), checkpoint=checkpoint)
    assert text == ["1"]
    np.testing.assert_array_equal(squares, [[k**2, 1] for k in range(9)])
    assert sorted(WORLD.allreduce(done)) == list(range(9))
