"""From densities that other solvers computed, back to the kernel."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cases import CASES, Case, distances, relative_error, solve_on_line
from dolfinx import fem
from dolfinx import mesh as meshes
from mpi4py import MPI
from scipy import interpolate, special

import meanfield_fem as mf

X, T = np.linspace(-10, 10, 201), np.linspace(0, 1, 101)
GMSH = Path(sys.executable).with_name("gmsh")
MESHES = Path(__file__).parents[1] / "meshes"


def error(fit, truth, data):
    return relative_error(fit.kernel, truth, *distances(np.asarray(data.u), data.axes))


@pytest.fixture(scope="module")
def morse():
    return mf.GridDensity(solve_on_line(CASES["morse"], X, T), [X], T)


@pytest.mark.parametrize(
    ("file", "bound"),
    [
        ("reference/cubic.npz", 0.01),
        ("reference/morse.npz", 0.01),
        ("reference/ring2d.npz", 0.02),
        ("reference/opinion.npz", 0.25),
        ("langlu/langlu_cubic.mat", 0.012),
        ("langlu/langlu_opinion.mat", 0.25),
        ("langlu/langlu_repulsion.mat", 0.45),
    ],
)
def test_the_probabilistic_loss_recovers_the_kernels_of_published_cases(data_dir, file, bound):
    data, case = mf.read(data_dir / file), CASES[Path(file).stem.removeprefix("langlu_")]
    assert error(mf.learn(data, method="probabilistic"), case.kernel, data) < bound


@pytest.mark.parametrize(
    "case",
    [
        Case(lambda r: np.minimum(r, 1.5), 0.2, [(2, 0.5), (-3, 1)]),
        Case(lambda r: 2 * np.sin(2 * r) * np.exp(-r / 3), 0.2, [(-2, 0.6), (1, 0.8)]),
        Case(lambda r: 2 * np.exp(-r / 2) - 3 * np.exp(-r), 0.2, [(-1, 0.5), (2, 0.8)]),
    ],
    ids=["kinked", "wavy", "nonzero at 0"],
)
def test_other_kernels_are_recovered_to_three_percent(case):
    data = mf.GridDensity(solve_on_line(case, X, T, refine=6), [X], T)
    assert error(mf.learn(data, case.nu, "probabilistic"), case.kernel, data) < 0.03


@pytest.mark.parametrize(
    "kernel",
    [lambda r: np.sqrt(r) * np.exp(-r / 3), lambda r: np.exp(-r / 2) - 2 * np.exp(-2 * r)],
    ids=["cusp", "nonzero at 0"],
)
def test_the_band_holds_what_clean_data_hide_near_zero(kernel):
    case = Case(kernel, 0.3, CASES["opinion"].gaussians)
    data = mf.GridDensity(solve_on_line(case, X, T, refine=4), [X], T)
    fit, r = mf.learn(data, case.nu, "probabilistic"), np.linspace(0.05, 3, 60)
    lower, upper = fit.band(r)
    assert error(fit, kernel, data) < 3 * fit.curve().uncertainty
    assert np.mean((lower < kernel(r)) & (kernel(r) < upper)) > 0.9
    assert (upper - lower)[r > 1].max() < 0.02


def test_the_viscosity_is_estimated_when_nothing_states_it(morse):
    assert mf.learn(morse, method="probabilistic").nu == pytest.approx(0.2, rel=1e-3)


def test_units_are_the_users_own(morse):
    fit, r = mf.learn(morse, 0.2, "probabilistic"), np.linspace(0, 5, 50)
    scaled = mf.GridDensity(morse.u * 1e-6, [X * 1e6], T * 1e-3)
    other = mf.learn(scaled, 0.2 * 1e15, "probabilistic")
    assert other.kernel(r * 1e6) * 1e-9 == pytest.approx(fit.kernel(r), abs=1e-4)


@pytest.mark.mpi
def test_every_number_of_ranks_gives_the_same_kernel(morse):
    shared, alone = (
        mf.learn([morse] * 2, 0.2, "probabilistic", comm=c) for c in (None, MPI.COMM_SELF)
    )
    assert shared.kernel(X[100:]) == pytest.approx(alone.kernel(X[100:]), abs=1e-6)


@pytest.mark.parametrize("repeated_end", [False, True])
def test_a_kernel_is_learned_on_a_circle(repeated_end):
    # A von Mises density is the steady state for φ = a sin r, with κ ν = a I₁(κ)/I₀(κ).
    x = np.linspace(0, 2 * np.pi, 64, endpoint=repeated_end)
    u = np.exp(2 * np.cos(x)) / (2 * np.pi * special.i0(2))
    data = mf.GridDensity([u, u], [x], [0, 1], periodic=True)
    fit = mf.learn(data, 0.3, "probabilistic", basis=mf.Functions([np.sin], np.pi))
    assert fit.kernel(np.pi / 2) == pytest.approx(0.6 * special.i0(2) / special.i1(2), rel=1e-4)


@pytest.mark.parametrize("x", [np.linspace(-3, 3, 121), np.linspace(-2.975, 2.975, 120)])
def test_walls_may_stand_at_the_outer_nodes_or_half_a_cell_beyond(x):
    def kernel(r):
        return r * (2 * np.exp(-(r**2)) - np.exp(-(r**2) / 6))

    solver = mf.ForwardSolver(meshes.create_interval(MPI.COMM_SELF, 100, [-3, 3]), kernel, 0.2, 4)
    density = solver.solve(Case(kernel, 0.2, [(1, 0.7), (-1.5, 0.4)]).initial, 3 * T)
    data = mf.GridDensity(density.evaluate(x[:, None]), [x], 3 * T)
    assert data.u[-1].argmax() in (0, x.size - 1)
    assert error(mf.learn(data, 0.2, "probabilistic"), kernel, data) < 0.03


@pytest.mark.mpi
def test_a_kernel_is_learned_on_a_disk_with_mass_pressed_against_the_wall(shared_tmp):
    def kernel(r):
        return r * (np.exp(-(r**2)) - 2 * np.exp(-(r**2) / 4))

    coarse = mf.read_mesh(MESHES / "disk.msh")
    if coarse.comm.rank == 0:
        options = ["-2", "-order", "2", "-clscale", "0.55", "-o", shared_tmp / "fine.msh"]
        subprocess.run([GMSH, MESHES / "disk.geo", *options], check=True, capture_output=True)
    coarse.comm.barrier()
    start = Case(kernel, 0.2, [((1, 0), 0.7), ((-1, 1), 0.6)]).initial
    solver = mf.ForwardSolver(mf.read_mesh(shared_tmp / "fine.msh"), kernel, 0.2, rtol=1e-5)
    fine = solver.solve(lambda x: 3 * start(x), np.linspace(0, 1.5, 31))
    centre, wall = fine.evaluate(np.array([[0, 0], [2.95, 0]]))[-1]
    assert wall > 3 * centre

    space = fem.functionspace(coarse, ("Lagrange", 2))
    nodes = coarse.comm.allgather(space.tabulate_dof_coordinates()[:, :2] * (1 - 1e-5))
    u = [fine.evaluate(points) for points in nodes][coarse.comm.rank]
    fit = mf.learn(mf.MeshDensity(space, u, fine.times), 0.2, "probabilistic")
    assert fit.exploration.error(fit.kernel, kernel) < 0.03


def test_a_basis_may_reach_far_beyond_the_data(morse):
    equations = mf.assemble(morse, mf.BSplines(40, 160), 0.2)
    for regularizer in mf.inverse.RKHS(), None:
        assert error(mf.inverse.solve(equations, regularizer), CASES["morse"].kernel, morse) < 0.01


def test_a_kernel_is_learned_on_a_fine_interval_mesh(morse):
    space = fem.functionspace(meshes.create_interval(MPI.COMM_SELF, 200, [-10, 10]), ("P", 3))
    nodes = space.tabulate_dof_coordinates()[:, 0]
    u = interpolate.make_interp_spline(X, morse.u, k=9, axis=1)(nodes)
    fit = mf.learn(mf.MeshDensity(space, u, T), 0.2, "probabilistic")
    assert error(fit, CASES["morse"].kernel, morse) < 0.01


@pytest.mark.mpi
def test_a_fit_in_the_users_own_functions_reloads(morse, shared_tmp):
    shapes = [lambda r: r * np.exp(-(r**2) / 8), lambda r: r * np.exp(-(r**2))]
    fit = mf.learn(morse, 0.2, "probabilistic", basis=mf.Functions(shapes, 12))
    fit.save(shared_tmp / "fit.h5")
    again, r = mf.load(shared_tmp / "fit.h5"), np.r_[X[100:], 1e9]
    assert again.kernel(r) == pytest.approx(CASES["morse"].kernel(r), abs=1e-3)
    assert np.array(again.band(r)) == pytest.approx(np.array(fit.band(r)), abs=1e-10)
    assert str(again) == str(fit)


def test_results_are_finite_at_every_distance(morse):
    fit, r = mf.learn(morse, 0.2, "probabilistic"), np.array([0, 1e-300, 1, 50, 1e300])
    assert np.isfinite([fit.kernel(r), fit.potential(r), *fit.band(r)]).all()
    assert fit.identifiable(r).tolist() == [True, True, True, False, False]


@pytest.mark.mpi
def test_bad_requests_are_named(morse):
    for arguments, words in [
        ((morse, -1.0), "nu must be"),
        ((morse, 0.2, "magic"), "'probabilistic'"),
        (([],), "empty"),
        ((morse.u,), "GridDensity"),
        ((mf.GridDensity(morse.u[:1], [X], T[:1]),), "at least two"),
        ((mf.GridDensity(0 * morse.u, [X], T),), "zero everywhere"),
        ((mf.GridDensity(-morse.u, [X], T),), "positive mass"),
    ]:
        with pytest.raises(mf.InputError, match=words):
            mf.learn(*arguments)


def test_a_direct_fit_from_arrays_imports_neither_dolfinx_nor_matplotlib():
    script = """
import sys, numpy as np, meanfield_fem as mf
x, t = np.linspace(-6, 6, 80), np.linspace(1, 2, 20)
u = np.exp(-x**2 / t[:, None]) / np.sqrt(t[:, None])
mf.learn(mf.GridDensity(u, [x], t), 0.25, "probabilistic")
print({"dolfinx", "matplotlib"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
