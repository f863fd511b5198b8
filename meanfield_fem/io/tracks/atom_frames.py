"""One frame of atoms, and the rows of text that hold it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.errors import InputError
from ...core.types import Array

CUT = "The file is cut short: copy it again, or remove its last frame."


@dataclass(frozen=True, eq=False)
class Frame:
    line: int
    """That of its first atom."""
    time: float | None
    step: float
    box: Array
    columns: dict[str, Any]
    """Any of the FIELDS, "id", "species" and "mass"."""


def parsed(rows: list[str], dtype: Any, line: int) -> Any:
    """Return the values in `rows`, of which the first is the file's `line`."""
    try:
        return np.loadtxt(rows, dtype, comments=None, ndmin=2)
    except ValueError:
        if len(rows) == 1:
            raise InputError(
                f"row {line} is {rows[0].strip()[:80]!r}, which has text in place of a number, or "
                "the wrong number of columns. Mend it, or copy the file again."
            ) from None
        for k, row in enumerate(rows):
            parsed([row], dtype, line + k)
        raise


def ends_early(rows: list[str]) -> bool:
    """Does the last row stop short of its line's end, with fewer decimals than all the others?"""
    if len(rows) < 2 or rows[-1].endswith("\n"):
        return False
    *whole, last = (len("".join(row.split()[-1:]).partition(".")[2]) for row in rows[-50:])
    return last < min(whole)
