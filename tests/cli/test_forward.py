import numpy as np
import pytest
from mpi4py import MPI
from scipy.stats import norm

import meanfield_fem as mf
from meanfield_fem.cli import main
from meanfield_fem.parallel import on_root

pytestmark = pytest.mark.mpi

LINEAR = """
nu = 0.5
mesh = { x = [-7, 7], cells = 50 }
kernel = { formula = "2*r" }
initial = { gaussians = [{ centre = 0, width = 1 }] }
time = { end = 0.5, snapshots = 6 }
solver = { degree = 4 }
"""

DIFFUSION = """
nu = 0.1
mesh = {{ {mesh} }}
kernel = {{ name = "cubic", strength = 0 }}
initial = {{ formula = "2 + cos(pi*x)" }}
time = {{ times = [0, 0.5] }}
solver = {{ rtol = 1e-3 }}
"""


@pytest.fixture
def run(shared_tmp):
    def run(text):
        on_root(MPI.COMM_WORLD, lambda: (shared_tmp / "case.toml").write_text(text))
        status = main(["forward", str(shared_tmp / "case.toml"), "--out", str(shared_tmp / "out")])
        MPI.COMM_WORLD.barrier()
        return status

    return run


def test_a_potential_and_growth_reach_the_solver(run, shared_tmp):
    terms = 'potential = { formula = "x^2" }\ngrowth = { rate = 0.6 }'
    assert run(LINEAR.replace("2*r", "0*r") + terms) == 0
    density, x = mf.read(shared_tmp / "out" / "density.h5"), np.linspace(-3, 3, 25)
    t = density.times[:, None]
    exact = np.exp(0.6 * t) * norm.pdf(x, scale=np.sqrt(0.25 + 0.75 * np.exp(-4 * t)))
    np.testing.assert_allclose(density.evaluate(x[:, None]), exact, atol=1e-4)


def test_a_gaussian_narrows_as_the_closed_form_says(run, shared_tmp):
    assert run(LINEAR) == 0
    out = shared_tmp / "out"
    assert {path.name for path in out.iterdir()} == {"density.h5", "density.vtkhdf", "history.csv"}
    density, x = mf.read(out / "density.h5"), np.linspace(-3, 3, 25)
    t, mass, energy = np.loadtxt(out / "history.csv", delimiter=",", skiprows=1).T
    variance = 0.25 + 0.75 * np.exp(-4 * t)
    exact = norm.pdf(x, scale=np.sqrt(variance)[:, None])
    np.testing.assert_allclose(density.evaluate(x[:, None]), exact, atol=1e-4)
    assert density.nu == 0.5
    np.testing.assert_allclose(mass, 1, atol=1e-6)
    exact = variance - 0.25 * np.log(variance)  # up to a constant
    np.testing.assert_allclose(np.diff(energy), np.diff(exact), atol=1e-4)


@pytest.mark.parametrize(
    ("mesh", "point"),
    [
        ("x = [-1, 1], cells = 12, periodic = true", [0.0]),
        ("x = [0, 1], y = [2, 3], cells = [8, 2], simplices = true", [0.0, 2.5]),
        ("x = [0, 1], y = [2, 3], z = [-2, -1], cells = [6, 1, 1]", [0.0, 2.5, -1.5]),
    ],
)
def test_a_cosine_decays_on_boxes_of_any_dimension(run, shared_tmp, mesh, point):
    assert run(DIFFUSION.format(mesh=mesh)) == 0
    u = mf.read(shared_tmp / "out" / "density.h5").evaluate(np.array([point]))
    assert u[-1, 0] == pytest.approx(2 + np.exp(-0.05 * np.pi**2), abs=0.01)


def test_a_failed_solve_keeps_its_snapshots(run, shared_tmp, capsys):
    failing = LINEAR.replace("degree = 4", "petsc_options = { ts_max_steps = 5 }")
    assert run(failing.replace("end = 0.5, snapshots = 6", "times = [0, 1e-6, 50]")) == 3
    assert "up to t = 1e-06 are in" in MPI.COMM_WORLD.bcast(capsys.readouterr().err)
    assert mf.read(shared_tmp / "out" / "density.h5").times.tolist() == [0, 1e-6]


@pytest.mark.parametrize(
    "text",
    [
        LINEAR + "colour = 3",
        LINEAR.replace("2*r", "sqrt(r - 1)"),
        DIFFUSION.format(mesh='file = "absent.msh"'),
    ],
    ids=["unknown key", "NaN in the kernel", "missing mesh"],
)
def test_bad_input_writes_nothing(run, shared_tmp, text):
    assert run(text) == 2
    assert not (shared_tmp / "out").exists()
