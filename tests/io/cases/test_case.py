import numpy as np
import pytest
from mpi4py import MPI
from scipy.stats import norm

from meanfield_fem import InputError
from meanfield_fem.io.cases.forward import ForwardCase
from meanfield_fem.io.cases.schema import read_case

CASE = """
nu = 1
mesh = { x = [-4, 4], y = [0, 1], cells = 8 }
kernel = { name = "cubic", strength = 2 }
time = { end = 2, snapshots = 5 }
[initial]
gaussians = [{ centre = [0, 1], width = 0.5 }, { centre = [1, 0], width = 2, mass = 3 }]
"""


def read(folder, text):
    (folder / "case.toml").write_text(text, encoding="utf-8")
    return read_case(folder / "case.toml", ForwardCase, MPI.COMM_SELF)


@pytest.mark.parametrize("text", [CASE, "\ufeff" + CASE.replace("\n", "\r\n")])
def test_a_case_gives_its_mesh_kernel_times_and_initial_state(tmp_path, text):
    case = read(tmp_path, text)
    assert (case.mesh.ranges, case.mesh.counts) == ([[-4, 4], [0, 1]], [8, 8])
    assert case.kernel.function()(2.0) == 24
    assert case.time.values().tolist() == [0, 0.5, 1, 1.5, 2]
    x, y, _ = points = np.random.default_rng(0).random((3, 9))
    exact = norm.pdf(x, 0, 0.5) * norm.pdf(y, 1, 0.5) / 2 + 3 * norm.pdf(x, 1, 2) * norm.pdf(
        y, 0, 2
    )
    np.testing.assert_allclose(case.initial.function(2)(points), exact)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("nu = 1", "nu = 1\nnuu = 2", "unknown key 'nuu'. Use: version, nu,"),
        ("snapshots", "snapshot", "time: unknown key 'snapshot'"),
        ("width = 2", "sigma = 2", r"initial.gaussians\[1\]: unknown key 'sigma'"),
        ("strength", "power", "a parameter of cubic is 'power'. Choose one of: 'strength'"),
        ("strength = 2", "strength = true", "kernel.strength should be a valid number"),
        ('"cubic"', '"cube"', "Choose one of: 'cubic'"),
        ('name = "cubic"', 'formula = "r"', "strength has no meaning beside formula"),
        ("nu = 1", "", "nu is missing"),
        ("nu = 1", "nu = -1", "nu should be greater than or equal to 0"),
        ("nu = 1", "nu = nan", "nu should be a finite number"),
        ("nu = 1", "nu = 0,1", "not valid TOML.*line 2"),
        ("nu = 1", "nu = 1\nversion = 2", "version should be 1"),
        ("[-4, 4]", "[4, -4]", "lower end"),
        ("cells = 8", "cells = [8, 8, 8]", "one for each axis"),
        ("cells = 8", "cells = 1000000", "1,000,000,000,000 cells"),
        ("cells = 8", 'file = "a.msh"', "exactly one of file and x"),
        ("end = 2, snapshots = 5", "times = [0, 2, 1]", "times must increase"),
    ],
)
def test_a_mistake_is_named_with_its_key(tmp_path, old, new, message):
    with pytest.raises(InputError, match=rf"case\.toml: .*{message}"):
        read(tmp_path, CASE.replace(old, new))


def test_the_initial_state_must_match_the_dimension(tmp_path):
    with pytest.raises(InputError, match="the mesh is 3D"):
        read(tmp_path, CASE).initial.function(3)
    spelled = CASE[: CASE.index("gaussians")] + 'formula = "1 + z"'
    with pytest.raises(InputError, match="'z' cannot be used"):
        read(tmp_path, spelled).initial.function(2)
