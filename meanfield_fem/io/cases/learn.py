"""Case files of `learn`: the data, what their files do not say, and the options of the fit."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from ...core import checks
from ...core.bases import BSplines
from ...core.errors import InputError
from ...core.limits import require_memory
from ...core.trajectories import FIELDS, Trajectories
from .particles import Side, vector_field
from .schema import Table, one_or_list


class ReadTable(Table):
    """The hints of `read`."""

    names: dict[str, str] | None = None
    order: str | None = None
    periodic: bool | None = None
    interval: PositiveFloat | None = None
    pixel: PositiveFloat | None = None
    box: Side | list[Side] | list[list[float]] | None = None
    counts: bool | None = None
    masked: bool | None = None
    times: list[float] | None = None
    sheet: str | None = None
    samples: bool | None = None
    independent: bool | None = None


class FixedTable(Table):
    """A body that has no data: it stays `at` one place, and acts on the others."""

    name: str | None = None
    at: Annotated[list[float], Field(min_length=1)]
    mass: PositiveFloat | None = None
    species: str | int | None = None


class BasisTable(Table):
    """Uniform B-splines."""

    reach: PositiveFloat
    size: Annotated[PositiveInt, Field(le=2000)]
    degree: Annotated[int, Field(ge=0, le=7)] = 3


class OptionsTable(Table):
    """The options of `learn`."""

    nu: NonNegativeFloat | None = None
    method: str | None = None
    basis: BasisTable | None = None
    growth: bool | None = None
    potential: bool | None = None
    order: Literal[1, 2] | None = None
    normalization: Literal["mean", "sum"] | None = None
    coupling: Literal["gravitational", "inertial"] | None = None
    alignment: bool | None = None
    reciprocal: bool | None = None
    drift: bool | Annotated[list[str], Field(min_length=1, max_length=3)] | None = None
    relative_to: str | None = None
    reach: PositiveFloat | None = None


class LearnCase(Table):
    """The whole file. Every part is optional."""

    version: Literal[1] = 1
    data: Annotated[list[str], one_or_list] = Field(default=[])
    frames: Annotated[list[NonNegativeInt], Field(min_length=2, max_length=2)] | None = None
    read: ReadTable = ReadTable()
    masses: dict[str, PositiveFloat] | None = None
    fixed: list[FixedTable] = Field(default=[])
    learn: OptionsTable = OptionsTable()

    def files(self, beside: Path) -> list[Path]:
        """Return the data's files. Each entry is a path, or a pattern, relative to `beside`."""
        found: list[Path] = []
        for entry in self.data:
            pattern = Path(entry).expanduser()
            root = Path(pattern.anchor) if pattern.is_absolute() else beside
            matches = root.glob(str(pattern).removeprefix(pattern.anchor))
            if not (more := [root / pattern] if (root / pattern).exists() else sorted(matches)):
                raise InputError(f"data: no file matches {entry!r}, beside the case file.")
            found += more
        return list(dict.fromkeys(found))

    def hints(self) -> dict[str, Any]:
        """Return the keywords of `read`."""
        masses = {"masses": self.masses} if self.masses else {}
        return self.read.model_dump(exclude_none=True) | masses

    def completed(self, data: Any) -> tuple[Any, dict[str, Any]]:
        """Return the chosen frames with the fixed bodies, and the `options` of `learn`."""
        options = self.learn.model_dump(exclude_none=True, exclude={"nu", "method"})
        experiments = data if isinstance(data, list) else [data]
        if "basis" in options:
            options["basis"] = BSplines(**options["basis"])
        if isinstance(drift := self.learn.drift, list):
            if any(getattr(each, "dim", None) != len(drift) for each in experiments):
                raise InputError("learn.drift must have one formula for each axis of the data.")
            options["drift"] = vector_field(drift)
        if (self.fixed or self.frames) and not all(
            isinstance(e, Trajectories) for e in experiments
        ):
            raise InputError("fixed and frames are for trajectories, not for densities or samples.")
        if self.frames:
            experiments = [_cut(each, *self.frames) for each in experiments]
        count = 0
        if self.fixed:
            count = max(each.positions.shape[2] for each in experiments)
            experiments = [_with_fixed(each, self.fixed, count) for each in experiments]
            options["fitted"] = np.arange(count + len(self.fixed)) < count
            options.setdefault("normalization", "sum")
        if (origin := self.learn.relative_to) is not None:
            names = [body.name or "" for body in self.fixed]
            if not any(names):
                raise InputError("learn.relative_to must name a fixed body. Add that body.")
            index = names.index(checks.choice("learn.relative_to", origin, names))
            options["relative_to"] = count + index
        return experiments if isinstance(data, list) else experiments[0], options


def _cut(paths: Trajectories, first: int, last: int) -> Trajectories:
    if not first <= last < paths.times.size:
        raise InputError(f"frames must be a first and a last, from 0 to {paths.times.size - 1}.")
    part = slice(first, last + 1)
    held = {name: getattr(paths, name) for name in FIELDS}
    changes = {name: values[:, part] for name, values in held.items() if values is not None}
    if paths.box is not None and paths.box.ndim == 3:
        changes["box"] = paths.box[part]
    return replace(paths, times=paths.times[part], **changes)


def _with_fixed(paths: Trajectories, bodies: list[FixedTable], count: int) -> Trajectories:
    """Return `paths` padded with absent particles to `count`, and then the bodies."""
    runs, frames, own, dim = paths.positions.shape
    places = [body.at[:dim] if not any(body.at[dim:]) else body.at for body in bodies]
    if any(len(place) != dim for place in places):
        raise InputError(f"fixed.at must have {dim} coordinates, as the data have.")
    changes: dict[str, Any] = {}
    for field, key in ("masses", "mass"), ("species", "species"):
        held, given = getattr(paths, field), [getattr(body, key) for body in bodies]
        if any((value is None) != (held is None) for value in given):
            raise InputError(f"give the {key} of every body, fixed or moving, or of none.")
        if held is not None:
            changes[field] = np.concatenate([np.pad(held, (0, count - own), "edge"), given])
    shape = runs, frames, count + len(bodies), dim
    require_memory(32 * np.prod(shape, dtype=float), "Adding fixed bodies", "Give fewer frames.")
    for field, values in zip(FIELDS, (places, 0, np.nan), strict=True):
        if getattr(paths, field) is not None:
            changes[field] = np.full(shape, np.nan)
            changes[field][:, :, :own] = paths.frames(field, slice(None), slice(None))
            changes[field][:, :, count:] = values
    return replace(paths, **changes)
