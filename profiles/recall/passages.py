"""Splitting a long message into passages that an embedder can read whole, and cutting one to fit."""

from collections import Counter
from collections.abc import Set
from itertools import accumulate

import regex

from memobase.tokens import clip, count_tokens
from profiles.recall.words import UNSPACED, words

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
# Where an excerpt may begin: at a word, or every few characters of unspaced text.
_PIECE = regex.compile(rf"[{UNSPACED}]{{1,8}}\s*|[^\s{UNSPACED}]{{1,64}}\s*")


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


def excerpt(text: str, asked: Set[str], tokens: int) -> str:
    """About so many tokens of a line, around the most of the `asked` words. With none of them, its start."""
    # The middle third holds the match, which leaves room for what leads to it and what follows.
    third = len(clip(text, tokens)) // 3
    start = _densest(text, asked, third) if asked else 0
    if start > third:
        space = text.find(" ", start - third, start)
        start = space + 1 if space >= 0 else start - third // 2
        text = "…" + text[start:]
    return text if count_tokens(text) <= tokens else clip(text, tokens - 1).rstrip() + "…"


def _densest(text: str, asked: Set[str], width: int) -> int:
    """Where the stretch of this width begins that holds the most of these words, the rare ones counting for more."""
    pieces = _PIECE.findall(text)
    starts = accumulate(map(len, pieces), initial=0)
    matched = {piece: asked & {*words(piece)} for piece in set(pieces)}
    hits = [(start, word) for start, piece in zip(starts, pieces, strict=False) for word in matched[piece]]
    totals, inside = Counter(word for _, word in hits), Counter[str]()
    best, best_start, first = 0.0, 0, 0
    for start, word in hits:
        inside[word] += 1
        while hits[first][0] < start - width:
            inside[hits[first][1]] -= 1
            first += 1
        if (score := sum(1 + 1 / totals[held] for held in +inside)) > best:
            best, best_start = score, hits[first][0]
    return best_start
