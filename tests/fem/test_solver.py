"""The forward solver against closed forms and another solver's data."""

import numpy as np
import pytest
from cases import CASES
from dolfinx import fem, graph
from dolfinx import mesh as meshes
from mpi4py import MPI
from petsc4py import PETSc
from scipy import special

import meanfield_fem as mf


def relative(u, exact):
    return np.linalg.norm(u - exact) / np.linalg.norm(exact)


def gaussian_error(mesh, gaussian, degree, rtol, nu=0.3, **options):
    """With φ = r and unit mass, the variance relaxes to ν at the rate 2."""
    dim = mesh.topology.dim
    solver = mf.ForwardSolver(mesh, lambda r: r, nu, degree, rtol, **options)
    density = solver.solve(gaussian(dim, 0.6), [2.0, 2.5])
    assert np.ptp(density.mass()) < 1e-12
    x = np.random.default_rng(0).uniform(-2.5, 2.5, (3000, dim))
    return relative(density.evaluate(x)[-1], gaussian(dim, nu + (0.6 - nu) / np.e)(x.T))


@pytest.mark.parametrize("degree", [1, 2, 3, 4])
def test_the_order_is_degree_plus_one(box, gaussian, degree):
    coarse, fine = (gaussian_error(box("interval", n, 6), gaussian, degree, 1e-9) for n in (48, 96))
    assert np.log2(coarse / fine) == pytest.approx(degree + 1, abs=0.15)


def test_the_order_holds_with_mass_against_the_walls(box):
    x = np.linspace(-1, 1, 1001)

    def solve(n, p):
        solver = mf.ForwardSolver(box("interval", n, 1), lambda r: -np.sin(2 * r), 0.5, p, 1e-8)
        return solver.solve(lambda x: 1 + np.sin(np.pi * x[0] / 2), [0, 0.3]).evaluate(x)[-1]

    truth = solve(16, 6)
    for degree in (1, 2, 3, 4):
        coarse, fine = (relative(solve(n, degree), truth) for n in (8, 16))
        assert np.log2(coarse / fine) == pytest.approx(degree + 1, abs=0.25)


def test_the_order_holds_on_triangles(box, gaussian):
    coarse, fine = (gaussian_error(box("triangle", n, 4.5), gaussian, 2, 1e-5) for n in (16, 32))
    assert np.log2(coarse / fine) == pytest.approx(3, abs=0.25)


def test_a_smooth_solution_keeps_its_order_without_diffusion(box, gaussian):
    coarse, fine = (gaussian_error(box("interval", n, 6), gaussian, 3, 1e-8, 0) for n in (64, 128))
    assert np.log2(coarse / fine) > 3.7


@pytest.mark.mpi
@pytest.mark.parametrize(
    ("kind", "n", "degree", "bound"),
    [
        ("interval", 40, 6, 2e-6),
        ("triangle", 14, 4, 3e-4),
        ("quadrilateral", 12, 4, 2e-4),
        ("tetrahedron", 10, 2, 3e-2),
        ("hexahedron", 6, 3, 1e-2),
    ],
)
def test_gaussians_stay_gaussian(box, gaussian, kind, n, degree, bound):
    mesh = box(kind, n, 5 if kind == "interval" else 4 if n > 10 else 3.2)
    assert gaussian_error(mesh, gaussian, degree, bound / 10) < bound


@pytest.mark.parametrize(
    ("name", "n", "bound"), [("cubic", 100, 1e-6), ("morse", 80, 1e-6), ("opinion", 200, 1e-4)]
)
def test_every_snapshot_of_the_reference_is_matched(box, data_dir, name, n, bound):
    case, data, steps = CASES[name], np.load(data_dir / f"reference/{name}.npz"), []
    solver = mf.ForwardSolver(box("interval", n, 10), case.kernel, case.nu, 6, 2e-7)
    density = solver.solve(case.initial, data["t"], lambda *step: steps.append(step))
    assert max(map(relative, density.evaluate(data["x"]), data["u"])) < bound
    assert len(steps) < len(data["t"]) / 3 and steps[-1][1] == pytest.approx(1)
    assert np.abs(density.mass() - 1).max() < 1e-10


