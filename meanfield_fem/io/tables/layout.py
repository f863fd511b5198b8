"""Where the table lies in a text file: its separator, decimal mark, header, and last row."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_high

from ...core.errors import InputError

BLANKS = r"\s+"
MISSING = ("", "nan", "NaN", "NAN", "-nan", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None")
_NUMBER = r"[-+−]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?"
# A spreadsheet's #N/A or #DIV/0! starts no comment.
COMMENT = r"[ \t]*(?:%|#(?!N/A|[A-Z/0]+[!?]))"
_is_comment = re.compile(COMMENT).match
is_number = re.compile(_NUMBER).fullmatch
_is_several = re.compile(rf"{_NUMBER}(?:\s+{_NUMBER})+").fullmatch


@dataclass(frozen=True)
class Layout:
    """The layout of a table, as its first lines show it."""

    separator: str
    decimal: str
    names: list[str]
    """The header's cells. There may be none, or fewer than columns."""
    start: int
    """The number of lines above the first row."""
    width: int
    """The most cells that a row usually has, up to its last that is filled."""
    words: int
    """The cells of a usual row that hold text."""
    comments: list[str]

    @classmethod
    def of(cls, lines: list[str]) -> "Layout":
        """Return the layout of the table that starts somewhere in `lines`."""
        live = {i: line for i, line in enumerate(lines) if not _is_comment(line)}
        separator = _separator(list(live.values()))
        rows = {i: row for i, line in live.items() if (row := _trimmed(cells(line, separator)))}
        if not (counts := [count for row in rows.values() if (count := _numeric(row))]):
            raise InputError("holds no rows of numbers. It is empty, cut short or not a table.")
        usual = median_high(counts)
        data = [i for i, row in rows.items() if 2 * _numeric(row) > usual]
        width = median_high(len(rows[i]) for i in data)
        # A title may hold numbers too, but is not followed by more of them.
        order, numeric = list(rows), set(data)
        start = next((i for i, j in pairwise(order) if i in numeric and j in numeric), data[0])
        above = {i: row for i, row in rows.items() if i < start and 2 * _numeric(row) < len(row)}
        at, names = _header(lines[:start], above, separator, width)
        if len(names) < width - 1 and _is_wide(rows, start, data):
            at, names = start, rows[start]
        if at is not None:
            start = next((i for i in order if i > at and _numeric(rows[i])), start)
        body = [rows[i] for i in data if i >= start] or [rows[start]]
        marks = Counter(m for row in body for c in row if is_number(c) for m in ",." if m in c)
        if names and width == len(names) + 1 and lines[start].startswith('"'):
            names = ["", *names]  # R leaves its row names without a heading
        if separator == "," and 0 < len(names) < width and not marks:
            raise InputError(
                f"row {start + 1} has more cells than the header, as if commas marked both columns "
                "and decimals. Save it with semicolons or decimal points, or name every column."
            )
        notes = [line.strip() for i, line in enumerate(lines[:start]) if i != at or i not in live]
        words = median_high(_textual(row) for row in body)
        decimal = "," if marks[","] > marks["."] else "."
        return cls(separator, decimal, names, start, width, words, [n for n in notes if n])

    def is_footer(self, line: str) -> bool:
        """Is this line, below the table, no row of it?"""
        row = cells(line, self.separator)
        if _is_comment(line):
            return True
        return not _numeric(row) or _textual(row) > _numeric(row) + self.words

    def is_cut(self, lines: list[str]) -> bool:
        """Does the last of these rows, which lacks its line end, stop short of all the others?"""
        *rows, last = [cells(line, self.separator) for line in lines]
        rows = [row for row in rows if _numeric(row)]
        if rows and len(_trimmed(last)) < min(len(_trimmed(row)) for row in rows):
            return True
        # Numbers that are printed to a fixed precision show a cut in the last of them.
        ends = [row[len(last) - 1] for row in rows if len(row) >= len(last)]
        tails = {len(end.partition(self.decimal)[2]) for end in ends}
        mine = len(last[-1].partition(self.decimal)[2])
        return len(set(ends)) >= 30 and len(tails) == 1 and mine < min(tails)


def cells(line: str, separator: str) -> list[str]:
    """Split a line. Between blanks, a unit in brackets stays with its name."""
    if separator == BLANKS:
        return [c.strip('"') for c in re.findall(r'"[^"]*"|\S+(?:\s+[(\[][^)\]]*[)\]])?', line)]
    row = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in row]


def _separator(lines: list[str]) -> str:
    numbered = [line for line in lines if re.search(r"\d", line)][-30:]
    for separator in "\t;|,":
        rows = [cells(line, separator) for line in numbered if separator in line]
        if 2 * sum(_numeric(r) > 0 and not any(map(_is_several, r)) for r in rows) > len(numbered):
            return separator
    return BLANKS


def _header(
    lines: list[str], above: dict[int, list[str]], separator: str, width: int
) -> tuple[int | None, list[str]]:
    """Return the line that best names the columns, and its cells."""
    # Of equals, the first plain line wins, as units follow names; of comments, the last does.
    options = [(i, row, (1, -sum(" " in cell for cell in row), -i)) for i, row in above.items()]
    for i, line in enumerate(lines):
        if _is_comment(line):
            for mark in BLANKS, separator:
                row = _trimmed(cells(line.lstrip("#% \t").rpartition(": ")[2], mark))
                split = mark != BLANKS or not any(cell.endswith((",", ";")) for cell in row)
                if split and width <= 2 * len(row) <= 2 * width and not _numeric(row):
                    options.append((i, row, (0, 0, i)))
    options = [option for option in options if sum(map(bool, option[1])) > 1]
    if not options:
        return None, []
    at, names, _ = max(options, key=lambda o: (min(sum(map(bool, o[1])), width), o[2]))
    return at, names


def _is_wide(rows: dict[int, list[str]], start: int, data: list[int]) -> bool:
    """Is the row at `start` a header of coordinates, with one more cell over a column of them?"""
    header, below = rows[start], [rows[i] for i in data if i > start][:3]
    indent = min(next(k for k, cell in enumerate(rows[i]) if cell) for i in data)
    others = [k for k in range(indent, len(header)) if not is_number(header[k])]
    if not others or (header[k := others[0]] in MISSING and k > indent):
        return False
    return any(k < len(row) and is_number(row[k]) for row in below)


def _trimmed(row: list[str]) -> list[str]:
    while row and not row[-1]:
        row = row[:-1]
    return row


def _numeric(row: list[str]) -> int:
    return sum(is_number(cell) is not None for cell in row)


def _textual(row: list[str]) -> int:
    return sum(cell not in MISSING for cell in row) - _numeric(row)
