"""The one ranking: a weighted sum of signals.

Cheap evidence is gathered for every row. The best rows and their neighbours are then scored in full.
"""

from datetime import datetime
from typing import NamedTuple

import numpy as np

from memobase.embeddings import Vector
from profiles.models import MemoryType
from profiles.recall import signals
from profiles.recall.mirror import Mirror
from profiles.recall.postings import Array
from profiles.recall.query import Query
from profiles.recall.traits import Trait

WEIGHTS = {
    # Fitted on LoCoMo and rounded. tests/benchmarks/recall.py shows what each earns.
    "words": 0.45,
    "meaning": 0.6,
    "nearby_words": 1.15,
    "nearby_meaning": 0.45,
    "speaker": 2.6,
    "time": 5.0,
    "substance": 0.6,
    # Set by judgement. A text with every word of the query must not lose to its neighbour or to a near meaning.
    "exact": 1.5,
    "entities": 0.4,
    # A memory has no neighbours to gain from, and says in one line what its messages say in several.
    "distilled": 0.8,
    # These order results of like relevance, and are too small to bury an answer.
    "importance": 0.8,
    "recency": 0.25,
    "decision": 0.15,
    "feedback": 1.2,
    "unused": -0.2,
    # Fitted too. reranking.py fills it in afterwards.
    "reranker": 0.5,
}
SEEDS = 96
RECENCY_DAYS = 180
UNUSED_DAYS = 90
# Messages on each side that count as nearby, and what is left of a word's score after each step.
_REACH, _FADE = 4, 0.85
_SEED_REACH = 2
_FADES = (_FADE ** np.abs(np.arange(-_REACH, _REACH + 1))).astype(np.float32)[:, None]
# An answer seldom repeats the words of its question, so it inherits them. Later messages of its turn get less.
_ANSWER_SHARE = 0.8
_ANSWER_SHARES = (_ANSWER_SHARE * 0.6 ** np.arange(_REACH)[::-1, None]).astype(np.float32)
# Sums the changes of speaker between each earlier message and the row itself.
_CHANGES_SINCE = np.triu(np.ones((_REACH, _REACH), np.float32))
# Substance lifts only a row that has something to do with the query itself.
_OFF_TOPIC_SUBSTANCE = -0.5
_ENTITY_SOURCES = 3
_SAMPLE, _LOWEST = 4096, -1e30
_SHORT_WORDS, _FULL_LENGTH_WORDS = 5, 60
_RELEVANT_SHARE, _RELEVANT_COSINE = 0.15, 0.24


class Ranked(NamedTuple):
    entry_id: int
    # The message before it, or 0.
    previous_id: int
    score: float
    similarity: float | None
    # The share of the query that its own words hold, from 0 to 1.
    word_share: float
    # Whether it has to do with the query at all. The best of a user's rows may well not.
    is_relevant: bool
    shares: list[float]


def rank(
    mirror: Mirror,
    query: Query,
    vector: Vector | None,
    *,
    visible: Array,
    wanted: Array,
    limit: int,
    min_similarity: float | None = None,
) -> list[Ranked]:
    """The best of the `wanted` rows, best first. `shares` follows the order of `WEIGHTS`."""
    if not wanted.any():
        return []
    evidence = signals.gather(mirror, query, vector, visible)
    share, comparable, cosines = evidence.words.share, evidence.comparable, evidence.cosines
    if min_similarity is not None:
        wanted = wanted & np.where(comparable, cosines > min_similarity, share > 0)
    rows, linked = _candidates(mirror, query, evidence, visible, wanted, max(SEEDS, 2 * limit))
    if not len(rows):
        return []

    values, relevant = _values(mirror, query, evidence, rows, linked)
    shares = np.array([values[name] for name in WEIGHTS], np.float64).T * list(WEIGHTS.values())
    scores = shares.sum(axis=1)
    best = _best(scores, limit)
    rows = rows[best]
    similarities = np.where(comparable[rows], np.minimum(cosines[rows], 1), np.array(None))
    ids, before = mirror["id"], mirror["previous"][rows]
    previous_ids = ids[before] * visible[before]
    columns = (ids[rows], previous_ids, scores[best], similarities, share[rows], relevant[best], shares[best])
    return list(map(Ranked, *(column.tolist() for column in columns)))


