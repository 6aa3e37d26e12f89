"""Reading an export line by line. Whatever is wrong with it is reported with its line."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from pydantic import ValidationError

from memobase.errors import Invalid, Problem, describe
from memobase.text import storable_json
from sync.transfer.records import ANY_RECORD, FORMAT, VERSION, End, Header, Record

MAX_LINE_BYTES = 128 * 1024 * 1024


class Readable(Protocol):
    def readline(self, size: int, /) -> bytes: ...


@dataclass(frozen=True)
class Line:
    number: int
    size: int
    record: Record


def damage(number: int, cause: str, status: int = 422) -> Problem:
    problem = Problem(f"Line {number}: {cause.rstrip('.')}. Nothing was imported.", line=number)
    problem.status = status
    return problem


def read_lines(file: Readable) -> Iterator[Line]:
    """The lines between the header and the end. It raises after the last of them if the file is incomplete."""
    number, count, has_begun, has_ended = 0, 0, False, False
    for number, raw in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), b""), 1):
        if (value := _json_of(number, raw)) is None:
            continue
        if has_ended:
            raise damage(number, "it comes after the export's end")
        if not has_begun:
            _check_header(number, value)
        try:
            record = ANY_RECORD.validate_python(value)
        except ValidationError as error:
            raise damage(number, describe(error)) from None
        if isinstance(record, End):
            if record.records != count:
                raise damage(number, f"the export had {record.records:,} records, but this file has {count:,}")
            has_ended = True
        elif isinstance(record, Header):
            if has_begun:
                raise damage(number, "a second export begins here")
            has_begun = True
        else:
            count += 1
            yield Line(number, len(raw), record)
    if not has_ended:
        raise damage(max(number, 1), "the file is cut off after this line" if has_begun else "the file is empty")


def _json_of(number: int, raw: bytes) -> object:
    """None for a blank line."""
    if len(raw) > MAX_LINE_BYTES:
        raise damage(number, f"it is longer than {MAX_LINE_BYTES // 2**20} MB")
    try:
        text = raw.decode("utf-8-sig")
        # A line wraps what a request sent in a few more levels.
        return storable_json(json.loads(text), depth=-2) or {} if text.strip() else None
    except UnicodeDecodeError:
        raise damage(number, "it is not UTF-8. Save the file as UTF-8, uncompressed") from None
    except json.JSONDecodeError as error:
        raise damage(number, f"it is not one whole JSON object ({error.msg}, at column {error.colno})") from None
    except (RecursionError, ValueError):
        raise damage(number, "it holds a number or a nesting that is too large") from None
    except Invalid as error:
        raise damage(number, error.detail) from None


def _check_header(number: int, value: object) -> None:
    if not isinstance(value, dict) or (value.get("record"), value.get("format")) != ("header", FORMAT):
        raise damage(number, "it is not the header of a Memobase export. For chat files, see `memobase import-chats`")
    if value.get("version") != VERSION:
        raise damage(number, f"the export is not of version {VERSION}, which is the one that this server reads")
