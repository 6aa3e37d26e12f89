"""Stream the records of a JSON array, of JSON Lines, or of any run of JSON values.

The standard decoder is used a record at a time. ijson would stream too, but it rejects the halves of surrogate pairs
that real exports hold, and its errors quote the text instead of giving a line.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, TextIO

from blobs.readers.shapes import UnreadableFile

MAX_RECORD_CHARS = 50_000_000
_READ_CHARS = 1 << 20
# A value that is cut off by the end of the buffer fails at most this far before it, as in `-Infinit`.
_LONGEST_LITERAL = 16
_SPACE = re.compile(r"\s*")
_DECODER = json.JSONDecoder(strict=False)


class Record(NamedTuple):
    value: Any
    line: int
    # Which top-level array holds the record, counted from 1; 0 if it stands alone.
    array: int


def read_records(stream: TextIO) -> Iterator[Record]:
    window = _Window(stream)
    arrays = 0
    while opener := window.peek():
        if opener != "[":
            yield window.decode(array=0)
            continue
        arrays += 1
        window.take()
        while window.peek() != "]":
            yield window.decode(arrays)
            if window.peek() == ",":
                window.take()
            elif window.peek() != "]":
                raise window.error("Expecting ',' or ']'", window.position)
        window.take()


class _Window:
    """The part of a stream that is being decoded, and where in the stream that is."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream
        self.text = ""
        self.position = 0
        self.line = 1
        self.column = 1

    def peek(self) -> str:
        """Return the next character that is not white space, or nothing at the end."""
        while True:
            space = _SPACE.match(self.text, self.position)
            assert space
            self._move_to(space.end())
            if self.position < len(self.text) or not self._read_more():
                return self.text[self.position : self.position + 1]

    def take(self) -> None:
        self._move_to(self.position + 1)

    def decode(self, array: int) -> Record:
        while True:
            try:
                value, end = _DECODER.raw_decode(self.text, self.position)
            except json.JSONDecodeError as error:
                cause, position = error.msg, error.pos
            except (RecursionError, ValueError):
                raise self.error("Nested too deeply, or a number is too long", self.position) from None
            else:
                record = Record(value, self.line, array)
                self._move_to(end)
                return record
            cut_off = cause.startswith("Unterminated string") or position >= len(self.text) - _LONGEST_LITERAL
            if not (cut_off and self._read_more()):
                raise self.error(cause.removesuffix(" at").removesuffix(" starting"), position)
            self.peek()

    def error(self, cause: str, position: int) -> UnreadableFile:
        if position >= len(self.text):
            cause = "the file ends early"
        self._move_to(position)
        return UnreadableFile(f"line {self.line}, column {self.column}: not valid JSON ({cause[0].lower()}{cause[1:]})")

    def _move_to(self, position: int) -> None:
        if lines := self.text.count("\n", self.position, position):
            self.line += lines
            self.column = position - self.text.rindex("\n", self.position, position)
        else:
            self.column += position - self.position
        self.position = position

    def _read_more(self) -> bool:
        held = len(self.text) - self.position
        if held >= MAX_RECORD_CHARS:
            raise UnreadableFile(
                f"line {self.line}: one record is longer than {MAX_RECORD_CHARS:,} characters; "
                "put the conversations in a top-level array, or one on each line"
            )
        # Doubling keeps the repeated decoding of one long record linear.
        more = self.stream.read(min(max(_READ_CHARS, held), MAX_RECORD_CHARS - held))
        if more:
            self.text, self.position = self.text[self.position :] + more, 0
        return bool(more)
