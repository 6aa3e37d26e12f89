"""Masking of plain text."""

from collections.abc import Collection

from memobase.masking.credentials import find_credentials
from memobase.masking.numbers import find_numbers

KINDS = ("credential", "card", "national_id", "phone")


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
    spans = [(start, end, "credential") for start, end in find_credentials(text)] if "credential" in kinds else []
    spans += find_numbers(text, kinds)
    return sorted(spans, key=lambda span: (span[0], -span[1]))
