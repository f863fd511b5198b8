"""`read`: whichever data a file, or an object of another library, holds."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import fields
from importlib import import_module
from pathlib import Path
from typing import Any

from ..core import checks
from ..core.errors import InputError, Unsettled
from ..parallel import Comm, on_root, together, world
from .files import NUMBER, in_sequence, naming, parsing
from .hints import Hints

TABLES = (".csv", ".tsv", ".txt", ".dat", ".tab", ".xlsx", ".xlsm")
ATOMS = (".lammpstrj", ".dump", ".xyz", ".extxyz")
# The module and the function (path, hints, comm) -> data of other files, imported when needed.
READERS = {
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), ("arrays", "read_hdf5")),
    **dict.fromkeys((".nc", ".nc4", ".cdf"), ("arrays", "read_netcdf")),
    ".mat": ("arrays", "read_mat"),
    ".npy": ("arrays", "read_npy"),
    ".npz": ("arrays", "read_npz"),
    **dict.fromkeys((".tif", ".tiff"), ("grids.images", "read_tiff")),
    **dict.fromkeys((".pvd", ".vtu", ".pvtu"), ("meshes.series", "read_vtk")),
    **dict.fromkeys((".xdmf", ".xmf"), ("meshes.series", "read_xdmf")),
}


def read(source: Any, comm: Comm | None = None, **hints: Any) -> Any:
    """Return the data in a file, a DataFrame or an xarray object. Collective.

    A list of those gives a list of experiments. Lists that make up one experiment give that one:
    a table for each body, a file or an array for each time, or DOLFINx Functions. A folder stands
    for its numbered files. The `hints`, which are the fields of `Hints`, say what the data do not.
    """
    for name in hints:
        checks.choice("The option", name, [field.name for field in fields(Hints)])
    stated = Hints(**{name: value for name, value in hints.items() if value is not None})
    comm = world(comm)
    single = isinstance(source, str | os.PathLike | Mapping) or hasattr(source, "shape")
    if single or not isinstance(source, Iterable):
        if files := _listed(source, comm):
            return _several(files, stated, comm)
        source = _opened(source, stated, comm)
        return _as_stated(_data(source, stated, comm), source, stated, comm)
    return _several(list(source), stated, comm)


def _several(items: list[Any], stated: Hints, comm: Comm) -> Any:
    """Return the one experiment that the items make up, or else a list of all theirs."""
    folders = [_listed(item, comm) for item in items]
    if any(folders):
        each = zip(folders, items, strict=True)
        parts = [_several(files or [item], stated, comm) for files, item in each]
        return parts[0] if len(parts) == 1 else _flat(parts)
    sources = [_opened(item, stated, comm) for item in items]
    if not sources:
        raise InputError("The list of files to read is empty. Check the pattern that made it.")
    if (whole := _joined(sources, stated, comm)) is not None:
        return _as_stated(whole, sources[0], stated, comm)
    return _flat([_as_stated(_data(item, stated, comm), item, stated, comm) for item in sources])


def _flat(parts: list[Any]) -> list[Any]:
    return [data for part in parts for data in (part if isinstance(part, list) else [part])]


def _listed(source: Any, comm: Comm) -> list[Path]:
    """Return a folder's files of the kind that is numbered, or none if `source` is no folder."""

    def files(folder: Path) -> list[Path]:
        if not os.path.isdir(folder):  # noqa: PTH112 (Path.is_dir raises on a closed folder)
            return []
        with parsing(folder, "a folder"):
            # Systems and spreadsheets leave hidden files and locks beside the user's.
            found = [p for p in sorted(folder.iterdir()) if p.name[0] not in ".~" and p.is_file()]
            kinds = {_suffix(p) for p in found if NUMBER.search(p.stem)}
            kinds &= {*TABLES, *READERS, *ATOMS}
            if len(kinds) != 1:
                raise InputError(
                    f"is a folder with {' and '.join(sorted(kinds)) or 'no'} data files that are "
                    "numbered. List the files to read, as in FOLDER/*.csv."
                )
        return in_sequence([p for p in found if _suffix(p) in kinds])

    return (
        on_root(comm, lambda: files(Path(source))) if isinstance(source, str | os.PathLike) else []
    )


