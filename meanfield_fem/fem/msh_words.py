"""The numbers in an MSH file, as text or binary: stepping over them, and loading a span of them."""

import os
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

PIECE = 2**14  # the most words in a span
_WINDOW = 128 * PIECE  # bytes of text in view at a time, which must hold a span


class Damaged(Exception):
    """The file breaks the format. The message says how."""


class Span(NamedTuple):
    """The bytes that hold some `words` of a `dtype`. Text is parsed to 8 bytes a word."""

    start: int
    stop: int
    words: int
    dtype: str
    binary: bool

    def load(self, file: BinaryIO) -> NDArray[Any]:
        """Return the words."""
        file.seek(self.start)
        data = file.read(self.stop - self.start)
        if len(data) < self.stop - self.start:
            raise Damaged("it is not of the same length on every rank")
        if self.binary or not data:
            return np.frombuffer(data, self.dtype)
        number = float if "f" in self.dtype else int
        with suppress(ValueError):
            if (words := np.fromstring(data, number, sep=" ")).size == self.words:
                return words
        for word in data.split():
            try:
                number(word)
            except ValueError:
                wanted = "a number" if number is float else "a whole number"
                raise Damaged(f"{word[:30].decode('latin1')!a} stands for {wanted}") from None
        raise Damaged(f"bytes {self.start} to {self.stop} are not all numbers")


class Cursor:
    """A place `at` in a file that moves on by lines or by words, in bounded memory.

    Words are text until `endian` is set to "<" or ">".
    """

    def __init__(self, file: BinaryIO) -> None:
        self.file, self.size, self.at, self.endian = file, file.seek(0, os.SEEK_END), 0, ""
        self._ends = np.zeros(0, int)  # of the words in view
        self._closed = -1  # where the section in view ends, if that is in view too

    def line(self) -> bytes:
        """Pass the next line that is not blank, and return it stripped: empty at the end."""
        self.file.seek(self.at)
        while (line := self.file.readline(PIECE)).isspace():
            pass
        self.at = self.file.tell()
        return line.strip()

    def find(self, mark: bytes) -> bool:
        """Pass the next `mark`, and tell whether there is one."""
        while True:
            self.file.seek(self.at)
            data = self.file.read(2 * PIECE)
            if (found := data.find(mark)) >= 0:
                self.at += found + len(mark)
                return True
            if len(data) < 2 * PIECE:
                self.at = self.size
                return False
            self.at += PIECE

    def ahead(self, count: int, code: str) -> Span:
        """Return the next `count` words of a type such as "i4", or as many as there are."""
        if self.endian:
            count = min(count, (self.size - self.at) // int(code[1]))
            return Span(self.at, self.at + count * int(code[1]), count, self.endian + code, True)
        ends = self._ends[self._ends.searchsorted(self.at, "right") :][:count]
        if ends.size < count and self.at > self._closed:
            self._look()
            ends = self._ends[:count]
        return Span(self.at, int(ends[-1]) if ends.size else self.at, ends.size, code, False)

    def skip(self, count: int, code: str) -> Span:
        """Pass `count` words, and return their span."""
        if (span := self.ahead(count, code)).words < count:
            raise self.short()
        self.at = span.stop
        return span

    def take(self, count: int, code: str) -> list[int]:
        """Pass a few words, and return them."""
        return self.skip(count, code).load(self.file).tolist()

    def short(self) -> Damaged:
        """Return the error for a section that lacks words."""
        self.at = max(self.at, self._closed)
        if not self.endian and not self.find(b"$End"):
            return Damaged("it is truncated")
        return Damaged("it is truncated, or a section holds less than its counts say")

    def _look(self) -> None:
        self.file.seek(self.at)
        text, mark, _ = self.file.read(_WINDOW).partition(b"$")
        if mark or len(text) < _WINDOW:
            self._closed = self.at + len(text)
            text += b" "
        blank = np.frombuffer(text, np.uint8) <= ord(" ")
        self._ends = self.at + 1 + np.flatnonzero(blank[1:] > blank[:-1])
