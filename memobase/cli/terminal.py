"""Showing and asking things in a terminal."""

import sys
from collections.abc import Iterable, Sequence
from datetime import datetime

from django.core.management import CommandError


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [[title.upper() for title in header], *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%dT%H:%MZ}"
    return "-" if value is None else str(value)


def printable(text: str) -> str:
    """Users' text must not move the cursor or retitle the operator's terminal."""
    return "".join(character if character.isprintable() or character == "\n" else " " for character in text)


def confirm(otherwise: str) -> None:
    """Ask before a command spends money."""
    if not sys.stdin.isatty():
        raise CommandError(f"{otherwise} Add --yes to go ahead.")
    print("Go ahead? [y/N] ", end="", flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise CommandError(otherwise)
