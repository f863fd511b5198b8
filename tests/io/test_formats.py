import dolfinx
import h5py
import meshio
import numpy as np
import pytest
import tifffile
import xarray
from mpi4py import MPI

import meanfield_fem as mf
from meanfield_fem.core import limits
from meanfield_fem.core.errors import Unsettled
from meanfield_fem.io.grids import units

T, X, Y = np.arange(5) * 0.5, np.arange(7) * 0.25, np.arange(6) * 0.25
U = np.random.default_rng(1).random((5, 7, 6)).astype("f4")
LABELLED = xarray.DataArray(U, {"time": T, "x": X, "y": Y}).transpose("y", "time", "x")


def npy(path):
    np.save(path, U)
    return {"interval": 0.5, "pixel": 0.25}


def hdf5(path):
    with h5py.File(path, "w") as file:
        file.update({"run/density": U.T[::-1], "run/time": T, "grid/x": X, "grid/y": Y[::-1]})


def matlab(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file.update(U=U.T, t=T[:, None], x=X[None], y=Y[None])
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def imagej(path):
    notes = {"axes": "TYX", "finterval": 0.5, "unit": "um"}
    tifffile.imwrite(path, U.swapaxes(1, 2), imagej=True, resolution=(4, 4), metadata=notes)


def pages(path):
    for image in U:
        tifffile.imwrite(path, image.T, append=True, compression="zlib")
    return {"interval": 0.5, "pixel": 0.25}


WRITERS = {
    "a.npy": npy,
    "a.h5": hdf5,
    "a.mat": matlab,
    "a.nc": lambda path: LABELLED.rename("n").to_netcdf(path, engine="h5netcdf"),
    "b.nc": lambda path: LABELLED.rename("n").to_netcdf(path, engine="scipy"),
    "a.tif": imagej,
    "b.tif": pages,
}


def assert_is_the_density(density):
    np.testing.assert_equal(density.snapshots(1, 4), U[1:4])
    np.testing.assert_equal([density.times, *density.axes], [T, X, Y])


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_density(tmp_path, monkeypatch, name, lazy):
    if lazy:
        monkeypatch.setattr(units, "_SMALL", 0)
    density = mf.read(tmp_path / name, **WRITERS[name](tmp_path / name) or {})
    assert_is_the_density(density)
    assert isinstance(density.u, np.ndarray) == (not lazy or name == "b.tif")


@pytest.mark.parametrize("name", WRITERS)
def test_a_truncated_file_is_refused(tmp_path, name):
    path = tmp_path / name
    hints = WRITERS[name](path) or {}
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(mf.InputError, match=f"{name}: .*cut short"):
        mf.read(path, **hints)


def test_named_axes_settle_equal_lengths():
    density = mf.read(LABELLED.isel(x=slice(5), y=0))
    np.testing.assert_equal(density.u, U[:, :5, 0])


def test_images_are_taken_in_the_order_of_their_numbers(tmp_path):
    for k, image in enumerate(U):
        tifffile.imwrite(tmp_path / f"t{k + 8}.tif", image.T)
    assert_is_the_density(mf.read(sorted(tmp_path.iterdir()), interval=0.5, pixel=0.25))


def test_a_bare_array_says_what_it_lacks(tmp_path):
    np.save(tmp_path / "a.npy", U)
    with pytest.raises(Unsettled, match="--interval") as caught:
        mf.read(tmp_path / "a.npy")
    assert "5 × 7 × 6" in caught.value.found


def test_a_pickled_array_is_refused(tmp_path):
    np.save(tmp_path / "a.npy", {"u": U})
    with pytest.raises(mf.InputError, match=r"a\.npy: .*pickled"):
        mf.read(tmp_path / "a.npy")


def test_an_archive_too_large_for_memory_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "memory", lambda: 10**7)
    np.savez_compressed(tmp_path / "a.npz", u=np.zeros((5, 10**6)))
    with pytest.raises(mf.InputError, match=r"needs about 0\.1 GB"):
        mf.read(tmp_path / "a.npz")


def field(x, t):
    return 1 + t * x[0] + 2 * x[1]


def assert_is_the_field(density):
    points = np.random.default_rng(0).random((20, 2))
    np.testing.assert_allclose(density.times, T)
    np.testing.assert_allclose(density.evaluate(points), field(points.T, T[:, None]))


@pytest.mark.mpi
@pytest.mark.parametrize(
    ("suffix", "cell", "degree"),
    [(".xdmf", "quadrilateral", 1), (".pvd", "triangle", 2), (".pvd", "quadrilateral", 3)],
)
def test_what_dolfinx_writes_is_read_back(shared_tmp, suffix, cell, degree):
    mesh = dolfinx.mesh.create_unit_square(MPI.COMM_WORLD, 6, 7, dolfinx.mesh.to_type(cell))
    space, functions = dolfinx.fem.functionspace(mesh, ("Lagrange", degree)), []
    writer = dolfinx.io.XDMFFile if suffix == ".xdmf" else dolfinx.io.VTKFile
    with writer(mesh.comm, shared_tmp / f"a{suffix}", "w") as file:
        if suffix == ".xdmf":
            file.write_mesh(mesh)
        for t in T:
            functions.append(dolfinx.fem.Function(space))
            functions[-1].interpolate(lambda x, t=t: field(x, t))
            file.write_function(functions[-1], t)
    mesh.comm.barrier()
    assert_is_the_field(mf.read(shared_tmp / f"a{suffix}"))
    assert_is_the_field(mf.read(functions, times=T))


def test_vtu_files_make_one_series_unless_one_is_cut_short(tmp_path):
    x = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0.0]])
    paths = [tmp_path / f"u{k}.vtu" for k in range(5)]
    for path, t in zip(paths, T, strict=True):
        meshio.Mesh(x, {"triangle": [[0, 1, 2], [0, 2, 3]]}, {"c": field(x.T, t)}).write(path)
    assert_is_the_field(mf.read(paths, interval=0.5))
    paths[3].write_bytes(paths[3].read_bytes()[:-200])
    with pytest.raises(mf.InputError, match=r"u3\.vtu: .*cut short"):
        mf.read(paths, interval=0.5)


@pytest.mark.parametrize(
    ("name", "shape", "end", "peak"),
    [("mobile.xdmf", (38, 251), 1458.12, 3.448e28), ("ret.h5", (65, 849), 612400, 8.182e23)],
)
def test_legacy_fenics_series_are_read_as_they_are(data_dir, name, shape, end, peak):
    density = mf.read(data_dir / "fenics_xdmf" / name)
    assert (density.dim, density.u.shape) == (1, shape)
    assert (density.times[-1], density.u.max()) == pytest.approx((end, peak), rel=1e-3)
