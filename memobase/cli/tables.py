"""Rows as aligned columns for a terminal."""

from collections.abc import Iterable, Sequence
from datetime import datetime


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [[title.upper() for title in header], *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%dT%H:%MZ}"
    return "-" if value is None else str(value)