def _candidates(
    mirror: Mirror, query: Query, evidence: signals.Evidence, visible: Array, wanted: Array, count: int
) -> tuple[Array, Array]:
    """The best rows by their own evidence with those beside or linked to them, and what each gains by its links."""
    relevance = evidence.meaning * (WEIGHTS["meaning"] + WEIGHTS["nearby_meaning"])
    np.add.at(relevance, evidence.words.row, evidence.words.score * (WEIGHTS["words"] + WEIGHTS["nearby_words"]))
    rough, has_evidence = evidence.speaker * WEIGHTS["speaker"], evidence.comparable.copy()
    rough += relevance
    has_evidence[evidence.words.row] = True
    if query.times:
        rough += evidence.time * WEIGHTS["time"]
        has_evidence |= evidence.time > 0
    rough[~(wanted & has_evidence)] = -np.inf
    seeds = _best(rough, count)
    linked = _linked(mirror, seeds, relevance, visible)
    chosen = np.zeros(mirror.size, bool)
    chosen[_windows(mirror, seeds, _SEED_REACH)] = chosen[list(linked)] = True
    rows = (chosen & wanted).nonzero()[0]
    return rows, np.array([linked.get(row, 0) for row in rows.tolist()]) if linked else np.zeros(len(rows))


def _values(
    mirror: Mirror, query: Query, evidence: signals.Evidence, rows: Array, linked: Array
) -> tuple[dict[str, Array], Array]:
    """Each signal for these rows, and `Ranked.is_relevant`."""
    windows, share = _windows(mirror, rows, _REACH), evidence.words.share[rows]
    meanings = evidence.meaning[windows]
    meaning = meanings[_REACH]
    inheritance = _inheritance(mirror, windows)
    word_scores = _word_scores(evidence.words, windows, mirror.size)
    values = _standing(mirror, query, rows) | {
        "words": (word_scores[:, : _REACH + 1] * inheritance).max(axis=1).sum(axis=0),
        "meaning": meaning + _ANSWER_SHARE * ((meanings[: _REACH + 1] - meaning) * inheritance).max(axis=0),
        "nearby_words": (word_scores * _FADES).max(axis=1).sum(axis=0),
        "nearby_meaning": meanings.max(axis=0),
        "speaker": evidence.speaker[rows],
        "time": evidence.time[rows],
        "exact": share > 0.999,
        "entities": linked,
        "reranker": np.zeros(len(rows)),
    }
    off_topic = mirror["is_message"][rows] & (meaning <= 1) & (share == 0)
    np.minimum(values["substance"], _OFF_TOPIC_SUBSTANCE, out=values["substance"], where=off_topic)
    if query.times and not query.words:
        # "What did I do yesterday?" has no topic, and its vector is near to anything that anyone did.
        return values, values["time"] > 0
    matches = (share >= _RELEVANT_SHARE) | (evidence.cosines[rows] >= _RELEVANT_COSINE)
    answers_a_match = evidence.words.share[windows[_REACH - 1]] * inheritance[_REACH - 1] >= _RELEVANT_SHARE
    return values, matches | answers_a_match | (values["time"] >= 0.5) | (linked > 0)


def foremost(mirror: Mirror, rows: Array, now: datetime, count: int) -> Array:
    """The best of these rows when there is no query, best first."""
    standing = _standing(mirror, Query(now, "", []), rows)
    names = ("importance", "recency", "decision", "feedback", "unused")
    scores = np.sum([WEIGHTS[name] * standing[name] for name in names], axis=0)
    return rows[_best(scores, count)]


