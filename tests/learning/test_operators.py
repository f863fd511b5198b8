"""Kernels in operators, on data from Gauss quadrature and closed forms."""

import re
import runpy
from functools import reduce
from pathlib import Path

import dolfinx
import numpy as np
import pytest
from mpi4py import MPI

import meanfield_fem as mf

pytestmark = pytest.mark.mpi

ROOT = Path(__file__).parents[2]
DEMO = runpy.run_path(str(ROOT / "demos" / "operators.py"))
NAMES, pairs = DEMO["OPERATORS"], DEMO["pairs"]


def error(fit, truth=DEMO["kernel"]):
    return fit.exploration.error(fit.kernel, truth)


def bell(r):
    return np.exp(-4 * r**2)


def kernel_of(name):
    return (lambda r: r * bell(r)) if name == "MeanField" else bell


def in_a_box(name, x):
    """Return u and f [pair, point] at x[point, dim] in the unit box, by a tensor Gauss rule."""
    dim, (nodes, weights) = x.shape[1], np.polynomial.legendre.leggauss(10)
    y = np.stack(np.meshgrid(*[(nodes + 1) / 2] * dim), -1).reshape(-1, dim)
    waves = np.array([[2.0, 1, -1], [-1, 4, 2], [5, -2, 1]])[:, :dim]
    u, v, z = np.cos(waves @ x.T + 1), np.cos(waves @ y.T + 1), x[:, None] - y
    r = np.linalg.norm(z, axis=2)
    rule = bell(r) * reduce(np.multiply.outer, [weights / 2] * dim).ravel()
    if name != "MeanField":
        return u, v @ rule.T - (name == "NonlocalDiffusion") * u * rule.sum(axis=1)
    carried = -np.sin(waves @ x.T + 1) * np.einsum("kd,pqd,pq,kq->kp", waves, z, rule, v)
    return u, carried + u * (v @ (rule * (dim - 8 * r**2)).T)


def on_a_grid(name, axes, **options):
    x = np.stack(np.meshgrid(*axes, indexing="ij"), -1)
    u, f = (a.reshape(-1, *x.shape[:-1]) for a in in_a_box(name, x.reshape(-1, len(axes))))
    return mf.OperatorData(getattr(mf.operators, name)(), u, f, axes, **options)


def on_a_mesh(name, dim, cells):
    make = ["create_unit_interval", "create_unit_square", "create_unit_cube"][dim - 1]
    mesh = getattr(dolfinx.mesh, make)(MPI.COMM_WORLD, *[cells] * dim)
    space = dolfinx.fem.functionspace(mesh, ("Lagrange", 2))
    u, f = in_a_box(name, space.tabulate_dof_coordinates()[:, :dim])
    u, f = (mf.MeshDensity(space, a, range(3)) for a in (u, f))
    return mf.OperatorData(getattr(mf.operators, name)(), u, f)


@pytest.mark.parametrize("name", NAMES)
def test_the_error_falls_with_the_noise_and_as_the_grid_is_refined(name):
    noises = 0.1, 0.01, 1e-3, 1e-4
    fits = [mf.learn(pairs(name, 200, noise)) for noise in noises]
    errors = np.array([error(fit) for fit in fits])
    assert (errors[1:] < errors[:-1] / 1.5).all()
    assert all(fit.trusted for fit in fits)
    assert [fit.noise_level for fit in fits[:3]] == pytest.approx(noises[:3], rel=0.15)
    assert error(mf.learn(pairs(name, 800, 0.01))) < error(mf.learn(pairs(name, 50, 0.01)))


@pytest.mark.parametrize("name", NAMES)
def test_the_default_beats_the_three_penalties(name):
    *penalties, default = DEMO["errors"](name, 200, 0.01, 0)
    assert default < min(penalties)