def test_the_2d_reference_is_matched(box, data_dir):
    case, data = CASES["ring2d"], np.load(data_dir / "reference/ring2d.npz")
    solver = mf.ForwardSolver(box("quadrilateral", 30, 6), case.kernel, case.nu, 4, 3e-5)
    x = np.stack(np.meshgrid(data["x"], data["y"], indexing="ij"), axis=-1).reshape(-1, 2)
    assert (
        relative(solver.solve(case.initial, [0, 1]).evaluate(x)[-1], data["u"][-1].ravel()) < 1e-4
    )


@pytest.mark.mpi
@pytest.mark.parametrize("reach", [None, 4.0])
def test_a_periodic_wave_grows_at_its_linear_rate(box, reach):
    # For φ = 1 up to R, the wave cos x on a background of 1 grows at 2(1 − cos R) − ν.
    mesh = box("interval", 24, np.pi)
    solver = mf.ForwardSolver(mesh, lambda r: 1, 3.0, 4, 1e-10, periodic=True, reach=reach)
    density = solver.solve(lambda x: 1 + 1e-4 * np.cos(x[0] - 1), [0, 0.5])
    crest, trough = density.evaluate([1, 1 + np.pi])[-1]
    rate = 2 * (1 - np.cos(reach or np.pi)) - 3
    assert (crest - trough) / 2e-4 == pytest.approx(np.exp(rate / 2), rel=1e-5)


@pytest.mark.mpi
def test_an_oblique_wave_on_a_torus_grows_at_its_linear_rate(box):
    solver = mf.ForwardSolver(
        box("triangle", 8, np.pi), lambda r: r / 10, 0.5, 4, 1e-8, periodic=True
    )
    density = solver.solve(lambda x: 1 + 1e-4 * np.cos(x[0] + x[1] - 1), [0, 0.5])
    crest, trough = density.evaluate([[1, 0], [1, np.pi]])[-1]
    rate = 2 * np.pi**3 / 10 * special.jv(2, np.sqrt(2) * np.pi) - 1
    assert (crest - trough) / 2e-4 == pytest.approx(np.exp(rate / 2), rel=1e-3)


@pytest.mark.mpi
def test_one_axis_may_be_periodic_and_the_other_walled(box):
    def wave(x, t=0.0):
        return 1 + np.exp(-t / 2) * np.sin(x[0]) * np.sin(x[1] / 2) / 2

    mesh, x = box("quadrilateral", 8, np.pi), np.random.default_rng(0).uniform(-3, 3, (50, 2))
    solver = mf.ForwardSolver(mesh, lambda r: 0, 0.4, 4, periodic=(True, False))
    assert relative(solver.solve(wave, [0, 1]).evaluate(x)[-1], wave(x.T, 1.0)) < 1e-5


@pytest.mark.mpi
@pytest.mark.parametrize("periodic", [False, True])
def test_a_rank_may_own_no_cells(periodic):
    def on_rank_0(comm, parts, kinds, cells):
        count = len(cells[0]) // 2
        return graph.adjacencylist(np.zeros((count, 1), np.int32))._cpp_object

    def solve(mesh):
        solver = mf.ForwardSolver(mesh, lambda r: 1, 1e-3, periodic=periodic)
        density = solver.solve(lambda x: 1.0 * (np.abs(x[0] - 0.4) < 0.2), [0, 0.1])
        return np.r_[density.evaluate(np.linspace(0, 1, 30)).ravel(), density.free_energy()]

    lopsided = meshes.create_interval(MPI.COMM_WORLD, 20, [0, 1], partitioner=on_rank_0)
    assert solve(lopsided) == pytest.approx(solve(meshes.create_unit_interval(MPI.COMM_SELF, 20)))


@pytest.mark.mpi
@pytest.mark.parametrize("same_mesh", [True, False])
def test_a_function_may_be_the_initial_state(box, same_mesh):
    mesh = box("triangle", 4, 1)
    initial = fem.Function(
        fem.functionspace(mesh if same_mesh else box("triangle", 3, 1), ("P", 2))
    )
    initial.interpolate(lambda x: 2 + x[0] * x[1])
    density = mf.ForwardSolver(mesh, np.sin, 0.1, 3).solve(initial, [0.0])
    assert density.evaluate([[0.3, -0.9]])[0] == pytest.approx(2 - 0.27)


