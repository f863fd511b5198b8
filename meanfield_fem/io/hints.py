"""What the user says of a file that does not describe itself, and matching names to roles."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..core import checks
from ..core.errors import InputError, Unsettled

ROLES = (
    *("u", "t", "x", "y", "z", "nu", "id", "frame", "run", "species", "mass"),
    *("vx", "vy", "vz", "fx", "fy", "fz", "positions", "velocities", "forces"),
)
USUAL_NAMES = {
    "u": ("u", "density", "rho", "usol", "uu", "concentration", "dens", "celldensity"),
    "t": ("t", "time", "times", "ts", "tt", "tgrid", "tspan"),
    "x": ("x", "xs", "xx", "xgrid"),
    "y": ("y", "ys", "yy", "ygrid"),
    "z": ("z", "zs", "zz", "zgrid"),
    "nu": ("nu", "viscosity", "diffusivity"),
}
_UNIT = re.compile(r"(?<=\S)\s*[(\[/].*|\s+in\s+\S+$|[_\s](?:[µμunmck]?m|px|m?s|sec|min|h|hours)$")


class UnsettledSeries(Unsettled):
    """What several files, which make up one experiment, leave open together."""


@dataclass(frozen=True)
class Hints:
    """The options of `read`."""

    names: Mapping[str, str] = field(default_factory=dict)
    """The column or variable that plays each role, as in {"u": "cells"}."""
    order: str | None = None
    """The axes of an array, as in "xyt", where their lengths do not tell."""
    periodic: bool = False
    interval: float | None = None
    """The time between frames."""
    pixel: float | None = None
    """The length of a pixel, or of the unit of the coordinates."""
    box: Any = None
    """The sides of the periodic box."""
    nu: float | None = None
    masses: Any = None
    counts: bool = False
    """Whether the values are counts in bins, not densities."""
    masked: bool = False
    """Whether gaps and NaNs are missing samples."""
    times: Any = None
    """The times of the snapshots, where the data state none."""
    sheet: str | None = None
    """The sheet of a workbook."""
    samples: bool = False
    """Whether the points carry no identities, even if they look like trajectories."""
    independent: bool = False
    """Whether they are, moreover, fresh draws from a large population at each time."""

    def __post_init__(self) -> None:
        for role in self.names:
            checks.choice("The role of a named variable", role, ROLES)
        vars(self)["names"] = {
            role: ",".join(map(str, name)) if isinstance(name, list | tuple) else name
            for role, name in self.names.items()
        }
        for name in "interval", "pixel", "nu":
            if (value := getattr(self, name)) is not None:
                vars(self)[name] = checks.number(name, value, positive=name != "nu")
        if self.times is not None and self.interval is not None:
            raise InputError("Give times or interval, not both.")

    @property
    def unlabelled(self) -> bool:
        """Were the data said to be samples?"""
        return self.samples or self.independent

    def viscosity(self, own: Any, stretch: float) -> Any:
        """Return the ν that was given, or else the file's `own`, once times are stretched."""
        if self.nu is not None or own is None:
            return self.nu
        return own * (self.pixel or 1.0) ** 2 / stretch

    def given(self) -> list[str]:
        """Return the names of the hints that were given."""
        stated = vars(self) | {"names": self.names or None}
        return [name for name, v in stated.items() if v is not None and v is not False]


def plain(name: object) -> str:
    """Return a name without its letter case, spacing and unit: "Pos X (µm)" gives "posx"."""
    return _squeezed(_UNIT.sub("", str(name).strip().lower()))


def _squeezed(name: object) -> str:
    return re.sub(r"[\W_]", "", str(name).lower())


def naming_option(role: str) -> str:
    """Return the words that tell how to name what plays `role`."""
    return f"--name {role}=NAME (in Python, names={{{role!r}: ...}})"


def rivals(names: list[Any], role: str, found: str) -> Unsettled:
    """Return the error for several names that could each play `role`."""
    listed = " and ".join(map(str, names[:5]))
    return Unsettled(f"{listed} could each be {role}. Choose with {naming_option(role)}.", found)


def named(wanted: str, names: Collection[Any], role: str, found: str) -> Any:
    """Return the one of `names` that the user means by `wanted`."""
    for form in str, _squeezed, plain:
        if len(matches := [name for name in names if form(name) == form(wanted)]) == 1:
            return matches[0]
    raise InputError(f"the name for {role} is {wanted!r}, which it does not hold. {found}")


def usual(names: Iterable[Any], usual_names: Iterable[str], role: str, found: str) -> Any:
    """Return the one of `names` that matches the earliest of `usual_names`, or None."""
    forms = {name: plain(name) for name in names}
    for wanted in map(_squeezed, usual_names):
        matches = [name for name, form in forms.items() if wanted in (form, _squeezed(name))]
        if len(matches) > 1:
            raise rivals(matches, role, found)
        if matches:
            return matches[0]
    return None
