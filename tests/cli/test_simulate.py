"""`meanfield-fem simulate`, from case files."""

import numpy as np
import pytest
from mpi4py import MPI

import meanfield_fem as mf
from meanfield_fem.cli import main
from meanfield_fem.parallel import on_root

pytestmark = pytest.mark.mpi

PAIR = """
kernel = { name = "gravity" }
time = { end = 1, snapshots = 11 }
[[particles]]
positions = { points = [[0], [1]] }
"""
CHASE = """
runs = 3
drift = ["0", "1"]
box = [inf, 100]
time = { times = [0, 1] }
pairs = [
  { on = "fox", by = "hare", kernel = { formula = "2*r" } },
  { on = "hare", by = "fox" }, { on = "fox", by = "fox" }, { on = "hare", by = "hare" },
]
[[particles]]
species = "fox"
count = 1
positions = { lower = [1, 0], upper = [2, 0] }
[[particles]]
species = "hare"
positions = { points = [[0, 0]] }
"""


def simulate(text, folder):
    on_root(MPI.COMM_WORLD, lambda: (folder / "case.toml").write_text(text))
    return main(["simulate", str(folder / "case.toml"), "--out", str(folder), "--quiet"])


def test_a_fox_closes_in_on_a_drifting_hare(shared_tmp):
    assert simulate(CHASE, shared_tmp) == 0
    x = np.asarray(mf.read(shared_tmp / "trajectories.h5").positions)
    assert np.unique(x[:, 0, 0, 0]).size == 3
    np.testing.assert_allclose(x[:, 1], x[:, 0] / np.e + [0, 1], atol=1e-5)


def test_a_collision_gives_status_3_and_the_frames_before_it(shared_tmp):
    assert simulate(PAIR, shared_tmp) == 3
    assert mf.read(shared_tmp / "trajectories.h5").times[-1] == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PAIR + "count = 3", "3 particles, but 2 points"),
        (PAIR + "mass = 3", "second order"),
        ("runs = 10_000_000_000" + PAIR, "GB of memory"),
        (PAIR.replace("[1]]", "[1, 2]]"), "same number of coordinates"),
    ],
)
def test_a_bad_case_gives_status_2_and_its_cause(text, message, shared_tmp, capsys):
    assert simulate(text, shared_tmp) == 2
    assert MPI.COMM_WORLD.rank or message in " ".join(capsys.readouterr().err.split())


def test_a_simulated_swarm_gives_back_its_kernel(shared_tmp):
    case = """
    nu = 0.001
    runs = 10
    kernel = { name = "morse" }
    time = { end = 1 }
    particles = [{ count = 20, positions = { centre = [0, 0] } }]
    """
    assert simulate(case, shared_tmp) == 0
    assert main(["learn", str(shared_tmp / "trajectories.h5"), "--out", str(shared_tmp)]) == 0
    fit = mf.load(shared_tmp / "fit.h5")
    assert fit.exploration.error(fit.kernel, mf.kernels.morse()) < 0.05
