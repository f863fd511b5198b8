import subprocess
import sys

import dolfinx
import numpy as np
import pytest
from mpi4py import MPI

import meanfield_fem as mf
from meanfield_fem.convolution import slabs
from meanfield_fem.fem import sampling
from meanfield_fem.losses import probabilistic, weak
from meanfield_fem.losses.snapshots import Series

WORLD = MPI.COMM_WORLD
NU, TIMES = 0.1, np.linspace(0, 1, 21)


def gaussian(x, t):
    """The solution for φ = r on the plane."""
    variances = [NU + (start - NU) * np.exp(-2 * t) for start in (0.5, 0.3)]
    x, y = (
        np.exp(-(x[a] ** 2) / (2 * v)) / np.sqrt(2 * np.pi * v) for a, v in enumerate(variances)
    )
    return x * y


def on_mesh(half, cells, periodic=False, bend=0.0):
    mesh = dolfinx.mesh.create_rectangle(WORLD, [[-half] * 2, [half] * 2], [cells] * 2)
    mesh.geometry.x[:, 0] += bend * np.sin(mesh.geometry.x[:, 1])
    space = dolfinx.fem.functionspace(mesh, ("Lagrange", 2))
    x = space.tabulate_dof_coordinates().T
    return mf.MeshDensity(space, [gaussian(x, t) for t in TIMES], TIMES, periodic=periodic)


def on_grid():
    x = np.linspace(-4, 4, 49)
    u = [gaussian(np.meshgrid(x, x, indexing="ij"), t) for t in TIMES]
    return mf.GridDensity(np.array(u), [x, x], TIMES)


def agree(one, other, tolerance):
    for name in "Ab":
        a, b = getattr(one, name), getattr(other, name)
        assert np.abs(a - b).max() < tolerance * np.abs(a).max()


@pytest.mark.mpi
@pytest.mark.parametrize("kind", ["grid", "mesh", "torus", "condensed"])
def test_sharing_out_the_lattice_does_not_change_the_equations(kind, monkeypatch):
    data = on_grid() if kind == "grid" else on_mesh(4, 16, kind == "torus")
    monkeypatch.setattr(sampling, "CROWDED", 0 if kind == "condensed" else np.inf)
    whole = mf.assemble(data, mf.BSplines(4, 8))
    monkeypatch.setattr(slabs, "LARGE", 0)
    shared = mf.assemble(data, mf.BSplines(4, 8))
    agree(whole, shared, 1e-9)
    assert pytest.approx(whole.B, abs=1e-9) == shared.B


@pytest.mark.mpi
def test_taking_large_snapshots_singly_does_not_change_the_equations(monkeypatch):
    together = mf.assemble(awkward_grid(), mf.BSplines(3, 6), NU)
    monkeypatch.setattr(probabilistic, "LARGE", 1)
    agree(together, mf.assemble(awkward_grid(), mf.BSplines(3, 6), NU), 1e-9)


def awkward_grid():
    """Noisy, with an uneven first axis and a periodic second one that repeats its end."""
    x, y = np.sinh(np.linspace(-2, 2, 27)), np.linspace(-1.5, 1.5, 25)
    u = np.array([gaussian([x[:, None], np.sin(np.pi * y / 3)], t) for t in TIMES])
    u += 1e-3 * np.random.default_rng(0).normal(size=u.shape)
    return mf.GridDensity(u, [x, y], TIMES, periodic=[False, True])


@pytest.mark.mpi
@pytest.mark.skipif(WORLD.size == 1, reason="one rank shares nothing")
@pytest.mark.parametrize("kind", ["grid", "mesh", "condensed"])
def test_sharing_out_the_lattice_changes_neither_a_verdict_nor_the_other_losses(kind, monkeypatch):
    data = awkward_grid() if kind == "grid" else on_mesh(4, 8)
    monkeypatch.setattr(sampling, "CROWDED", 0 if kind == "condensed" else np.inf)
    monkeypatch.setattr(weak, "MOST", 100)
    methods = ["weak"] if kind == "condensed" else ["weak", "strong"]

    def results():
        found = weak.residual(Series(data), np.tanh, np.array([0, 4.0]), NU)
        equations = [mf.assemble(data, mf.BSplines(3, 6), NU, method) for method in methods]
        return (found.misfit, found.noise, found.noise_level), equations

    verdict, whole = results()
    monkeypatch.setattr(slabs, "LARGE", 0)
    assert Series(data).sampling.slabs.comm.size == WORLD.size
    shared = results()
    assert shared[0] == pytest.approx(verdict, rel=1e-5)
    for pair in zip(whole, shared[1], strict=True):
        agree(*pair, 1e-4)


