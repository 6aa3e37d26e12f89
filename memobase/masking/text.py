"""Masking of plain text."""

import re
from bisect import bisect_left
from collections.abc import Collection, Iterable

from memobase.masking.credentials import find_credentials
from memobase.masking.numbers import find_numbers

KINDS = ("credential", "card", "national_id", "phone")
Span = tuple[int, int, str]
_ODD_SPACE = re.compile("[\u00a0\u2007\u2009\u200b\u202f\u2060]")
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")


def mask(text: str, kinds: Collection[str] = KINDS, *, field: str = "") -> str:
    """Return the text with each value of these kinds replaced by its label.

    `field` is the name that the text is stored under, if any: `phone` says what a bare number is.
    """
    lead = f"{field}: " if field else ""
    spans = find(lead + text, kinds)
    if not spans:
        return text
    skip = len(lead)
    return labelled(text, [(max(start - skip, 0), end - skip, kind) for start, end, kind in spans if end > skip])


def labelled(text: str, spans: Iterable[Span]) -> str:
    """Spans that overlap get one label."""
    pieces: list[str] = []
    done = 0
    for start, end, kind in _in_order(spans):
        if start >= done:
            pieces += [text[done:start], f"[{kind}]"]
        done = max(done, end)
    return "".join([*pieces, text[done:]])


def kinds_in(text: str) -> set[str]:
    """Return the kinds whose labels `mask` would put in this text."""
    kinds = set()
    done = 0
    for start, end, kind in find(text, KINDS):
        if start >= done:
            kinds.add(kind)
        done = max(done, end)
    return kinds


def find(text: str, kinds: Collection[str]) -> list[Span]:
    """List the sensitive spans from left to right, the longest first where two start together."""
    # Tool calls and results often spell 密码 as \u5bc6\u7801, so the search is made with such escapes read.
    read = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text)
    # Text that is copied from a page often has these where its reader sees a space, or nothing.
    read = read if read.isascii() else _ODD_SPACE.sub(" ", read)
    spans = [(start, end, "credential") for start, end in find_credentials(read)] if "credential" in kinds else []
    spans += find_numbers(read, kinds)
    if spans and len(read) < len(text):
        places = [escape.start() - 5 * number for number, escape in enumerate(_ESCAPE.finditer(text))]
        spans = [(a + 5 * bisect_left(places, a), b + 5 * bisect_left(places, b), kind) for a, b, kind in spans]
    return _in_order(spans)


def _in_order(spans: Iterable[Span]) -> list[Span]:
    return sorted(spans, key=lambda span: (span[0], -span[1]))
