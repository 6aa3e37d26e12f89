"""Read the times that chat files carry."""

import re
from datetime import UTC, datetime, tzinfo
from typing import Any

from dateutil import parser

from blobs.readers.shapes import UnreadableFile

_NUMBER = re.compile(r"\d{9,19}(?:\.\d+)?")
_DAY_OR_MONTH_FIRST = re.compile(r"(?<![\d:./-])(\d\d?)[/-](\d\d?)[/-]\d{4}")
_DOTTED = re.compile(r"(?<![\d.])\d\d?\.\d\d?\.\d{4}")
# Seconds since 1970 stay below this until the year 5138; anything larger counts smaller units.
_MOST_SECONDS = 1e11


def read_time(value: Any, zone: tzinfo) -> datetime | None:
    """Read a Unix time or a written date. One that names no offset is taken to be in `zone`."""
    if isinstance(value, str):
        value = float(value) if _NUMBER.fullmatch(value.strip()) else value.strip()
    if not value:
        return None
    try:
        moment = _from_text(value) if isinstance(value, str) else _from_number(value)
        return moment if moment.tzinfo else moment.replace(tzinfo=zone)
    except (ValueError, OverflowError, OSError, TypeError, ArithmeticError):
        shown = repr(value) if re.fullmatch(r"[\w :.,/+-]{0,40}", str(value)) else "a value"
        raise UnreadableFile(f"cannot read {shown} as a time; write it like 2024-05-08T13:56:00Z") from None


def _from_number(value: float) -> datetime:
    if value < 1e8:
        raise ValueError("More likely a spreadsheet's day number, or an offset into a recording, than a Unix time.")
    unit = next((unit for unit in (1, 1e3, 1e6) if value / unit < _MOST_SECONDS), 1e9)
    return datetime.fromtimestamp(value / unit, UTC)


def _from_text(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        pass
    if len(text) > 80:
        raise ValueError("Too long for a date.")
    if (
        (found := _DAY_OR_MONTH_FIRST.search(text))
        and int(found[1]) != int(found[2])
        and max(map(int, found.groups())) <= 12
    ):
        raise UnreadableFile(f"the date {found[0]} could have its day or its month first; write it like 2024-05-08")
    # dateutil reads "GMT+2" the POSIX way, as two hours behind; people and JavaScript mean ahead.
    text = re.sub(r"(?:GMT|UTC)(?=[+-]\d)| \(.*\)$", "", text)
    text = re.sub(r"(\d+)年(\d+)月(\d+)日", r"\1-\2-\3 ", text)
    # dateutil fills in missing parts from a default, so two defaults show whether the date is whole.
    first, second = (
        parser.parse(text, default=default, dayfirst=bool(_DOTTED.search(text)), tzinfos=_offset)
        for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))  # noqa: DTZ001
    )
    if first != second or not re.search(r"\d{4}", text):
        raise ValueError("The year, month or day is missing.")
    return first


def _offset(name: str | None, seconds: int | None) -> int | None:
    if name and seconds is None:
        raise ValueError("Abbreviations such as CST name several zones.")
    return seconds
