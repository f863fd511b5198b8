"""Time series on meshes: XDMF, as FEniCS, DOLFINx and meshio write it, and VTU with PVD."""

from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import h5py
import numpy as np

from ...core.errors import InputError, Unsettled
from ...core.limits import require_memory
from ...fem.density import MeshDensity
from ...parallel import Comm, together
from ..files import in_sequence, naming, parsing
from ..hints import USUAL_NAMES, Hints, named, naming_option, usual
from .nodes import Series, distributed, stored

# Each shape's names in XDMF, and its cell types in VTK.
_SHAPES = {
    "interval": ("polyline", "edge_3", 3, 21, 68),
    "triangle": ("triangle", "triangle_6", "tri_6", 5, 22, 69),
    "quadrilateral": ("quadrilateral", "quadrilateral_9", "quad_9", 9, 28, 70),
    "tetrahedron": ("tetrahedron", "tetrahedron_10", "tet_10", 10, 24, 71),
    "hexahedron": ("hexahedron", 12, 72),
}
type _Snapshot = tuple[str, Any, Any, Any]  # the cells' shape, x, cells and u


def read_xdmf(path: Path, hints: Hints, comm: Comm) -> MeshDensity:
    """Read a temporal collection of one scalar at the nodes. Collective."""
    return _read(path, "an XDMF series", lambda: _xdmf(path, hints), hints, comm)


def read_vtk(path: Path, hints: Hints, comm: Comm) -> MeshDensity:
    """Read the VTU files that a PVD file lists. Collective."""
    if path.suffix.lower() != ".pvd":
        return read_snapshots([path], hints, comm)

    def series() -> Series:
        steps: dict[float, list[Path]] = {}
        for entry in ElementTree.parse(path).iter("DataSet"):
            time = float(entry.attrib["timestep"])
            steps.setdefault(time, []).append(path.parent / entry.attrib["file"])
        return _series((_vtu(steps[t], hints)[0] for t in sorted(steps)), len(steps), sorted(steps))

    return _read(path, "a PVD series", series, hints, comm)


def read_snapshots(paths: list[Path], hints: Hints, comm: Comm) -> MeshDensity:
    """Read a VTU file for each time, in the order of the numbers in their names. Collective."""

    def series() -> Series:
        times: list[Any] = []

        def snapshot(path: Path) -> _Snapshot:
            arrays, time = _vtu([path], hints)
            times.append(time)
            return arrays

        return _series(map(snapshot, in_sequence(paths)), len(paths), times)

    return _read(paths[0], "a VTU file", series, hints, comm)


def _read(
    path: Path, what: str, series: Callable[[], Series], hints: Hints, comm: Comm
) -> MeshDensity:
    with together(comm), parsing(path, what):
        file = stored(series(), hints)
    with naming(path):
        return distributed(file, comm)


def _series(snapshots: Iterable[_Snapshot], count: int, times: list[Any]) -> Series:
    rest = iter(snapshots)
    shape, x, cells, first = next(rest)
    require_memory(32 * count * first.size, "This series", "Save fewer snapshots.")
    u = np.empty((count, first.size))
    u[0] = first
    for k, (_, nodes, others, values) in enumerate(rest, 1):
        if not (np.array_equal(nodes, x) and np.array_equal(others, cells)):
            raise InputError(f"the mesh changes at snapshot {k + 1}. Interpolate onto one mesh.")
        u[k] = values
    return Series(shape, x, cells.astype(np.int64), u, None if None in times else np.array(times))


def _shape(kinds: Collection[Any]) -> str:
    for shape, aliases in _SHAPES.items():
        if len(kinds) == 1 and set(kinds) <= set(aliases):
            return shape
    raise InputError(
        f"has cells of the types {', '.join(map(str, kinds))}. Use one of: {', '.join(_SHAPES)}."
    )


def _field(names: list[str], hints: Hints) -> str:
    found = f"A mesh with these scalar fields at its nodes: {', '.join(names) or 'none'}."
    if "u" in hints.names:
        return named(hints.names["u"], names, "u", found)
    if not names:
        raise Unsettled("has no scalar field at its nodes. Save the density as point data.", found)
    if (
        name := names[0] if len(names) == 1 else usual(names, USUAL_NAMES["u"], "u", found)
    ) is None:
        raise Unsettled(f"has several fields. Choose with {naming_option('u')}.", found)
    return name


