import numpy as np
import pytest
from cases import CASES, distances, relative_error, solve_on_line
from mpi4py import MPI

import meanfield_fem as mf
from meanfield_fem.cli import main
from meanfield_fem.fit import results
from meanfield_fem.parallel import on_root

pytestmark = pytest.mark.mpi

CASE, X, T = CASES["morse"], np.linspace(-8, 8, 161), np.linspace(0, 1, 101)


@pytest.fixture(scope="module")
def u():
    return solve_on_line(CASE, X, T)


@pytest.fixture
def run(shared_tmp, u):
    def run(*options, **variables):
        path, variables = shared_tmp / "data.npz", variables or {"u": u, "nu": CASE.nu}
        on_root(MPI.COMM_WORLD, lambda: np.savez(path, x=X, t=T, **variables))
        status = main(["learn", str(path), "--out", str(shared_tmp / "out"), *options])
        MPI.COMM_WORLD.barrier()
        return status

    return run


def test_the_table_holds_the_kernel_of_another_solvers_data(run, shared_tmp, u):
    assert run("--name", "u=cells", "--nu", "0.2", cells=u.T, nu=5.0) == 0
    out = shared_tmp / "out"
    assert {path.name for path in out.iterdir()} >= {"kernel.csv", "kernel.png", "report.html"}
    table = np.genfromtxt(out / "kernel.csv", delimiter=",", names=True)
    assert table.dtype.names == ("r", "phi", "rho", "potential", "lower", "upper", "identifiable")
    assert len(table) >= 1000
    assert np.isfinite(table.tolist()).all()
    assert np.trapezoid(table["rho"], table["r"]) == pytest.approx(1, abs=1e-4)

    def tabulated(r):
        return np.interp(r, table["r"], table["phi"])

    assert relative_error(tabulated, CASE.kernel, *distances(u, [X])) < 0.01
    fit = mf.load(out / "fit.h5")
    assert (table["r"][0], table["r"][-1]) == fit.exploration.support
    np.testing.assert_allclose(table["phi"], fit.kernel(table["r"]), rtol=1e-12, atol=1e-12)


def test_a_result_is_replaced_only_by_force(run, shared_tmp):
    table = shared_tmp / "out" / "kernel.csv"
    on_root(MPI.COMM_WORLD, lambda: (table.parent.mkdir(), table.write_text("precious")))
    assert run() == 2
    assert table.read_text() == "precious"
    assert run("--force") == 0
    assert table.read_text().startswith("r,phi")


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--nu", "-1"], "nu must be"), (["--method", "magic"], "'probabilistic'")],
)
def test_bad_input_gives_one_line_and_no_output(run, shared_tmp, capsys, options, cause):
    assert run("--quiet", *options) == 2
    (message,) = "".join(MPI.COMM_WORLD.allgather(capsys.readouterr().err)).splitlines()
    assert cause in message
    assert not (shared_tmp / "out").exists()


def test_a_full_disk_leaves_no_partial_result(run, shared_tmp, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(results, "write_table", full)
    assert run() == 2
    assert not (shared_tmp / "out").exists()


def test_an_option_for_another_kind_of_data_is_named_as_it_was_typed(tmp_path, capsys):
    np.savez(path := tmp_path / "a.npz", u=np.ones((3, 8)), x=np.arange(8), t=np.arange(3))
    assert main(["learn", str(path), "--second-order", "--out", str(tmp_path)]) == 2
    assert MPI.COMM_WORLD.rank or "--second-order is for trajectories" in capsys.readouterr().err
