"""Splitting a long message into passages that an embedder can read whole."""

import regex

from profiles.recall.words import UNSPACED

# About 200 word pieces of English. Small embedders were trained on 256 at most.
PASSAGE_CHARACTERS = 900
# Scripts without spaces take about a word piece for each character.
UNSPACED_PASSAGE_CHARACTERS = 240

_UNSPACED_RUN = regex.compile(rf"[{UNSPACED}]+")
_VISIBLE = regex.compile(r"\S")
# Best place to cut first: a paragraph, a sentence or line, a clause or word. Each is searched for from the right.
_BREAKS = [regex.compile(pattern) for pattern in (r"(?r)\n\r?\n", r"(?r)[.!?]\s|[\n。！？]", r"(?r)[\s，、；,;]")]
# A cut through unbroken text repeats this much, so that the word it falls in stays whole on one side.
_OVERLAP = 24


def spans(text: str) -> list[tuple[int, int]]:
    """Start and end offsets of each passage: one for an ordinary message, none for blank text."""
    found = []
    position = 0
    while visible := _VISIBLE.search(text, position):
        start = visible.start()
        end, position = _cut(text, start)
        found.append((start, end))
    if len(found) == 1 and len(text) <= PASSAGE_CHARACTERS:
        return [(0, len(text))]
    return [(start, start + len(text[start:end].rstrip())) for start, end in found]


def _cut(text: str, start: int) -> tuple[int, int]:
    """Where the passage that begins at `start` ends, and where the next begins."""
    unspaced = sum(map(len, _UNSPACED_RUN.findall(text, start, start + PASSAGE_CHARACTERS)))
    size = UNSPACED_PASSAGE_CHARACTERS if unspaced > UNSPACED_PASSAGE_CHARACTERS else PASSAGE_CHARACTERS
    limit = start + size
    if limit >= len(text):
        return len(text), len(text)
    for pattern in _BREAKS:
        if found := pattern.search(text, start + size // 2, limit):
            return found.end(), found.end()
    return limit, limit - _OVERLAP