def _xdmf(path: Path, hints: Hints) -> Series:
    # meshio rejects legacy FEniCS's intervals, and reads only one of DOLFINx's collections.
    root = ElementTree.parse(path).getroot()
    fields: dict[str, list[Any]] = {}
    for grid in root.iter("Grid"):
        for field in grid.findall("Attribute"):
            scalar = field.get("AttributeType", "Scalar") == "Scalar"
            if scalar and field.get("Center", "Node") in ("Node", "Other"):
                fields.setdefault(field.attrib["Name"], []).append((grid, field))
    if len(fields) > 1 and all(len(steps) == 1 for steps in fields.values()):
        moments = {clock.get("Value") for clock in root.iter("Time")}
        if len(moments) == len(fields):  # legacy FEniCS numbers each unnamed Function anew
            fields = {"u": [steps[0] for steps in fields.values()]}
    steps = fields[_field(list(fields), hints)]
    with ExitStack() as stack:

        @cache
        def heavy(name: str) -> h5py.File:
            with parsing(path.parent / name, "an HDF5 file"):
                return stack.enter_context(h5py.File(path.parent / name, locking=False))

        def array(item: Any) -> Any:
            shape = [int(n) for n in item.attrib["Dimensions"].split()]
            require_memory(8 * np.prod(shape, dtype=float), "An array", "Coarsen the mesh.")
            if item.get("Format", "XML") == "XML":
                return np.array(item.text.split(), float).reshape(shape)
            name, _, dataset = item.text.strip().rpartition(":")
            return heavy(name)[dataset][()].reshape(shape)

        @cache
        def mesh(topology: Any, geometry: Any) -> tuple[str, Any, Any]:
            shape = _shape([(topology.get("TopologyType") or topology.attrib["Type"]).lower()])
            return shape, array(geometry[0]), array(topology[0]).astype(np.int64)

        def snapshot(grid: Any, field: Any) -> _Snapshot:
            if grid.find("Topology") is None and len(root.findall(".//Topology")) > len(fields):
                raise InputError("holds several meshes. Save the density in a file of its own.")
            parts = [[*grid.iter(tag), next(root.iter(tag))][0] for tag in ("Topology", "Geometry")]
            shape, x, cells = mesh(*parts)
            if field.get("ItemType") != "FiniteElementFunction":
                return shape, x, cells, array(field[0]).ravel()
            if (field.get("ElementFamily"), field.get("ElementDegree")) != ("CG", "1"):
                raise InputError("is a checkpoint of elements other than P1. Save it with write.")
            u = np.zeros(len(x))
            u[cells.ravel()] = array(field[1]).ravel()[array(field[0]).ravel().astype(int)]
            return shape, x, cells, u

        clocks = [grid.find("Time") for grid, _ in steps]
        times = [None if clock is None else float(clock.attrib["Value"]) for clock in clocks]
        return _series((snapshot(*step) for step in steps), len(steps), times)


def _vtu(paths: list[Path], hints: Hints) -> tuple[_Snapshot, float | None]:
    """Return the snapshot whose pieces are in these files, and its time if they state it."""
    from vtkmodules.util.numpy_support import vtk_to_numpy

    kinds, cells, us, time = set(), [], [], None
    xs: list[Any] = []
    for grid in (grid for path in paths for grid in _pieces(path) if grid.GetNumberOfCells()):
        kinds |= set(vtk_to_numpy(grid.GetDistinctCellTypesArray()).tolist())
        shape, data = _shape(kinds), grid.GetPointData()
        arrays = [data.GetArray(k) for k in range(data.GetNumberOfArrays())]
        names = [a.GetName() for a in arrays if a and a.GetNumberOfComponents() == 1]
        name = _field([name for name in names if not name.startswith("vtk")], hints)
        nodes = vtk_to_numpy(grid.GetCells().GetConnectivityArray())
        cells.append(nodes.reshape(grid.GetNumberOfCells(), -1) + sum(map(len, xs)))
        xs.append(vtk_to_numpy(grid.GetPoints().GetData()).astype(float))
        us.append(vtk_to_numpy(data.GetArray(name)).astype(float))
        if clock := grid.GetFieldData().GetArray("TimeValue"):
            time = clock.GetTuple1(0)
    if not xs:
        raise InputError(f"{paths[0].name} has no cells. Save it again.")
    return (shape, np.concatenate(xs), np.concatenate(cells), np.concatenate(us)), time


def _pieces(path: Path) -> list[Any]:
    from vtkmodules.vtkCommonCore import vtkCommand, vtkLogger
    from vtkmodules.vtkIOXML import vtkXMLUnstructuredGridReader

    with parsing(path, "a VTU file"):
        if path.suffix.lower() == ".pvtu":
            sources = [piece.attrib["Source"] for piece in ElementTree.parse(path).iter("Piece")]
            return [grid for source in sources for grid in _pieces(path.parent / source)]
        path.stat()
        reader, errors = vtkXMLUnstructuredGridReader(), []
        vtkLogger.SetStderrVerbosity(vtkLogger.VERBOSITY_OFF)
        for source in reader, reader.GetExecutive():
            source.AddObserver(vtkCommand.ErrorEvent, lambda *_: errors.append(True))
        reader.SetFileName(str(path))
        reader.Update()
        if errors:
            raise OSError("VTK rejects it")
        return [reader.GetOutput()]
