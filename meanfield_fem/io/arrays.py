"""Named arrays: NumPy's and MATLAB's files, other programs' HDF5, NetCDF, and xarray objects."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from ..core.errors import InputError, Unsettled
from ..core.limits import require_memory
from ..parallel import Comm, together
from .clouds import arrays as clouds
from .files import parsing
from .grids.arrays import density_name, find, grid_density
from .grids.units import calibrated
from .hints import USUAL_NAMES, Hints, usual
from .lazy import LazyArray
from .tracks import arrays as tracks
from .variables import Variables, contents, mapped, stated_in, with_own_step

_LAZY = "Save it as .npy, HDF5 or with MATLAB's -v7.3, which are read by slices."


def read_npy(path: Path, hints: Hints, comm: Comm) -> Any:
    """Map the array of `numpy.save` into memory, never unpickling. Collective."""
    with together(comm), parsing(path, "a .npy array"):
        data = _data({"array": mapped(path)}, hints)
    return data


def read_npz(path: Path, hints: Hints, comm: Comm) -> Any:
    """Read an archive of `numpy.savez` on every rank, never unpickling. Collective."""
    with (
        together(comm),
        parsing(path, "a .npz archive of numeric arrays"),
        path.open("rb") as file,
        np.lib.npyio.NpzFile(file, allow_pickle=False) as archive,
    ):
        size = sum(member.file_size for member in ZipFile(file).infolist())
        require_memory(2 * size, "This archive", _LAZY)
        variables, refusals = {}, []
        for name in archive:
            try:
                variables[name] = archive[name]
            except ValueError as refusal:  # pickled, which is harmless if it is not needed
                refusals.append(refusal)
        try:
            data = _data(variables, hints)
        except Unsettled:
            if refusals:
                raise refusals[0] from None
            raise
    return data


def read_mat(path: Path, hints: Hints, comm: Comm) -> Any:
    """Read a MATLAB file, with the fields of its structs. v7.3 stays on disk. Collective."""
    from scipy.io import matlab

    with together(comm), parsing(path, "a MATLAB file"), path.open("rb") as file:
        if matlab.matfile_version(file)[0] == 2:
            data = _foreign(path, hints, column_major=True)
        else:
            size = sum(8 * np.prod(shape, dtype=float) for _, shape, _ in matlab.whosmat(file))
            require_memory(2 * size, "This file", _LAZY)
            data = _data(dict(_fields(matlab.loadmat(file, simplify_cells=True))), hints)
    return data


def read_hdf5(path: Path, hints: Hints, comm: Comm) -> Any:
    """Read the package's own HDF5, an XDMF file's, or any with named arrays. Collective."""
    import h5py

    from .archive import FORMAT
    from .kinds import read_archive

    with together(comm), parsing(path, "an HDF5 file"), h5py.File(path, locking=False) as file:
        own, meshed = str(file.attrs.get("format")) == FORMAT, "Mesh" in file
    if own:
        return read_archive(path, hints, comm)
    if meshed and path.with_suffix(".xdmf").exists():
        from .meshes.series import read_xdmf

        return read_xdmf(path.with_suffix(".xdmf"), hints, comm)
    with together(comm), parsing(path, "an HDF5 file"):
        data = _foreign(path, hints)
    return data


def read_netcdf(path: Path, hints: Hints, comm: Comm) -> Any:
    """Read a NetCDF file, whose times stay in its own unit. Collective."""
    import h5py
    import xarray

    with together(comm), parsing(path, "a NetCDF file"):
        options: dict[str, Any] = {"engine": "h5netcdf", "cache": False}
        if not h5py.is_hdf5(path):  # the C library would fill what is cut from it with zeros
            require_memory(3 * path.stat().st_size, "This file", "Save it as NetCDF-4.")
            options = {"engine": "scipy", "mmap": False}
        dataset = xarray.open_dataset(path, decode_times=False, decode_timedelta=False, **options)
        data = _labelled(dataset, hints, path)
    return data


def from_object(source: Any, hints: Hints) -> Any:
    """Return the data in an xarray object, an array, or a dict of arrays."""
    if hasattr(source, "coords"):
        if not isinstance(source, Mapping):
            source = source.to_dataset(name="u", promote_attrs=True)
        return _labelled(source, hints, "The xarray object")
    if isinstance(source, Mapping):
        return _data({str(name): _array(values) for name, values in source.items()}, hints)
    if hasattr(source, "shape"):
        if isinstance(source, np.ma.MaskedArray):
            source = np.ma.filled(source.astype(float), np.nan)
        return _data({"array": source}, hints)
    raise InputError(
        f"read got a {type(source).__name__}. Give it paths, DataFrames, xarray objects, "
        "arrays, or a list of DOLFINx Functions."
    )


def _array(values: Any) -> Any:
    """Return an array, which holds arrays if the values are a ragged list."""
    try:
        return np.asarray(values)
    except ValueError:
        return np.fromiter(values, object)


def _data(variables: Variables, hints: Hints) -> Any:
    return grid_density(variables, hints) if (data := _points(variables, hints)) is None else data


def _points(variables: Variables, hints: Hints) -> Any:
    """Return the samples or the trajectories in `variables`, or None."""
    if "u" in hints.names:
        return None
    if clouds.holds_samples(variables, hints):
        return clouds.from_arrays(variables, hints)
    if tracks.holds_tracks(variables, hints):
        return tracks.from_arrays(variables, hints)
    return None


def _foreign(path: Path, hints: Hints, column_major: bool = False) -> Any:
    import h5py

    variables: dict[str, Any] = {}

    def visit(name: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset) and node.shape is not None and name[0] != "#":
            view = LazyArray.of(node, path)
            view = view.transpose(range(view.ndim)[::-1]).squeeze() if column_major else view
            variables[name.replace("/", ".")] = view

    with ExitStack() as stack:
        file = stack.enter_context(h5py.File(path, locking=False))
        file.visititems(visit)
        data = _data(stated_in(file.attrs) | variables, hints)
        stack.pop_all()  # the file closes with the last reference to its arrays
    return data


def _labelled(dataset: Any, hints: Hints, path: Any) -> Any:
    """Return the data in an xarray Dataset, where axes have names."""
    variables = stated_in(dataset.attrs)
    for name, variable in dataset.variables.items():
        if variable.dtype.kind in "mM":
            origin = variable.values.flat[0] if variable.dtype.kind == "M" else 0
            variable = (variable.values - origin) / np.timedelta64(1, "s")
        variables[str(name)] = LazyArray.of(variable, path)
    if (points := _points(variables, hints)) is not None:
        return points
    name, found = density_name(variables, hints), contents(variables)
    variables = stated_in(dataset[name].attrs) | variables
    dims = [str(dim) for dim, size in dataset[name].sizes.items() if size != 1]
    time = hints.names.get("t") or usual(dims, (*USUAL_NAMES["t"], "frame"), "t", found)
    if hints.order or time not in dims or not 2 <= len(dims) <= 4:
        return grid_density(variables, hints)
    space = sorted(set(dims) - {time})
    if set(space) & {"run", "replicate", "channel", "species", "member"}:
        raise Unsettled(f"has the axes {', '.join(dims)}. Select one density with xarray.", found)
    axes = []
    for role, dim in zip("txyz", [time, *space], strict=False):
        along = {
            str(k): variables[str(k)] for k, v in dataset.variables.items() if v.dims == (dim,)
        }
        stated = dim in along and hints.names.get(role, dim) == dim
        axes.append(find(role, along, Hints({role: dim}) if stated else hints))
    u = variables[name].squeeze().transpose([dims.index(dim) for dim in (time, *space)])
    if axes[0] is None:
        hints = with_own_step(variables, u.shape[0], hints)
    return calibrated(u, axes[1:], axes[0], hints, found, find("nu", variables, hints))


def _fields(struct: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in struct.items():
        if isinstance(value, dict):
            yield from _fields(value, f"{prefix}{name}.")
        elif not name.startswith("__") and not isinstance(value, list):
            yield prefix + name, value
