"""The layout of MSH files: cutting one into pieces that any rank can parse alone.

Version 4 has blocks of like records, which `scan` steps over. In versions 2 and 3 a record may
state its own length, so `scan` has to walk through those. Either way it keeps none.
"""

import codecs
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.snapshots import slices
from .msh_kinds import KINDS, Kind
from .msh_words import PIECE, Cursor, Damaged, Span

type Words = NDArray[Any]
type Length = Callable[[Any, int], int]  # of the record at words[at]


class Foreign(Exception):
    """The file is not an MSH file."""


class Piece(NamedTuple):
    """Some `rows` of nodes or of elements, which `parse` makes of the words in `spans`."""

    rows: int
    parse: Callable[..., Any]
    spans: tuple[Span, ...]

    def load(self, file: BinaryIO) -> Any:
        """Return tags[node] and x[node, 3], or rows [tag, *nodes] for each kind of element."""
        return self.parse(*(span.load(file) for span in self.spans))


def scan(file: BinaryIO) -> tuple[list[Piece], list[Piece]]:
    """Return the pieces of nodes and those of elements, in the file's order."""
    cursor = Cursor(file)
    file.seek(0)
    cursor.at = 3 * (file.read(3) == codecs.BOM_UTF8)
    if not (line := cursor.line()).startswith((b"$MeshFormat", b"$Comments")):
        raise Foreign
    if b"\r" in line:
        raise Damaged("its lines end in CR, and not in LF or CRLF")
    version, nodes, elements = 0.0, list[Piece](), list[Piece]()
    while line:
        name = line.split()[0]
        end = b"$End" + name[1:]
        if name == b"$MeshFormat":
            version = _format(cursor)
        if name in (b"$Nodes", b"$ParametricNodes", b"$Elements"):
            if not version:
                raise Damaged("it has no $MeshFormat")
            of_nodes = name != b"$Elements"
            if version >= 4:
                pieces = _blocks(cursor, version, of_nodes)
            elif of_nodes:
                pieces = _listed_nodes(cursor, version, name == b"$ParametricNodes")
            else:
                pieces = _listed_elements(cursor, version)
            (nodes if of_nodes else elements).extend(pieces)
            if not (line := cursor.line()).startswith(end):
                if cursor.at == cursor.size and end.startswith(line):
                    raise Damaged("it is truncated")
                raise Damaged(f"{end.decode()} is not where the section's counts put it")
        elif name.startswith(b"$") and not name.startswith(b"$End") and not cursor.find(end):
            # Only Gmsh's own sections are sure to be closed.
            if not elements or name.endswith((b"Data", b"Periodic", b"Elements")):
                raise Damaged(f"it is truncated: {end[:30].decode('latin1')!a} is missing")
        line = cursor.line()
    return nodes, elements


def _format(cursor: Cursor) -> float:
    """Return the version, and set how words are read."""
    try:
        version, binary, size = map(float, cursor.line().split()[:3])
    except ValueError:
        raise Damaged("$MeshFormat is not followed by three numbers") from None
    if not 1 < version < 5 or (binary and version >= 4 and (version < 4.1 or size != 8)):
        raise Damaged(f"its format, {version:g} {binary:g} {size:g}, is not known")
    cursor.endian = "<" if binary else ""
    if binary and cursor.take(1, "i4") != [1]:
        cursor.endian = ">"
    return version


def _blocks(cursor: Cursor, version: float, of_nodes: bool) -> Iterator[Piece]:
    """Yield the pieces of a section of version 4."""
    blocks, left, *_ = cursor.take(4 if version >= 4.1 else 2, "i8")
    for _ in range(blocks):
        first, second, third, count = cursor.take(3, "i4") + cursor.take(1, "i8")
        dim = first if version >= 4.1 else second
        left -= count
        if not 0 <= dim <= 3 or count < 0:
            raise Damaged(f"the block before byte {cursor.at} has no valid header")
        if not of_nodes:
            yield from _element_table(cursor, count, third, 0, "i8")
            continue
        width = 3 + dim * bool(third)
        if version < 4.1:
            yield from _node_table(cursor, count, 1 + width)
            continue
        tags = [cursor.skip(rows, "i8") for rows in _batches(count, width)]
        for span in tags:
            yield Piece(span.words, _tags_and_x, (span, cursor.skip(span.words * width, "f8")))
    if left:
        raise Damaged("a section's count is not the sum of its blocks' counts")


def _listed_nodes(cursor: Cursor, version: float, parametric: bool) -> Iterator[Piece]:
    """Yield the pieces of nodes of version 2 or 3."""
    count, (code, real) = _count(cursor), _node_words(cursor)
    if version < 3 and not parametric:
        yield from _node_table(cursor, count, 1 + 3 * real)
        return
    length = partial(_node_length_2 if version < 3 else _node_length_3, real)
    while count:
        rows, span = _records(cursor, count, code, length)
        yield Piece(rows, partial(_nodes, length), (span,))
        count -= rows


def _listed_elements(cursor: Cursor, version: float) -> Iterator[Piece]:
    """Yield the pieces of elements of version 2 or 3."""
    count, grouped = _count(cursor), version < 3 and bool(cursor.endian)
    length = _group_length if grouped else _element_length_2 if version < 3 else _element_length_3
    while count:
        if grouped:
            start, (number, rows, labels) = cursor.at, cursor.take(3, "i4")
            if not 0 <= rows <= count or not 0 <= labels < PIECE // 2:
                raise Damaged(f"the elements at byte {start} have no valid header")
            if rows != 1:
                yield from _element_table(cursor, rows, number, labels, "i4")
                count -= rows
                continue
            cursor.at = start  # Gmsh itself gives each element a header
        rows, span = _records(cursor, count, "i4", length)
        yield Piece(rows, partial(_elements, length), (span,))
        count -= rows