@pytest.mark.mpi
def test_each_rank_reads_only_its_rows_of_a_wide_grid_and_all_hear_of_a_nan(monkeypatch):
    monkeypatch.setattr(slabs, "LARGE", 0)
    data = on_grid()
    touched = np.zeros(data.u.shape, bool)

    class Watched:
        shape, ndim = data.u.shape, 3

        def __getitem__(self, index):
            touched[index] = True
            return data.u[index]

    watched = mf.GridDensity(Watched(), data.axes, TIMES)
    weak.residual(Series(watched), np.tanh, np.array([0, 4.0]), NU)
    assert touched.mean() == pytest.approx(1 / WORLD.size, abs=1 / 49)
    data.u[7, 40, 3] = np.nan
    with pytest.raises(mf.InputError, match=r"u\[7, 40, 3\] is nan"):
        mf.assemble(watched, mf.BSplines(4, 8), NU)


@pytest.mark.mpi
def test_sharing_out_the_lattice_does_not_change_a_solution(monkeypatch):
    mesh = dolfinx.mesh.create_rectangle(WORLD, [[-3, -3], [3, 3]], [12, 12])

    def solve():
        solver = mf.ForwardSolver(mesh, np.tanh, 0.3, rtol=1e-4)
        return solver.solve(lambda x: gaussian(x, 0), [0, 0.1])

    whole = solve()
    monkeypatch.setattr(slabs, "LARGE", 0)
    shared = solve()
    assert shared.u == pytest.approx(whole.u, abs=1e-9)
    assert shared.free_energy() == pytest.approx(whole.free_energy())


@pytest.mark.parametrize("shape", [{}, {"periodic": True}, {"bend": 0.3}])
def test_sums_at_the_lattice_match_those_at_quadrature_points_with_mass_on_walls(
    shape, monkeypatch
):
    data, basis = on_mesh(1.2, 32, **shape), mf.BSplines(1.2, 8)
    plain = mf.assemble(data, basis, NU)
    monkeypatch.setattr(sampling, "CROWDED", 0)
    agree(plain, mf.assemble(data, basis, NU), 1e-3)


def test_sums_at_the_lattice_recover_the_kernel_and_the_viscosity(monkeypatch):
    monkeypatch.setattr(sampling, "CROWDED", 0)
    fit, r = mf.learn(on_mesh(4, 48), method="probabilistic"), np.linspace(0.3, 2, 20)
    assert fit.trusted
    assert fit.nu == pytest.approx(NU, rel=0.02)
    assert fit.kernel(r) == pytest.approx(r, rel=0.02)


CAPPED = """
import resource, sys
import numpy as np
import meanfield_fem as mf

resource.setrlimit(resource.RLIMIT_DATA, (int(sys.argv[2]),) * 2)
fit = mf.learn(mf.read(sys.argv[1]), nu=0.1, method="probabilistic")
print(fit.trusted, *fit.kernel(np.array([0.5, 1.0, 1.5])))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_DATA")
def test_a_series_larger_than_the_memory_allowed_is_learned_from_disk(tmp_path, monkeypatch):
    import h5py

    allowed, path = 400 * 10**6, tmp_path / "long.h5"
    x, times = np.linspace(-4, 4, 64), np.linspace(0, 1, 12800)
    with h5py.File(path, "w") as file:
        file["x"], file["y"], file["t"] = x, x, times
        u = file.create_dataset("u", (times.size, x.size, x.size), float)
        for k in range(0, times.size, 800):
            u[k : k + 800] = gaussian([x[:, None], x], times[k : k + 800, None, None])
    assert path.stat().st_size > allowed
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # each thread reserves a buffer
    command = [sys.executable, "-c", CAPPED, path, str(allowed)]
    run = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    path.unlink()
    assert run.returncode == 0, run.stderr
    trusted, *kernel = run.stdout.split()
    assert trusted == "True"
    assert list(map(float, kernel)) == pytest.approx([0.5, 1, 1.5], rel=0.01)
