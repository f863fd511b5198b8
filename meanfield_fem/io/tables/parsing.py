"""Tables as people save them: CSV, TSV, text in columns, and workbooks."""

import codecs
import gzip
import re
import warnings
from collections.abc import Iterable, Iterator
from io import BytesIO
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ...core.errors import InputError, Unsettled
from ...core.limits import require_memory
from ...core.types import Array
from ..files import PathLike, parsing
from ..hints import Hints, named, usual
from .layout import BLANKS, COMMENT, MISSING, Layout, cells

WORKBOOKS = (".xlsx", ".xlsm")
_MARGIN = 300  # lines at either end in which titles and footers are looked for


def read_table(path: PathLike, sheet: str | None = None) -> pd.DataFrame:
    """Return the table in a file, indexed by its rows' numbers there, which start at 1.

    `attrs` holds the "path", the "comments" and titles above the table, the "decimal" mark,
    and the number of a last row that is "unended", with no line end.
    A column without a heading is named by its place, as in "column 3".
    """
    path = Path(path)
    with parsing(path, "a table"):
        require_memory(3 * path.stat().st_size, "This table", "Split it, or save it as HDF5.")
        if path.suffix.lower() in WORKBOOKS:
            text = _sheet(path, sheet)
        else:
            text = path.read_bytes()
            text = gzip.decompress(text) if path.suffix.lower() == ".gz" else text
        frame = _parse(text.removeprefix(codecs.BOM_UTF8))
    frame.attrs["path"] = str(path)
    return frame


def column(frame: pd.DataFrame, role: str, usual_names: Iterable[str], hints: Hints) -> str | None:
    """Return the column that `hints` names for `role`, or else the first with a usual name."""
    if role in hints.names:
        return named(hints.names[role], list(frame.columns), role, contents(frame))
    free = [name for name in frame.columns if name not in hints.names.values()]
    return usual(free, usual_names, role, contents(frame))


def numbers(frame: pd.DataFrame, name: str, gaps: bool = False) -> Array:
    """Return a column as finite doubles. With `gaps`, an empty cell gives NaN."""
    written = values = frame[name]
    if written.dtype.kind not in "biuf":
        values = written.astype("str")
        if frame.attrs.get("decimal") == ",":  # a point may then group thousands
            typed = written.map(lambda cell: isinstance(cell, str))
            values = values.mask(typed, values.str.replace(".", "?"))
            values = values.str.replace(",", ".")
        values = pd.to_numeric(values.str.replace("−", "-"), errors="coerce")
    array = values.to_numpy(float, na_value=np.nan)
    if (bad := ~np.isfinite(array)).any():
        empty = (written.isna() | written.astype("str").str.strip().isin(MISSING)).to_numpy()
        if (bad := bad & ~empty if gaps else bad).any():
            i = int(bad.argmax())
            cell = "no value" if empty[i] else repr(str(written.iloc[i]))
            raise InputError(
                f"{place(frame, i)} has {cell} in the column {name}, which needs a finite number. "
                "Correct or remove that row."
            )
    return array


def require_whole(frame: pd.DataFrame, keys: ArrayLike, even: bool = False) -> None:
    """Refuse a file that stops without a line end, in the shortest block of rows with one key.

    With `even`, that counts as a cut only if the other blocks all have one length.
    """
    if frame.empty or frame.attrs.get("unended") != frame.index[-1]:
        return
    keys = np.asarray(keys)
    sizes = np.diff(np.flatnonzero(np.r_[True, keys[1:] != keys[:-1], True]))
    others, last = sizes[:-1], sizes[-1]
    if others.size and last < others.min() and not (even and (others.size < 2 or np.ptp(others))):
        raise InputError(
            f"is cut short in row {frame.index[-1]}: it stops without a line end after {last:,} "
            f"rows of a snapshot or track, where the others have at least {others.min():,}. Copy "
            "or save it again. If it is whole, add a line end."
        )


def place(frame: pd.DataFrame, i: int) -> str:
    """Return the words that locate the frame's i-th row, as in "run.csv: row 12"."""
    if "parts" in frame.attrs:  # tables end to end
        part, row = frame.index[i]
        return f"{frame.attrs['parts'][part]}: row {row}"
    file = f"{frame.attrs['path']}: " if "path" in frame.attrs else ""
    return f"{file}row {frame.index[i]}"


def contents(frame: pd.DataFrame) -> str:
    """Say what a table holds."""
    names = ", ".join(map(str, frame.columns[:40])) + (", …" if frame.shape[1] > 40 else "")
    return f"A table of {len(frame):,} rows and {frame.shape[1]:,} columns: {names}."


