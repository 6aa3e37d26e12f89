"""Masking of a message whose text comes in several parts, where a value or its name may cross from one to the next."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import accumulate
from typing import Any

from memobase.masking.text import Span, find, labelled


def mask_across(parts: list[Any], kinds: Collection[str]) -> list[Any]:
    """Mask what shows only when the text parts are read as one. What a part shows by itself is left to the caller."""
    texts = {place: text for place, part in enumerate(parts) if (text := _text_of(part))}
    if len(texts) < 2:
        return parts
    spans: dict[int, set[Span]] = defaultdict(set)
    # A client may have cut between two words, and dropped the space, or inside one.
    for gap in (" ", ""):
        for place, span in _spans_when_joined(texts, gap, kinds):
            spans[place].add(span)
    masked = list(parts)
    for place, found in spans.items():
        if found - (own := set(find(texts[place], kinds))):
            text = labelled(texts[place], found | own)
            masked[place] = parts[place] | {"text": text} if isinstance(parts[place], dict) else text
    return masked


def _text_of(part: Any) -> str:
    text = part.get("text") if isinstance(part, dict) else part
    return text if isinstance(text, str) else ""


def _spans_when_joined(texts: dict[int, str], gap: str, kinds: Collection[str]) -> Iterator[tuple[int, Span]]:
    places = list(texts)
    # A tag opens something new. Context of ours is known by its tag, which must stay whole.
    leads = ["\n" if text.startswith("<") else gap for text in texts.values()]
    pieces = [lead + text for lead, text in zip(leads, texts.values(), strict=True)]
    ends = list(accumulate(map(len, pieces)))
    for start, end, kind in find("".join(pieces), kinds):
        for number in range(bisect_right(ends, start), bisect_right(ends, end - 1) + 1):
            length = len(texts[places[number]])
            offset = ends[number] - length
            if end > offset:
                yield places[number], (max(start - offset, 0), min(end - offset, length), kind)