def _opened(source: Any, hints: Hints, comm: Comm) -> Any:
    """Return the table in a file, the Path of any other file, or an object as it is."""
    if not isinstance(source, str | os.PathLike):
        return source
    path = Path(source)
    if _suffix(path) not in TABLES or _is_atoms(path):
        return path
    from .tables.parsing import read_table

    with together(comm):
        frame = read_table(path, hints.sheet)
    return frame


def _joined(sources: list[Any], hints: Hints, comm: Comm) -> Any:
    """Return the one experiment that `sources` make up, if they do."""
    libraries = {_library(source) for source in sources}
    suffixes = {_suffix(source) if isinstance(source, Path) else None for source in sources}
    if libraries == {"dolfinx"}:
        return _function("meshes.nodes", "from_functions")(sources, hints)
    if suffixes <= {".vtu", ".pvtu"}:
        return _function("meshes.series", "read_snapshots")(sources, hints, comm)
    if len(sources) > 1 and suffixes <= {".tif", ".tiff"}:
        return _function("grids.images", "read_frames")(sources, hints, comm)
    if len(sources) > 1 and (suffixes == {".npy"} or libraries == {"numpy"}):
        with together(comm):
            samples = _function("clouds.snapshots", "from_arrays")(sources, hints)
        return samples
    if len(sources) > 1 and libraries == {"pandas"}:
        from .clouds import snapshots
        from .tracks import tables as tracks

        with together(comm):
            listed = "," in hints.names.get("x", "")  # several columns, as only samples have
            if not listed and all(
                not tracks.is_tracks(f, hints) and tracks.is_body(f, hints) for f in sources
            ):
                paths = [Path(f.attrs.get("path", str(i))) for i, f in enumerate(sources)]
                names = [path.stem for path in paths]
                names = names if len(set(names)) == len(names) else list(map(str, paths))
                whole = tracks.from_bodies(dict(zip(names, sources, strict=True)), hints)
            else:
                whole = snapshots.from_tables(sources, hints, _table)
        return whole
    return None


def _data(source: Any, hints: Hints, comm: Comm) -> Any:
    if isinstance(source, Path) and source.suffix.lower() in READERS:
        return _function(*READERS[source.suffix.lower()])(source, hints, comm)
    with together(comm):
        if isinstance(source, Path):
            data = _atoms(source, hints)
        elif _library(source) == "pandas":
            with naming(source.attrs.get("path", "The DataFrame")):
                data = _table(source, hints)
        else:
            data = _function("arrays", "from_object")(source, hints)
    return data


def _as_stated(data: Any, source: Any, hints: Hints, comm: Comm) -> Any:
    """Return the data, without their identities if the hints say that they have none."""
    if not hints.unlabelled:
        return data
    from .clouds.units import unlabelled

    name = source if isinstance(source, Path) else getattr(source, "attrs", {}).get("path", "Data")
    with together(comm), naming(name):
        parts = data if isinstance(data, list) else [data]
        runs = [run for part in parts for run in unlabelled(part, hints)]
    return runs if len(runs) > 1 else runs[0]


def _table(frame: Any, hints: Hints) -> Any:
    from .clouds import tables as clouds
    from .tracks import tables as tracks

    if hints.unlabelled or clouds.is_samples(frame, hints):
        return clouds.from_table(frame, hints)
    if "u" not in hints.names and tracks.is_tracks(frame, hints):
        return tracks.from_table(frame, hints)
    try:
        return _function("grids.tables", "from_table")(frame, hints)
    except Unsettled:
        if not tracks.is_body(frame, hints):
            raise
    return tracks.from_bodies({Path(frame.attrs.get("path", "body")).stem: frame}, hints)


def _atoms(path: Path, hints: Hints) -> Any:
    if not _is_atoms(path):
        if not path.suffix:
            with parsing(path, "a folder"):
                path.stat()  # a mistyped folder is missing, and not of the wrong kind
        raise InputError(
            f"{path}: is not a kind of file that can be read. Give one of: "
            f"{', '.join([*TABLES, *READERS, *ATOMS])}."
        )
    return _function("tracks.atoms", "read_atoms")(path, hints)


def _is_atoms(path: Path) -> bool:
    dump = path.name.lower().startswith("dump.") and _suffix(path) not in (".csv", ".tsv", ".xlsx")
    return dump or _suffix(path) in ATOMS


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _library(source: Any) -> str:
    """Return the package that an object's class comes from, without importing any."""
    return type(source).__module__.partition(".")[0]


def _function(module: str, name: str) -> Any:
    return getattr(import_module(f".{module}", __package__), name)