def _sheet(path: Path, name: str | None) -> bytes:
    """Return as text the sheet of that name, or else the only one with numbers."""
    sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, engine="openpyxl")
    found = f"A workbook with the sheets {', '.join(sheets)}."
    if name is None:
        numeric = {k: s.map(pd.api.types.is_number) & s.notna() for k, s in sheets.items()}
        filled = [k for k, s in numeric.items() if (s.sum(axis=1) > 1).sum() > 3]
        if len(filled) > 1:
            raise Unsettled("has several sheets of numbers. Choose with --sheet NAME.", found)
        name = [*filled, *sheets][0]
    sheet = sheets[named(name, sheets, "the sheet", found)].replace(r"[\r\n]+", " ", regex=True)
    return sheet.to_csv(sep="\t", header=False, index=False).encode()


def _parse(text: bytes) -> pd.DataFrame:
    if b"\0" in text[:4096]:
        raise InputError("is not UTF-8 text. If it is a table, save it as CSV UTF-8.")
    if b"\n" not in text:
        text = text.replace(b"\r", b"\n")
    head = list(islice(BytesIO(text), _MARGIN))
    layout = Layout.of([_decoded(line) for line in head])
    start, end = sum(map(len, head[: layout.start])), _end(text, layout)
    body = memoryview(text)[start:end]
    if text.find(b"#", start, end) >= 0:  # blanked, so that rows keep their numbers
        body = memoryview(re.sub(f"(?m)^{COMMENT}.*".encode(), b"", body))
    rows = [cells(_decoded(line), layout.separator) for line in head[layout.start :][:20]]
    width = max(len(layout.names), layout.width, *map(len, rows))
    try:
        frame = _cells(body, layout, width)
    except pd.errors.ParserError:  # some later row is longer
        lines, mark = bytes(body).splitlines(), layout.separator
        width = max(len(x.split(None if mark == BLANKS else mark.encode())) for x in lines)
        require_memory(8 * width * len(lines), "This table", "Remove its overlong row.")
        frame = _cells(body, layout, width)
    frame.index = pd.RangeIndex(layout.start + 1, layout.start + 1 + len(frame))
    frame = _named(frame, layout)
    frame.attrs.update(comments=layout.comments, decimal=layout.decimal)
    if len(frame) and text[end - 1 : end] not in b"\r\n":
        frame.attrs["unended"] = int(frame.index[-1])
    return frame


def _end(text: bytes, layout: Layout) -> int:
    """Return where the last row ends, unless it was cut short."""
    start = len(text)
    for _ in range(_MARGIN):
        start = max(text.rfind(b"\n", 0, start), 0)
    lines, end = list(BytesIO(text[start:])), len(text)
    while len(lines) > 1 and layout.is_footer(_decoded(lines[-1])):
        end -= len(lines.pop())
    last = [_decoded(line) for line in lines[-min(60, text.count(b"\n", start, end) + 1) :]]
    if not lines[-1].endswith((b"\n", b"\r")) and layout.is_cut(last):
        raise InputError(
            f"is cut short in row {text.count(b'\n', 0, end) + 1}. Copy or save it again, or "
            "remove that row. If the row is whole, add a line end."
        )
    return end


class _Rows:
    """Bytes for pandas' parser, which would decode and encode again those of a BytesIO."""

    def __init__(self, body: memoryview) -> None:
        self.rest = body

    def read(self, size: int) -> bytes:
        part, self.rest = self.rest[:size], self.rest[size:]
        return bytes(part)

    def __iter__(self) -> Iterator[bytes]:
        return iter(BytesIO(self.rest))


def _cells(body: memoryview, layout: Layout, width: int) -> pd.DataFrame:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # `numbers` names the row
        return pd.read_csv(
            _Rows(body),
            sep=layout.separator,
            decimal=layout.decimal,
            names=range(width),
            index_col=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=MISSING,
            encoding_errors="replace",
        )


def _named(frame: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Name the columns, and drop empty rows and the empty columns that have no name."""
    filled = frame.notna().to_numpy()
    width = max(len(layout.names), layout.width)
    if layout.names and (long := filled[:, width:].any(axis=1)).any():
        raise InputError(
            f"row {frame.index[long.argmax()]} has more cells than the header and the other rows. "
            "Correct or remove it."
        )
    rows = filled.any(axis=1)
    headings = dict(enumerate(layout.names))
    names: dict[str, int] = {}
    for k, used in enumerate(filled.any(axis=0)):
        if used or headings.get(k):
            name = headings.get(k) or f"column {k + 1}"
            names[f"{name} (column {k + 1})" if name in names else name] = k
    frame = frame[list(names.values())].set_axis(list(names), axis=1)
    return frame if rows.all() else frame[rows]


def _decoded(line: bytes) -> str:
    return line.decode(errors="replace").rstrip("\r\n")
