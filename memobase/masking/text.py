"""Masking of plain text."""

import re
from bisect import bisect_left
from collections.abc import Collection

from memobase.masking.credentials import find_credentials
from memobase.masking.numbers import find_numbers

KINDS = ("credential", "card", "national_id", "phone")
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")


def mask(text: str, kinds: Collection[str] = KINDS, *, field: str = "") -> str:
    """Return the text with each value of these kinds replaced by its label.

    `field` is the name that the text is stored under, if any: `phone` says what a bare number is.
    """
    lead = f"{field}: " if field else ""
    whole = lead + text
    pieces: list[str] = []
    done = len(lead)
    for start, end, kind in _find(whole, kinds):
        if end > done:
            if start >= done or not pieces:
                pieces += [whole[done:start], f"[{kind}]"]
            done = end
    return "".join([*pieces, whole[done:]]) if pieces else text


def kinds_in(text: str) -> set[str]:
    """Return the kinds whose labels `mask` would put in this text."""
    kinds = set()
    done = 0
    for start, end, kind in _find(text, KINDS):
        if start >= done:
            kinds.add(kind)
        done = max(done, end)
    return kinds


def _find(text: str, kinds: Collection[str]) -> list[tuple[int, int, str]]:
    """List the sensitive spans from left to right, the longest first where two start together."""
    # Tool calls and results often spell 密码 as \u5bc6\u7801, so the search is made with such escapes read.
    read = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text)
    spans = [(start, end, "credential") for start, end in find_credentials(read)] if "credential" in kinds else []
    spans += find_numbers(read, kinds)
    if spans and len(read) < len(text):
        places = [escape.start() - 5 * number for number, escape in enumerate(_ESCAPE.finditer(text))]
        spans = [(a + 5 * bisect_left(places, a), b + 5 * bisect_left(places, b), kind) for a, b, kind in spans]
    return sorted(spans, key=lambda span: (span[0], -span[1]))
