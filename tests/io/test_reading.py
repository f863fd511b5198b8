from pathlib import Path

import numpy as np
import pytest
from mpi4py import MPI
from scipy.io import savemat

import meanfield_fem as mf

T, X, Y = np.linspace(0, 1, 5), np.linspace(-1, 1, 7), np.linspace(0, 3, 6)
U = np.random.default_rng(0).random((5, 7))
U2 = np.random.default_rng(1).random((5, 7, 6))


@pytest.fixture(params=[".npz", ".mat"])
def saved(request, tmp_path):
    def save(**variables):
        path = tmp_path / f"data{request.param}"
        savemat(path, variables) if request.param == ".mat" else np.savez(path, **variables)
        return path

    return save


@pytest.mark.parametrize(
    "variables",
    [
        {"u": U, "x": X, "t": T},
        {"U": U.T, "X": X[:, None], "Time": T[None]},
        {"density": U[:, None], "x_grid": X, "t": T, "T": 1.0, "u0": U[0], "note": "run 3"},
        {"u": U.T, "x": X, "t": T, **dict(zip("TX", np.meshgrid(T, X), strict=True))},
        {"u": U[:, ::-1], "x": X[::-1], "t": T},
    ],
)
def test_usual_names_and_layouts_give_the_same_density(saved, variables):
    density = mf.read(saved(**variables, Nu=0.25))
    np.testing.assert_equal([density.u, density.axes[0], density.times], [U, X, T])
    assert density.nu == 0.25


def test_axes_are_matched_by_length_in_2d(saved):
    x, y = np.meshgrid(X, Y)
    density = mf.read(saved(u=U2.T, x=x, y=y, t=T))
    np.testing.assert_equal([density.u, *density.axes], [U2, X, Y])
    assert density.nu is None


def test_as_many_times_as_points_needs_the_order(saved):
    path = saved(u=U[:, :5].T, x=X[:5], t=T)
    with pytest.raises(mf.InputError, match=r"ambiguous.*--order tx or --order xt"):
        mf.read(path)
    np.testing.assert_equal(mf.read(path, order="xt").u, U[:, :5])


def test_equally_long_space_axes_need_the_order_only_if_it_matters(saved):
    u = U2[:, :6]
    np.testing.assert_equal(mf.read(saved(u=u, x=Y, y=Y + 1, t=T)).u, u)
    with pytest.raises(mf.InputError, match="--order txy or --order tyx"):
        mf.read(saved(u=u, x=Y, y=2 * Y, t=T))


def test_rival_variables_are_settled_by_name(saved):
    path = saved(u=U, rho=2 * U, x=X, t=T)
    with pytest.raises(mf.InputError, match=r"u and rho could each be u\. Choose with --name u="):
        mf.read(path)
    np.testing.assert_equal(mf.read(path, names={"u": "rho"}).u, 2 * U)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"u": np.where(U[2, 3] == U, np.nan, U)}, r"u\[2, 3\] is nan"),
        ({"u": U[:, :-1]}, "x has 7 values"),
        ({"u": U[0]}, "needs a time axis"),
        ({"u": U + 1j}, "complex"),
        ({"u": U2}, "no array named y"),
        ({"t": T[[0, 2, 1, 3, 4]]}, "times must increase"),
        ({"x": U}, "vary along exactly one axis"),
        ({"nu": -1.0}, "nu must be"),
    ],
)
def test_bad_contents_name_the_file_and_the_cause(saved, change, message):
    with pytest.raises(mf.InputError, match=rf"data\.\w+: .*{message}"):
        mf.read(saved(**{"u": U, "x": X, "t": T, **change}))


@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_truncated_file_is_refused(saved, kept):
    path = saved(u=U, x=X, t=T)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(mf.InputError, match="cut short"):
        mf.read(path)


def test_a_matlab_struct_is_searched(tmp_path):
    savemat(tmp_path / "a.MAT", {"run": {"U": U.T, "x": X, "t": T}}, appendmat=False)
    np.testing.assert_equal(mf.read(tmp_path / "a.MAT").u, U)


def test_nothing_is_unpickled(tmp_path):
    class Trace:
        def __reduce__(self):
            return Path.touch, (tmp_path / "unpickled",)

    np.savez(tmp_path / "a.npz", u=np.array([Trace(), Trace()]), x=X, t=T)
    with pytest.raises(mf.InputError, match="Object arrays"):
        mf.read(tmp_path / "a.npz")
    assert not (tmp_path / "unpickled").exists()


@pytest.mark.mpi
@pytest.mark.parametrize("name", ["a.npz", "a.mat", "a.h5", "a.docx"])
def test_a_missing_file_fails_on_every_rank(shared_tmp, name):
    with pytest.raises(mf.InputError, match=name):
        mf.read(shared_tmp / name)


@pytest.mark.mpi
def test_a_written_grid_density_comes_back_lazily(shared_tmp):
    path = shared_tmp / "a.h5"
    mf.write(path, mf.GridDensity(U2, [X, Y], T, nu=0.1, periodic=True))
    first, second = mf.read([path, path])
    assert not isinstance(first.u, np.ndarray)
    mf.write(path, second)  # onto the very file that it is read from
    for density in first, mf.read(path):
        np.testing.assert_equal([density.snapshots(1, 3), *density.axes], [U2[1:3], X, Y])
        assert (density.nu, density.periodic) == (0.1, (True, True))


def test_damage_to_stored_snapshots_is_noticed_when_they_are_read(tmp_path):
    path = tmp_path / "a.h5"
    mf.write(path, mf.GridDensity(U, [X], T), MPI.COMM_SELF)
    path.write_bytes(path.read_bytes().replace(U[2, 3].tobytes(), U[2, 4].tobytes()))
    with pytest.raises(mf.InputError, match=r"a\.h5: .*damaged"):
        mf.read(path).snapshots(0, 5)


@pytest.mark.parametrize(
    ("name", "shape", "nu"),
    [
        ("langlu/langlu_cubic.mat", (1001, 301), 1.0),
        ("reference/opinion.npz", (1001, 301), 0.1),
        ("reference/ring2d.npz", (101, 129, 129), 0.1),
    ],
)
def test_other_solvers_files_are_read_as_they_are(data_dir, name, shape, nu):
    density = mf.read(data_dir / name)
    assert (density.u.shape, density.nu) == (shape, nu)
    cell = np.prod([x[1] - x[0] for x in density.axes])
    assert density.u[-1].sum() * cell == pytest.approx(1, abs=1e-3)


def test_a_mistyped_folder_is_said_to_be_missing(tmp_path):
    with pytest.raises(mf.InputError, match="no such file"):
        mf.read(tmp_path / "frames")
