"""Finding copies that no source records.

A prompt shows more than the messages that a memory cites, so the model may write "Biscuit is ill" for "my dog is ill".
A word that only the withdrawn text held gives such a copy away.
"""

import sys
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import Any

import regex
from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast

from profiles.models import IndexEntry
from profiles.recall.words import UNSPACED, digest, telling_words

_RUN = regex.compile(rf"(?V1)([{UNSPACED}]+)|([[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED}]]{{3,}})")
# The model writes these without being told them: its names for the speakers, and the parts of a date.
_MODELS_OWN = regex.compile(r"user|assistant|用户|助手|\d{1,4}")
# With more words than this, PostgreSQL's regular expressions are slower than reading every row.
_MAX_ALTERNATIVES = 200


def spellings(text: str) -> set[str]:
    """The words as they are written. In unspaced scripts, each pair of characters."""
    found: set[str] = set()
    for unspaced, spaced in _RUN.findall(text.lower()):
        found.update([spaced] if spaced else map("".join, pairwise(unspaced)))
    return found


def telltales(texts: Iterable[str], elsewhere: Iterable[QuerySet[IndexEntry]]) -> set[str]:
    """The words of `texts` that no entry of `elsewhere` holds in any inflection."""
    forms = {
        word: {int.from_bytes(digest(form), sys.byteorder) for form in telling_words(word)}
        for word in set().union(*map(spellings, texts))
        if not _MODELS_OWN.fullmatch(word)
    }
    unseen: set[int] = set().union(*forms.values())
    packed = chain.from_iterable(entries.values_list("terms", flat=True).iterator() for entries in elsewhere)
    while unseen and (terms := next(packed, None)) is not None:
        unseen.difference_update(memoryview(terms).cast("Q"))
    return {word for word, digests in forms.items() if digests & unseen}


def mentions(value: Any, words: set[str]) -> bool:
    """Whether a text, or any text in a JSON value, holds one of the words."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return any(mentions(item, words) for item in value)
    return isinstance(value, str) and not words.isdisjoint(spellings(value))


def mentioning(rows: QuerySet[Any], field: str, words: set[str], *, select: str = "pk") -> Iterator[Any]:
    """`select` of each row whose text or JSON `field` holds one of the words."""
    if not words:
        return
    if len(words) <= _MAX_ALTERNATIVES:
        rows = rows.alias(as_text=Cast(field, TextField())).filter(as_text__iregex="|".join(words))
    for selected, value in rows.values_list(select, field).iterator(chunk_size=200):
        if mentions(value, words):
            yield selected
