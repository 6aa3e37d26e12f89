"""The evidence that is gathered for every row: words, meaning, speaker, time and entities."""

from dataclasses import dataclass
from datetime import date, datetime, time

import numpy as np

from memobase.embeddings import Vector
from profiles.recall import vectors
from profiles.recall.mirror import Mirror
from profiles.recall.postings import Array, Matches
from profiles.recall.query import Query
from profiles.recall.words import digest

DAY = 86_400
# BM25's k1 and b. Messages are short, and a longer one seldom says less about a word that it holds.
_SATURATION, _LENGTH_PENALTY = 0.9, 0.3
# Imaginary further rows, so that a word is rare, and a cosine unusual, on the same scale for a new user as for an old.
_UNSEEN_ROWS, _UNSEEN_COSINES, _USUAL_SPREAD = 100, 10, 0.1
# A row with no usable vector is taken to be as close in meaning as its words suggest.
_ASSUMED_DEVIATIONS = 3
_MINOR_WORD_SHARE = 0.2
# A long query is searched by its rarest words.
_MOST_WORDS = 48
# Someone else's message that holds a name is more often addressed to that person than about them.
_MENTION_SHARE = 0.15
# What happened on a date is often told in the days after it.
_TOLD_LATER_SHARE, _TOLD_LATER_DAYS = 0.7, 14
# "What shall I cook tonight?" is no request for all that was said today.
_ONGOING_SHARE = 0.28
_VAGUE_DATE_SHARE, _VAGUEST_DATE_DAYS = 0.5, 31
# An entity that this many memories share says nothing about any of them.
_COMMON_ENTITY = 50


@dataclass(frozen=True)
class WordEvidence:
    """`word`, `row` and `score` have an element for each match; `share` has one for each row."""

    count: int
    word: Array
    row: Array
    score: Array
    # How much of the query a row holds, from 0 to 1, where rare words count for more.
    share: Array


@dataclass(frozen=True)
class Evidence:
    words: WordEvidence
    comparable: Array
    cosines: Array
    meaning: Array
    speaker: Array
    time: Array


def gather(mirror: Mirror, query: Query, vector: Vector | None, visible: Array) -> Evidence:
    words = _word_evidence(mirror, query, visible)
    comparable, cosines, meaning = _meaning_evidence(mirror, vector, visible)
    assumed = words.row[~comparable[words.row]]
    meaning[assumed] = _ASSUMED_DEVIATIONS * words.share[assumed]
    speaker = _speaker_evidence(mirror, query, visible)
    return Evidence(words, comparable, cosines, meaning, speaker, _time_evidence(mirror, query))


def _word_evidence(mirror: Mirror, query: Query, visible: Array) -> WordEvidence:
    """BM25, divided by the root of the query's own weight so that long and short queries score alike."""
    asked = list(dict.fromkeys(query.words + query.minor_words))
    word, row, repeats = _find(mirror, asked, visible)
    rows_seen = np.count_nonzero(visible)
    holders = np.bincount(word, minlength=len(asked))
    rarity = np.log1p((rows_seen + _UNSEEN_ROWS - holders + 0.5) / (holders + 0.5), dtype=np.float32)
    rarity[len(query.words) :] *= _MINOR_WORD_SHARE
    whole_query = rarity[: len(query.words)].sum() or np.inf
    rarity[holders == 0] = 0
    if np.count_nonzero(rarity) > _MOST_WORDS:
        rarity[np.argsort(-rarity)[_MOST_WORDS:]] = 0
        word, row, repeats = (column[rarity[word] > 0] for column in (word, row, repeats))
    usual_length = max(float((mirror["length"] * visible).sum() / rows_seen), 1)
    damping = _SATURATION * (1 - _LENGTH_PENALTY + _LENGTH_PENALTY / usual_length * mirror["length"][row])
    score = (rarity * ((_SATURATION + 1) / max(rarity.sum(), 1) ** 0.5))[word] * repeats / (repeats + damping)
    shares, share = rarity / whole_query, np.zeros(mirror.size, np.float32)
    shares[len(query.words) :] = 0
    np.add.at(share, row, shares[word])
    return WordEvidence(int(np.count_nonzero(rarity)), ((rarity > 0).cumsum() - 1)[word], row, score, share)