def _count(cursor: Cursor) -> int:
    with suppress(ValueError, IndexError):
        if (count := int(cursor.line().split()[0])) >= 0:
            return count
    raise Damaged(f"a section has no count before byte {cursor.at}")


def _kind(number: int) -> Kind:
    if number not in KINDS:
        raise Damaged(f"it has elements of the unknown type {number}")
    return KINDS[number]


# Tables, whose records are of one length.


def _batches(count: int, width: int) -> Iterator[int]:
    return (some.stop - some.start for some in slices(range(count), PIECE // width))


def _node_words(cursor: Cursor) -> tuple[str, int]:
    """Return the words in which tags and coordinates can mix, and how many a coordinate takes."""
    return ("i4", 2) if cursor.endian else ("f8", 1)


def _node_table(cursor: Cursor, count: int, width: int) -> Iterator[Piece]:
    for rows in _batches(count, width):
        span = cursor.skip(rows * width, _node_words(cursor)[0])
        yield Piece(rows, partial(_nodes, width), (span,))


def _element_table(
    cursor: Cursor, count: int, number: int, labels: int, code: str
) -> Iterator[Piece]:
    width = 1 + labels + _kind(number).nodes
    for rows in _batches(count, width):
        yield Piece(
            rows, partial(_like_elements, number, width), (cursor.skip(rows * width, code),)
        )


def _tags_and_x(tags: Words, x: Words) -> tuple[Words, Words]:
    return tags.astype(np.int64), x.reshape(len(tags), -1)[:, :3].astype(float)


def _like_elements(number: int, width: int, words: Words) -> dict[int, Words]:
    columns = [0, *range(width - KINDS[number].nodes, width)]
    return {number: words.reshape(-1, width).take(columns, axis=1)}


# Records that state their own length.


def _records(cursor: Cursor, count: int, code: str, length: Length) -> tuple[int, Span]:
    """Pass up to `count` records, and return their number and their span."""
    edges = _walk(cursor.ahead(PIECE, code).load(cursor.file), length, count)
    if len(edges) == 1:
        raise cursor.short()
    return len(edges) - 1, cursor.skip(int(edges[-1]), code)


def _walk(words: Words, length: Length, most: int = PIECE) -> NDArray[np.intp]:
    """Return where each whole record starts, and where the last one ends."""
    view, edges, at, size = words.astype(words.dtype.newbyteorder("=")).data, [0], 0, len(words)
    with suppress(IndexError):
        for _ in range(min(most, size)):
            if (at := at + length(view, at)) > size:
                break
            edges.append(at)
    return np.array(edges)


def _within(value: float, least: int, most: int = PIECE) -> int:
    if not least <= value <= most:
        raise Damaged(f"a node or an element states an impossible size, {value}")
    return int(value)


def _node_length_2(real: int, words: Any, at: int) -> int:
    # tag, x, y, z, dimension, entity, and the parameters on a curve or a surface
    return 3 + real * (3 + _within(words[at + 1 + 3 * real], 0, 3) % 3)


def _node_length_3(real: int, words: Any, at: int) -> int:
    # tag, x, y, z, entity, and if there is one its dimension and the parameters
    if not words[at + 1 + 3 * real]:
        return 2 + 3 * real
    return 3 + real * (3 + _within(words[at + 2 + 3 * real], 0, 3))


def _element_length_2(words: Any, at: int) -> int:
    # tag, type, the number of labels, labels, nodes
    return 3 + _within(words[at + 2], 0) + _kind(words[at + 1]).nodes


def _group_length(words: Any, at: int) -> int:
    # type, 1, the number of labels, tag, labels, nodes. A larger group ends the walk.
    if words[at + 1] != 1:
        return PIECE + 1
    return 4 + _within(words[at + 2], 0) + _kind(words[at]).nodes


def _element_length_3(words: Any, at: int) -> int:
    # tag, type, entity, the number of words to come, nodes, labels
    return 4 + _within(words[at + 3], _kind(words[at + 1]).nodes)


def _nodes(length: Length | int, words: Words) -> tuple[Words, Words]:
    starts = _walk(words, length)[:-1] if callable(length) else np.arange(0, len(words), length)
    x = words[starts[:, None] + 1 + np.arange(24 // words.itemsize)]
    tags = words[starts]
    if not ((np.abs(tags) < 2.0**53) & (tags == tags.round())).all():
        raise Damaged("a node's tag is not a whole number")
    return _tags_and_x(tags, x.view(words.dtype.str[0] + "f8"))


def _elements(length: Length, words: Words) -> dict[int, Words]:
    edges = _walk(words, length)
    tag, number = (3, 0) if length is _group_length else (0, 1)
    numbers, found = words[edges[:-1] + number], {}
    for number in np.unique(numbers).tolist():
        which, size = np.flatnonzero(numbers == number), KINDS[number].nodes
        first = edges[which] + 4 if length is _element_length_3 else edges[which + 1] - size
        found[number] = words[np.c_[edges[which] + tag, first[:, None] + np.arange(size)]]
    return found