def _best(scores: Array, count: int) -> Array:
    """The places of the highest finite scores, best first. Of those that tie, the latest."""
    # No score below the best of a sample can be among the best of all, so few are left to compare.
    places = (scores >= _floor(scores[:: 1 + len(scores) // _SAMPLE], count)).nonzero()[0]
    places = places[scores[places] >= _floor(scores[places], count)]
    return places[scores[places].argsort(kind="stable")[: -count - 1 : -1]]


def _floor(scores: Array, count: int) -> float:
    """What a score must reach to be finite and among the `count` highest."""
    return max(np.partition(scores, -count)[-count] if len(scores) > count else _LOWEST, _LOWEST)


def _linked(mirror: Mirror, seeds: Array, relevance: Array, visible: Array) -> dict[int, float]:
    memories = seeds[~mirror["is_message"][seeds]]
    if not mirror.entities_of or not len(memories):
        return {}
    sources = memories[np.argsort(-relevance[memories])[:_ENTITY_SOURCES]].tolist()
    # A weak match links to nothing, or every query would pull in some cluster of memories.
    floor = max(float(relevance[seeds].max(initial=0)) / 2, 1)
    return signals.entity_evidence(mirror, {row: relevance[row] for row in sources if relevance[row] > floor}, visible)


def _windows(mirror: Mirror, rows: Array, reach: int) -> Array:
    """A column for each row: the messages before it, itself, and those after it."""
    windows = np.empty((2 * reach + 1, len(rows)), np.intp)
    windows[reach] = rows
    before, after = mirror["previous"], mirror["next"]
    for step in range(1, reach + 1):
        windows[reach - step] = before[windows[reach - step + 1]]
        windows[reach + step] = after[windows[reach + step - 1]]
    return windows


def _inheritance(mirror: Mirror, windows: Array) -> Array:
    """What each row takes from the messages up to itself: all of its own, and a share of the last turn's questions."""
    speakers = mirror["speaker"][windows[: _REACH + 1]]
    turns_back = _CHANGES_SINCE @ (speakers[:-1] != speakers[1:])
    asks = mirror["traits"][windows[:_REACH]] & Trait.ASKS.value > 0
    inheritance = np.ones(speakers.shape, np.float32)
    inheritance[:_REACH] = _ANSWER_SHARES * (asks & (turns_back == 1))
    return inheritance


def _word_scores(words: signals.WordEvidence, windows: Array, size: int) -> Array:
    """The score of each word at each place of each window."""
    slots = np.zeros(size, np.int32)
    slots[windows.ravel()] = np.arange(1, windows.size + 1)
    table = np.zeros((words.count, windows.size + 1), np.float32)
    table[words.word, slots[words.row]] = words.score
    return table.take(slots[windows], axis=1)


def _standing(mirror: Mirror, query: Query, rows: Array) -> dict[str, Array]:
    """What speaks for a row whatever the query's topic."""
    traits, is_message, now = mirror["traits"][rows], mirror["is_message"][rows], query.now.timestamp()
    length = np.minimum(np.maximum(mirror["length"][rows], _SHORT_WORDS), _FULL_LENGTH_WORDS)
    fullness = np.log(length / _FULL_LENGTH_WORDS) / 2
    substance = fullness + (traits & Trait.NAMES_SOMETHING.value > 0) - (traits & Trait.ENDS_BY_ASKING.value > 0)
    decisions = np.array([shelf.type == MemoryType.DECISION for shelf in mirror.shelves])
    return {
        "substance": substance * is_message,
        "distilled": ~is_message,
        "importance": mirror["importance"][rows] - 0.5,
        "recency": np.exp(np.minimum(mirror["at"][rows] - now, 0) / (RECENCY_DAYS * signals.DAY)),
        "decision": decisions[mirror["shelf"][rows]],
        "feedback": mirror["feedback"][rows],
        "unused": ~is_message & (mirror["used_at"][rows] < now - UNUSED_DAYS * signals.DAY),
    }
