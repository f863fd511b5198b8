"""The frames of a LAMMPS text dump."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, TextIO

import numpy as np
from ase.io.lammpsrun import construct_cell

from ...core.errors import InputError, Unsettled
from ...core.types import Array
from .atom_frames import CUT, Frame, ends_early, parsed


def dump_frames(file: TextIO) -> Iterator[Frame]:
    """Walk a dump's items. ASE's own reader drops the ids and the time, and converts the units."""
    line = 0
    items: dict[str, Any] = {}

    def take(count: int) -> list[str]:
        nonlocal line
        rows = list(islice(file, count))
        line += len(rows)
        if len(rows) < count or ends_early(rows):
            raise InputError(f"ends within a frame, at row {line}. {CUT}")
        return rows

    for heading in file:
        line += 1
        match heading.split():
            case []:
                continue
            case ["ITEM:", "UNITS"]:
                take(1)
            case ["ITEM:", ("TIME" | "TIMESTEP" | "NUMBER") as name, *_]:
                items[name] = parsed(take(1), float, line).item()
            case ["ITEM:", "BOX", "BOUNDS", *words]:
                items["BOX"] = _dump_box(words, parsed(take(3), float, line - 2))
            case ["ITEM:", "ATOMS", *names] if items.keys() >= {"TIMESTEP", "NUMBER", "BOX"}:
                first, (edges, origin, periodic) = line + 1, items["BOX"]
                rows = take(int(items["NUMBER"]))
                columns = _dump_columns(rows, names, first, edges, origin) if rows else {}
                dim = columns["positions"].shape[1] if rows else 3
                box = (edges * periodic[:, None])[:dim, :dim]
                yield Frame(first, items.get("TIME"), items["TIMESTEP"], box, columns)
                items = {}
            case _:
                raise InputError(
                    f"row {line} is {heading.strip()[:40]!r}, where an item of a dump of atoms is "
                    "due. The file is cut short, or a frame's number of atoms is wrong."
                )
    if items:
        raise InputError(f"ends within a frame, at row {line}. {CUT}")


def _dump_box(words: list[str], bounds: Array) -> tuple[Array, Array, Any]:
    """Return the edge vectors, the origin, and which edges are periodic."""
    flags = [word for word in words if len(word) == 2 and set(word) <= set("pfsm")]
    periodic = np.array([flag == "pp" for flag in flags or ["pp"] * 3])
    if "abc" in words:
        return bounds[:, :3], bounds[:, 3], periodic
    tilts = bounds[:, 2] if bounds.shape[1] > 2 else np.zeros(3)
    edges, origin = construct_cell(bounds[:, :2].ravel(), tilts)
    return edges, origin, periodic


def _dump_columns(
    rows: list[str], names: list[str], line: int, edges: Array, origin: Array
) -> dict[str, Any]:
    kinds = {"id": "i8", "type": "i8", "element": "U16", "typelabel": "U16"}
    if "type" in names and rows[0].split()[names.index("type") :][:1] > ["A"]:
        kinds["type"] = "U16"  # type labels
    table = parsed(rows, [(name, kinds.get(name, "f8")) for name in names], line).ravel()

    def vectors(pattern: str) -> Array | None:
        axes = [name for axis in "xyz" if (name := pattern.format(axis)) in names]
        if axes[:2] != [pattern.format(axis) for axis in "xy"]:
            return None
        return np.column_stack([table[name] for name in axes])

    for style in "", "u", "s", "su":
        if (x := vectors("{}" + style)) is not None:
            dim = x.shape[1]
            columns = {"positions": x @ edges[:dim, :dim] + origin[:dim] if "s" in style else x}
            break
    else:
        raise Unsettled(
            "has no coordinates. Dump x y z, or xu, xs or xsu and their like.",
            f"atoms with the columns {' '.join(names)}",
        )
    for field, pattern in ("velocities", "v{}"), ("forces", "f{}"):
        if (values := vectors(pattern)) is not None and values.shape[1] >= dim:
            columns[field] = values[:, :dim]
    roles = {"id": "id", "mass": "mass"} | dict.fromkeys(
        ("element", "typelabel", "type"), "species"
    )
    return columns | {role: table[name].copy() for name, role in roles.items() if name in names}
