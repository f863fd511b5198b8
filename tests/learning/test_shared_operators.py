"""Operators on grids and meshes whose lattice the ranks share out."""

import dolfinx
import numpy as np
import pytest
from mpi4py import MPI
from peaks import peak

import meanfield_fem as mf
from meanfield_fem.convolution import slabs
from meanfield_fem.losses.operators import noise
from meanfield_fem.losses.operators.loss import Regression

pytestmark = pytest.mark.mpi

WORLD, SELF = MPI.COMM_WORLD, MPI.COMM_SELF
WAVES = 2 * np.pi * np.array([[1, 0, 1], [1, 1, 0]])
BASIS = mf.BSplines(0.4, 4)
EVEN = np.linspace(0, 1, 17)


@pytest.fixture(autouse=True)
def every_lattice_is_shared(monkeypatch):
    monkeypatch.setattr(slabs, "LARGE", 0)


def inputs(x):
    return np.cos(np.tensordot(WAVES[:, : len(x)], x, 1) + 1)


def on_a_grid(axes, operator="MeanField", level=0.0, **options):
    u = inputs(np.array(np.meshgrid(*axes, indexing="ij")))
    u += level * np.random.default_rng(0).standard_normal(u.shape)
    return mf.OperatorData(getattr(mf.operators, operator)(), u, u + u**2, axes, **options)


def on_a_mesh(comm, operator=None):
    space = dolfinx.fem.functionspace(dolfinx.mesh.create_unit_square(comm, 8, 8), ("Lagrange", 2))
    u = inputs(space.tabulate_dof_coordinates().T[:2])
    u, f = (mf.MeshDensity(space, a, range(2)) for a in (u, u + u**2))
    return mf.OperatorData(operator or mf.operators.MeanField(), u, f)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-8 * np.abs(expected).max())


@pytest.mark.parametrize(
    "make",
    [
        lambda comm: on_a_grid([EVEN**1.2, EVEN], "NonlocalDiffusion"),
        lambda comm: on_a_grid([EVEN, EVEN], periodic=[True, False]),
        lambda comm: on_a_grid([EVEN[::5], EVEN, EVEN], "Integral", centred=True),
        on_a_mesh,
    ],
    ids=["uneven", "periodic", "thin", "mesh"],
)
def test_the_equations_do_not_depend_on_the_ranks(make):
    shared, alone = (mf.assemble(make(comm), BASIS, comm=comm) for comm in (WORLD, SELF))
    for name in "A", "b", "B", "covariance":
        assert_close(getattr(shared, name), getattr(alone, name))


@pytest.mark.parametrize("name", ["Integral", "NonlocalDiffusion", "MeanField"])
def test_a_stack_of_inputs_gives_the_equations_of_one_input_at_a_time(name):
    data = on_a_grid([EVEN, EVEN], name)
    singly = mf.OperatorData(lambda phi, u: data.operator(phi, u), data.u.u, data.f.u, data.u.axes)
    one, other = (mf.assemble(pairs, BASIS) for pairs in (data, singly))
    assert_close(one.A, other.A)
    assert_close(one.b, other.b)


@pytest.mark.parametrize("action", ["convolve", "force", "divergence"])
@pytest.mark.parametrize(
    ("field", "message"),
    [
        (lambda u: np.ones(1), "a value for each of the"),
        (lambda u: u[WORLD.rank == 0 :], "a value for each of the"),
        (lambda u: 1j * u, "it is complex"),
    ],
    ids=["constant", "short on one rank", "complex"],
)
def test_kernels_act_only_on_a_real_value_for_each_point(action, field, message):
    data = on_a_mesh(WORLD, lambda phi, u: getattr(phi, action)(field(u.values)))
    with pytest.raises(mf.InputError, match=rf"phi\.{action}\(v\).*{message}"):
        mf.assemble(data, BASIS)


def test_a_fit_to_noisy_inputs_does_not_depend_on_the_ranks(monkeypatch):
    monkeypatch.setattr(noise, "WAVES", (30, 30, 30))
    monkeypatch.setattr(noise, "DRAWS", 8)
    clean, noisy = (on_a_grid([EVEN, EVEN], "NonlocalDiffusion", level) for level in (0, 0.03))
    [(_, first), (_, second)] = Regression(clean, SELF).responses(np.cos, BASIS.breaks)
    f = np.reshape([first, second], clean.u.u.shape)
    data = mf.OperatorData(clean.operator, noisy.u, f, clean.u.axes)
    options = {"basis": BASIS, "regularizer": mf.inverse.RKHS()}
    shared, alone = (mf.learn(data, comm=comm, **options) for comm in (WORLD, SELF))
    assert "u smoothed" in shared.verdict
    assert shared.verdict == alone.verdict
    assert_close(shared.band(EVEN), alone.band(EVEN))
    assert_close(shared.comparisons[0].modelled, alone.comparisons[0].modelled)
    assert_close(shared.predict(data.u.u), alone.predict(data.u.u, comm=SELF))


def test_the_noise_of_a_large_grid_is_measured_on_some_of_its_nodes(monkeypatch):
    monkeypatch.setattr(noise, "SPOTS", 8)
    data = on_a_grid([np.linspace(0, 1, 80)] * 2, level=0.01)
    shared, alone = (noise.Inputs(Regression(data, comm)).roughness() for comm in (WORLD, SELF))
    assert shared == pytest.approx(alone, rel=1e-9)
    assert shared == pytest.approx(0.01 * np.sqrt(2), rel=0.1)


def test_an_operator_that_is_not_pointwise_sees_the_whole_grid():
    data, sizes = on_a_grid([EVEN, EVEN]), set()

    def operator(phi, u):
        sizes.add(u.values.size)
        return phi.convolve(u.values)

    class Subclass(mf.operators.Integral):
        def __call__(self, phi, u):
            return operator(phi, u)

    for each in operator, Subclass():
        mf.exploration(mf.OperatorData(each, data.u, data.f))
    assert set().union(*WORLD.allgather(sizes)) == {EVEN.size**2}


@pytest.mark.parametrize("name", ["u", "f"])
def test_a_bad_value_in_one_slab_is_refused_on_every_rank(name, tmp_path):
    data = on_a_grid([EVEN, EVEN])
    damaged = np.memmap(tmp_path / "u", float, "w+", shape=data.u.u.shape)
    damaged[:], damaged[1, -1, 3] = data.u.u, np.nan
    fields = {"u": data.u, "f": data.f, name: mf.GridDensity(damaged, data.u.axes, [0, 1])}
    with pytest.raises(mf.InputError, match="finite"):
        mf.assemble(mf.OperatorData(data.operator, **fields), BASIS)


@pytest.mark.skipif(WORLD.size == 1, reason="needs several ranks")
def test_memory_falls_with_the_ranks():
    data = on_a_grid([np.linspace(0, 1, 96)] * 2)
    shared, alone = (peak(lambda c=c: mf.exploration(data, comm=c)) for c in (WORLD, SELF))
    assert shared < 0.8 * alone