@pytest.mark.parametrize(
    "options", [{"ts_type": "bdf"}, {"ts_type": "cn"}, {"ksp_type": "gmres", "pc_type": "jacobi"}]
)
def test_other_petsc_solvers_give_the_same_answer(box, gaussian, options):
    assert gaussian_error(box("interval", 40, 5), gaussian, 4, 1e-7, petsc_options=options) < 5e-5


@pytest.mark.mpi
def test_a_preconditioner_serves_several_steps_without_changing_the_answer(box, gaussian):
    PETSc.Log.begin()
    mesh, factored = box("triangle", 24, 5), PETSc.Log.Event("MatLUFactorNum")
    errors, counts = [], [factored.getPerfInfo()["count"]]
    for options in ({}, {"snes_lag_preconditioner": 1}):
        errors.append(gaussian_error(mesh, gaussian, 3, 1e-7, petsc_options=options))
        counts.append(factored.getPerfInfo()["count"])
    kept, fresh = np.diff(counts)
    assert 1 < kept < fresh / 2
    assert errors[0] == pytest.approx(errors[1], abs=1e-8)


def test_global_petsc_options_are_obeyed_and_left_alone(box, gaussian):
    mesh, options = box("interval", 20, 5), PETSc.Options()
    options["ts_max_steps"] = 7
    try:
        before = options.getAll()
        with pytest.raises(mf.SolverError, match=r"t = .* 7 steps") as failure:
            mf.ForwardSolver(mesh, np.sin, 0.1).solve(gaussian(1, 1), np.linspace(0, 1, 1001))
        assert 1 < failure.value.partial.times.size < 1001
        assert options.getAll() == before
        assert gaussian_error(mesh, gaussian, 4, 1e-6, petsc_options={"ts_max_steps": 999}) < 1e-3
    finally:
        del options["ts_max_steps"]


@pytest.mark.mpi
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nu": -1}, "nu must be"),
        ({"degree": 0}, "degree must be"),
        ({"rtol": 1e-20}, "rtol must be"),
        ({"mesh": "disk.msh"}, "read_mesh"),
        ({"kernel": 3.0}, "kernel must be"),
        ({"kernel": lambda r: np.log(r - 1)}, "kernel is nan"),
        ({"kernel": lambda r: r**-3.0}, "infinite"),
        ({"periodic": (True, True)}, "periodic must be"),
        ({"petsc_options": {"ts_type": "rk"}}, "ts_type"),
        ({"petsc_options": {"pc_type": "nonesuch"}}, "nonesuch"),
        ({"times": [0, 2, 1]}, "times must increase"),
        ({"initial": lambda x: np.where(x[0] > 0.9, np.nan, 1)}, "initial is nan"),
        ({"initial": lambda x: x[0] + 0.9}, "0 or more"),
        ({"initial": lambda x: x**2}, "n values"),
    ],
)
def test_bad_input_is_named_on_every_rank(box, change, message):
    given = {"mesh": box("interval", 8, 1), "kernel": np.sin, "nu": 0.1} | change
    initial, times = given.pop("initial", lambda x: 1), given.pop("times", [0, 1])
    with pytest.raises(mf.InputError, match=message):
        mf.ForwardSolver(**given).solve(initial, times)


def test_a_surface_is_refused():
    mesh = meshes.create_rectangle(MPI.COMM_SELF, [[0, 0], [1, 1]], [2, 2], gdim=3)
    with pytest.raises(mf.InputError, match="gdim=2"):
        mf.ForwardSolver(mesh, np.sin, 0.1)


def test_faces_that_do_not_match_cannot_be_periodic(box):
    mesh = box("triangle", 4, 1, MPI.COMM_SELF)
    x = mesh.geometry.x
    x[:, 1] += 0.05 * (1 + x[:, 0]) * (1 - x[:, 1] ** 2)
    with pytest.raises(mf.InputError, match="opposite faces"):
        mf.ForwardSolver(mesh, np.sin, 0.1, periodic=True)


@pytest.mark.mpi
def test_multigrid_takes_over_without_changing_the_answer(box, gaussian, monkeypatch):
    mesh = box("triangle", 10, 4)
    usual = gaussian_error(mesh, gaussian, 3, 1e-4)
    monkeypatch.setattr("meanfield_fem.fem.stepper.SLOW", 0)
    assert gaussian_error(mesh, gaussian, 3, 1e-4) == pytest.approx(usual, rel=1e-3)