def test_the_bands_cover():
    r = np.linspace(0, 3.8, 100)
    bands = [mf.learn(pairs(name, 100, 0.03, seed)).band(r) for seed, name in enumerate(NAMES)]
    truth = DEMO["kernel"](r)
    assert np.mean([(low < truth) & (truth < high) for low, high in bands]) > 0.85


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "make",
    [
        lambda name: on_a_grid(name, [(np.arange(40) + 0.5) / 40], centred=True),
        lambda name: on_a_grid(name, [np.linspace(0, 1, 25), np.linspace(0, 1, 20) ** 1.2]),
        lambda name: on_a_grid(name, [np.linspace(0, 1, 13)] * 3),
        lambda name: on_a_mesh(name, 1, 30),
        lambda name: on_a_mesh(name, 2, 10),
        lambda name: on_a_mesh(name, 3, 6),
    ],
    ids=["cells", "uneven", "cube", "interval", "triangles", "tetrahedra"],
)
def test_the_equations_give_the_true_kernel_the_coefficient_one(name, make):
    equations = mf.assemble(make(name), mf.Functions([kernel_of(name)], 1.8))
    assert equations.b[0] / equations.A[0, 0] == pytest.approx(1, abs=0.01)


def test_a_kernel_is_learned_and_applied_on_a_mesh():
    data = on_a_mesh("NonlocalDiffusion", 2, 8)
    fit = mf.learn(data)
    assert fit.trusted
    assert error(fit, bell) < 0.03
    assert np.abs(fit.predict(data.u).u - data.f.u).max() < 2e-3


def test_waves_on_a_ring_are_damped_by_the_kernels_transform():
    x, k = np.linspace(0, 2 * np.pi, 65), np.arange(12)[:, None]
    u = np.cos(k * x + 1)
    f = np.sqrt(np.pi) / 2 * np.exp(-(k**2) / 16) * u
    data = mf.OperatorData(mf.operators.Integral(), u, f, [x], periodic=True)
    assert error(mf.learn(data), bell) < 0.01


def test_rho_is_the_size_of_what_multiplies_the_kernel():
    x, r = np.linspace(0, 1, 201), np.linspace(0.1, 0.9, 9)
    data = mf.OperatorData(mf.operators.Integral(), [1 + 0 * x], [x], [x])
    assert mf.exploration(data)(r) == pytest.approx(2 * (1 - r), abs=0.02)


def test_rho_vanishes_where_the_kernel_does_not_act():
    rho = mf.exploration(pairs("NonlocalDiffusion", 100, 0))
    assert rho(0.0) < 1e-3 * rho(1.0)


def test_the_wrong_operator_is_not_trusted():
    data = pairs("MeanField", 100, 0.01)
    fit = mf.learn(mf.OperatorData(mf.operators.Integral(), data.u, data.f))
    assert not fit.trusted
    assert "pattern" in fit.verdict


def noisy(values, level, seed=1):
    noise = np.random.default_rng(seed).standard_normal(values.shape)
    return values + level * np.sqrt(np.mean(values**2)) * noise