def _meaning_evidence(mirror: Mirror, vector: Vector | None, visible: Array) -> tuple[Array, Array, Array]:
    """Which rows can be compared with the query, their cosines, and those in standard deviations from the mean."""
    if vector is None or len(vector) != mirror.width:
        return np.zeros(mirror.size, bool), np.zeros(mirror.size, np.float32), np.zeros(mirror.size, np.float32)
    usable = visible & (mirror["factor"] > 0)
    unusable, count = ~usable, int(np.count_nonzero(usable))
    cosines = vectors.cosines(vector, mirror["vector"], mirror["factor"])
    cosines[unusable] = 0
    # The mean includes one imaginary unrelated row, or a user's only vector could never stand out.
    deviations = cosines - cosines.sum() / (count + 1)
    deviations[unusable] = 0
    squares = np.einsum("i,i", deviations, deviations)
    deviations *= ((squares + _UNSEEN_COSINES * _USUAL_SPREAD**2) / (count + _UNSEEN_COSINES)) ** -0.5
    return usable, cosines, deviations


def _speaker_evidence(mirror: Mirror, query: Query, visible: Array) -> Array:
    if not query.speakers:
        return _nothing(mirror)
    shares = np.zeros(len(mirror.speakers), np.float32)
    shares[list(query.speakers)] = list(query.speakers.values())
    evidence = shares.take(mirror["speaker"], mode="clip")  # Skips the check of bounds.
    for name, share in query.names.items():
        rows = _find(mirror, [name], visible).row
        evidence[rows] = np.maximum(evidence[rows], share * np.where(mirror["is_message"][rows], _MENTION_SHARE, 1))
    return evidence


def _time_evidence(mirror: Mirror, query: Query) -> Array:
    """1 for a row that was said on the days that the query names, or that speaks of them."""
    if not query.times:
        return _nothing(mirror)
    said, evidence = mirror["at"], np.zeros(mirror.size, np.float32)
    earliest, latest = said[1:].min(), said[1:].max()
    dated = np.flatnonzero(mirror["about_from"] > 0)
    about_from, about_until = mirror["about_from"][dated], mirror["about_until"][dated]
    for mention in query.times:
        for first, after_last in mention.readings:
            start, end = _midnight(first, query.now), _midnight(after_last, query.now)
            told_until = end + (0 if mention.relative else _TOLD_LATER_DAYS * DAY)
            if start <= latest and told_until > earliest:
                rows = np.flatnonzero((said >= start) & (said < told_until))
                late = _TOLD_LATER_SHARE * (1 - (said[rows] - end) / (_TOLD_LATER_DAYS * DAY))
                within = _ONGOING_SHARE if query.words and start <= query.now.timestamp() < end else 1
                evidence[rows] = np.maximum(evidence[rows], np.where(said[rows] < end, within, late))
            overlaps = np.flatnonzero((about_from < after_last.toordinal()) & (about_until > first.toordinal()))
            rows, days = dated[overlaps], about_until[overlaps] - about_from[overlaps]
            precision = np.where(days <= (after_last - first).days, 1, _VAGUE_DATE_SHARE * (days <= _VAGUEST_DATE_DAYS))
            evidence[rows] = np.maximum(evidence[rows], precision)
    return evidence


def entity_evidence(mirror: Mirror, sources: dict[int, float], visible: Array) -> dict[int, float]:
    """Each source passes its score to the memories that share an entity with it, the fewer the more. One hop only."""
    passed: dict[int, float] = {}
    for source, score in sources.items():
        for entity in mirror.entities_of.get(source, ()):
            sharing = np.fromiter(mirror.rows_with_entity[entity] - {source}, np.intp)
            sharing = sharing[visible[sharing]]
            if len(sharing) < _COMMON_ENTITY:
                for row in sharing.tolist():
                    passed[row] = max(passed.get(row, 0), score / len(sharing) ** 0.5)
    return passed


def _nothing(mirror: Mirror) -> Array:
    """A zero for each row, in no memory."""
    return np.broadcast_to(np.float32(0), mirror.size)


def _find(mirror: Mirror, asked: list[str], visible: Array) -> Matches:
    matches = mirror.words.find(np.frombuffer(b"".join(map(digest, asked)), np.uint64))
    seen = visible[matches.row]
    return matches if seen.all() else Matches(*(column[seen] for column in matches))


def _midnight(day: date, now: datetime) -> float:
    return datetime.combine(day, time.min, now.tzinfo).timestamp()
