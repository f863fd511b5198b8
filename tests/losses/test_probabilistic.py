"""The normal equations against closed forms. For φ = a r, Gaussians stay Gaussian."""

import numpy as np
import pytest
from mpi4py import MPI
from scipy import stats

import meanfield_fem as mf
from meanfield_fem.losses import snapshots

A, NU = 0.7, 0.2
LINEAR = mf.Functions([lambda r: r], reach=20)


def variance(t):
    return NU / A + (0.8 - NU / A) * np.exp(-2 * A * t)


def gaussians(axes, times):
    grid = np.array(np.meshgrid(*axes, indexing="ij"))
    u = [stats.norm.pdf(grid, 0.3, variance(t) ** 0.5).prod(axis=0) for t in times]
    return mf.GridDensity(np.array(u), axes, times)


def line(times):
    return gaussians([np.linspace(-7, 7, 101)], times)


MEAN_VARIANCE = NU / A + (0.8 - NU / A) * -np.expm1(-2 * A) / (2 * A)


@pytest.mark.mpi
@pytest.mark.parametrize(("dim", "size", "count"), [(1, 101, 300), (2, 49, 21), (3, 40, 11)])
def test_a_b_and_the_gram_matrix_match_their_closed_forms(dim, size, count):
    data = gaussians([np.linspace(-6, 6, size)] * dim, np.linspace(0, 1, count))
    equations = mf.assemble(data, LINEAR, NU)
    assert equations.A[0, 0] == pytest.approx(dim * MEAN_VARIANCE, rel=1e-5)
    assert equations.b[0] == pytest.approx(A * dim * MEAN_VARIANCE, rel=1e-5)
    assert equations.B[0, 0] == pytest.approx(2 * dim * MEAN_VARIANCE, rel=1e-3)


def test_axes_and_times_may_be_uneven():
    axes = [np.sinh(np.linspace(-2.5, 2.5, 70)), np.linspace(-6, 6, 50)]
    equations = mf.assemble(gaussians(axes, np.linspace(0, 1, 30) ** 1.5), LINEAR, NU)
    assert equations.b[0] / equations.A[0, 0] == pytest.approx(A, rel=1e-4)


def test_an_unknown_viscosity_is_one_more_coefficient():
    equations = mf.assemble(line(np.linspace(0, 1, 41)), LINEAR)
    assert equations.scalars == ("nu",)
    assert np.linalg.solve(equations.A, equations.b) == pytest.approx([A, NU], rel=1e-4)


def test_equations_add_as_a_mean_over_time():
    basis, t = mf.BSplines(6, 12), np.linspace(0, 1, 101)
    whole = mf.assemble(line(t), basis, NU)
    parts = sum(mf.assemble(line(part), basis, NU) for part in (t[:31], t[30:]))
    listed = mf.assemble([line(t[:31]), line(t[30:])], basis, NU)
    for name in "AbB":
        assert getattr(parts, name) == pytest.approx(getattr(whole, name), abs=1e-7)
        assert getattr(listed, name) == pytest.approx(getattr(whole, name), abs=1e-7)
    with pytest.raises(mf.InputError, match="one basis"):
        whole + mf.assemble(line(t), mf.BSplines(5, 12), NU)


def test_chunks_split_to_fit_in_memory_without_changing_the_result(monkeypatch):
    data, basis = line(np.linspace(0, 1, 41)), mf.BSplines(6, 12)
    whole = mf.assemble(data, basis, NU)
    monkeypatch.setattr(snapshots, "FIELD_VALUES", 3000)
    assert pytest.approx(whole.A, abs=1e-9) == mf.assemble(data, basis, NU).A


@pytest.mark.mpi
def test_each_rank_reads_only_its_share_of_the_snapshots():
    data, read = line(np.linspace(0, 1, 1000)), []

    class Watched:
        shape = data.u.shape

        def __getitem__(self, rows):
            read.append(len(data.u[rows]))
            return data.u[rows]

    mf.assemble(mf.GridDensity(Watched(), data.axes, data.times), LINEAR, NU)
    assert max(read) <= snapshots.CHUNK_SNAPSHOTS
    assert sum(read) < 1000 / MPI.COMM_WORLD.size + 140


@pytest.mark.mpi
def test_a_nan_that_one_rank_reads_is_raised_on_all(tmp_path):
    data = line(np.linspace(0, 1, 300))
    data.u[271, 5] = np.nan
    np.save(tmp_path / "u.npy", data.u)
    lazy = mf.GridDensity(np.load(tmp_path / "u.npy", mmap_mode="r"), data.axes, data.times)
    with pytest.raises(mf.InputError, match=r"u\[271, 5\] is nan"):
        mf.assemble(lazy, LINEAR, NU)


def test_eigenfunctions_make_both_matrices_diagonal():
    data = line(np.linspace(0, 1, 41))
    fine = mf.assemble(data, mf.BSplines(6, 20), NU)
    equations = mf.assemble(data, fine.eigenbasis(4), NU)
    assert pytest.approx(np.eye(4), abs=1e-6) == equations.B
    assert pytest.approx(np.diag(fine.spectrum().values[:4]), abs=1e-8) == equations.A