def on_a_line(where, operator, u, f):
    """Return pairs at even points of [0, 4], as a grid or as a mesh."""
    cells = u.shape[1] - 1
    if where == "grid":
        return mf.OperatorData(operator, u, f, [np.linspace(0, 4, cells + 1)])
    mesh = dolfinx.mesh.create_interval(MPI.COMM_WORLD, cells // 2, [0, 4])
    space = dolfinx.fem.functionspace(mesh, ("Lagrange", 2))
    at = np.rint(space.tabulate_dof_coordinates()[:, 0] * cells / 4).astype(int)
    u, f = (mf.MeshDensity(space, a[:, at], range(len(a))) for a in (u, f))
    return mf.OperatorData(operator, u, f)


@pytest.mark.parametrize(("name", "where"), [("MeanField", "grid"), ("NonlocalDiffusion", "mesh")])
def test_noise_in_the_inputs_does_not_bias_the_kernel(name, where):
    data = pairs(name, 200, 0.01)
    fit = mf.learn(on_a_line(where, data.operator, noisy(data.u.u, 0.02), data.f.u))
    assert fit.trusted
    assert "u smoothed" in fit.verdict
    assert error(fit) < min(0.05, 2.5 * fit.estimate.kernel.uncertainty)


@pytest.mark.parametrize("where", ["grid", "mesh"])
def test_rough_inputs_are_trusted_only_if_exact(where):
    x, y = np.linspace(0, 4, 201), (np.arange(4000) + 0.5) / 1000
    u = np.random.default_rng(0).standard_normal((4, 201)).cumsum(axis=1)
    rule = bell(x[:, None] - y) / 1000
    f = noisy(np.array([rule @ np.interp(y, x, v) - v * rule.sum(axis=1) for v in u]), 0.01, 2)
    operator = mf.operators.NonlocalDiffusion()
    exact, blurred = (mf.learn(on_a_line(where, operator, v, f)) for v in (u, noisy(u, 0.06)))
    assert exact.trusted
    assert error(exact, bell) < 0.03
    assert not blurred.trusted
    assert "inputs u" in blurred.verdict


def test_outliers_in_f_are_not_trusted():
    data = pairs("Integral", 100, 0.01)
    f = data.f.u + (np.arange(101) == 40) * np.abs(data.f.u).max()
    assert (
        "a few nodes" in mf.learn(mf.OperatorData(data.operator, data.u.u, f, data.u.axes)).verdict
    )


def test_the_band_covers_a_singular_kernel_with_a_horizon_in_the_plane():
    x, waves = np.linspace(0, 1, 29), np.random.default_rng(0).normal(0, 6, (6, 2))
    points = np.stack(np.meshgrid(x, x, indexing="ij"), -1)[..., None, :]
    angles = (np.arange(200) + 0.5) * np.pi / 100
    rays = np.c_[np.cos(angles), np.sin(angles)]
    lengths = (((rays > 0) - points) / rays).min(axis=-1).clip(max=0.4)[..., None]
    phases, along = points @ waves.T + 1, rays @ waves.T
    # With φ = 1/r, the integral along each ray has a closed form.
    f = (np.sin(phases + lengths * along) - np.sin(phases)) / along - lengths * np.cos(phases)
    u, f = (np.moveaxis(a.mean(axis=2), -1, 0) for a in (np.cos(phases), 2 * np.pi * f))
    fit = mf.learn(mf.OperatorData(mf.operators.NonlocalDiffusion(), u, noisy(f, 0.003), [x, x]))
    r = np.linspace(0.1, 0.7, 200)
    (low, high), truth = fit.band(r), (r < 0.4) / r
    assert fit.kernel([0.2, 0.38, 0.42]) == pytest.approx([5, 1 / 0.38, 0], abs=0.15)
    assert np.mean((low - 1e-4 < truth) & (truth < high + 1e-4)) > 0.8


@pytest.mark.parametrize("cells", [50, 70, 100])
def test_errors_of_quadrature_at_the_walls_are_not_fitted(cells):
    assert error(mf.learn(pairs("MeanField", cells, 1e-4))) < 0.02


@pytest.mark.parametrize("name", NAMES)
def test_on_a_coarse_grid_the_error_falls_with_the_noise_and_is_stated(name):
    rough, fine = (mf.learn(pairs(name, 40, noise)) for noise in (1e-2, 1e-4))
    assert error(fine) < min(error(rough) / 10, 3 * fine.estimate.kernel.uncertainty)


def test_the_band_takes_in_the_errors_of_discretisation():
    fit = mf.learn(pairs("MeanField", 20, 0, phi=lambda r: np.exp(-6 * r)))
    assert fit.trusted
    assert error(fit, lambda r: np.exp(-6 * r)) < min(0.03, 2 * fit.estimate.kernel.uncertainty)


def test_a_bell_that_passes_for_a_cone_stays_within_the_band():
    fit = mf.learn(pairs("Integral", 50, 0.03, 4, phi=bell))
    assert error(fit, bell) < 2 * fit.estimate.kernel.uncertainty


def test_exact_inputs_on_a_coarse_grid_are_not_smoothed():
    data = on_a_grid("NonlocalDiffusion", [np.linspace(0, 1, 12)] * 2)
    fit = mf.learn(mf.OperatorData(data.operator, data.u.u, noisy(data.f.u, 1e-3), data.u.axes))
    assert "smoothed" not in fit.verdict
    assert error(fit, bell) < 0.005


def test_a_narrow_bell_gets_no_false_jump():
    def narrow(r):
        return np.exp(-12 * r**2)

    assert error(mf.learn(pairs("Integral", 59, 1e-5, phi=narrow)), narrow) < 0.01


@pytest.mark.parametrize("cells", [60, 150])
def test_white_probes_and_plain_sums_give_the_kernel(cells):
    x = (np.arange(cells) + 0.5) * 4 / cells
    u, rule = np.random.default_rng(0).standard_normal((6, cells)), bell(x[:, None] - x) * 4 / cells
    f = noisy(u @ rule - u * rule.sum(axis=1), 1e-3)
    fit = mf.learn(mf.OperatorData(mf.operators.NonlocalDiffusion(), u, f, [x], centred=True))
    assert error(fit, bell) < 0.02


def test_an_operator_sees_the_data_at_their_own_points():
    data = pairs("Integral", 50, 1e-3)
    [x] = data.u.axes

    def weighted(phi, u):
        assert u.points[0] == pytest.approx(x)
        return (1 + x) * phi.convolve(u.values)

    assert error(mf.learn(mf.OperatorData(weighted, data.u.u, (1 + x) * data.f.u, [x]))) < 0.01


def test_a_parametric_kernel_is_fitted():
    kernel = mf.Parametric(lambda r, a: np.exp(-a * r) * np.cos(3 * r), {"a": 2.0})
    fit = mf.learn(pairs("Integral", 100, 1e-3), kernel=kernel)
    assert fit.estimate.parameters["a"] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("noise", [1e-3, 0])
def test_a_peridynamic_horizon_is_found(noise):
    x, k = np.linspace(0, 4, 201), np.arange(1, 7)[:, None]
    u, a, b = np.cos(k * x + k), (x - 0.73).clip(0), (x + 0.73).clip(max=4)
    f = (np.sin(k * b + k) - np.sin(k * a + k)) / k - (b - a) * u
    f += noise * np.random.default_rng(0).standard_normal(f.shape)
    fit = mf.learn(mf.OperatorData(mf.operators.NonlocalDiffusion(), u, f, [x]))
    assert fit.kernel([0.1, 0.72, 0.74, 2]) == pytest.approx([1, 1, 0, 0], abs=0.02)


def test_a_noisy_set_does_not_spoil_a_clean_one():
    clean, noisy = pairs("Integral", 100, 1e-3), pairs("Integral", 80, 0.3, 1)
    assert error(mf.learn([noisy, clean])) < 2 * error(mf.learn(clean))


def test_a_written_fit_reloads_and_applies_its_operator(shared_tmp):
    data, exact = pairs("MeanField", 100, 0.01), pairs("MeanField", 100, 0).f.u
    assert "comparison.png" in mf.learn(data).write(shared_tmp / "out", data)
    f = mf.load(shared_tmp / "out" / "fit.h5").predict(data.u.u)
    assert np.linalg.norm(f - exact) < 0.005 * np.linalg.norm(exact)


def test_the_manuals_operator_is_short_and_recovers_its_kernel(shared_tmp):
    page = (ROOT / "docs" / "operators.md").read_text(encoding="utf-8")
    [code] = [c for c in re.findall(r"```python\n(.*?)```", page, re.S) if "def " in c]
    assert len(code.splitlines()) < 25
    exec(code, names := {})
    assert names["fit"].trusted
    assert error(names["fit"], lambda r: np.exp(-(r**2))) < 0.02
    names["fit"].save(shared_tmp / "fit.h5")
    fit, u = mf.load(shared_tmp / "fit.h5"), [u(names["x"]) for u in names["phases"]]
    with pytest.raises(mf.InputError, match="Pass operator="):
        fit.predict(u)
    assert np.std(fit.predict(u, operator=names["kuramoto"]) - names["f"]) < 0.006


X = np.linspace(0, 1, 30)
U, INTEGRAL = np.array([X, X**2]), mf.operators.Integral()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((mf.operators.Integral, U, U, [X]), "operator is"),
        ((INTEGRAL, U, U), "Pass axes"),
        ((INTEGRAL, U, U[:1], [X]), "one f per u"),
        ((INTEGRAL, U, mf.GridDensity(U, [2 * X], [0, 1]), [X]), "share one grid"),
        ((INTEGRAL, 0 * U, U, [X]), "zero on these inputs"),
        ((INTEGRAL, U, 0 * U, [X]), "f is zero"),
        ((lambda phi, u: u.values, U, U, [X]), r"\[kernel, point\]"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(mf.InputError, match=message):
        mf.learn(mf.OperatorData(*arguments))
