"""Which memories belong together, judged by their words, names and vectors. No model is asked."""

import math
from collections import Counter
from collections.abc import Sequence
from uuid import UUID

import numpy as np

from memobase import sql
from memobase.embeddings import get_embedder
from profiles.models import Memory
from profiles.recall import vectors
from profiles.recall.postings import Array
from profiles.recall.words import fold, telling_words

# The least mean likeness between a memory and the nearest few of a group.
THRESHOLD = 0.27
NEAREST = 3
NAME_WEIGHT = 2
# As if this many unrelated memories were there too, or what a new user's few have in common would count for nothing.
_ASSUMED_OTHERS = 12
_READ_CHARACTERS = 1000
_SAYS_NOTHING = frozenset(telling_words("user like love enjoy want plan 用户 喜欢"))

_VECTORS = """
    SELECT memory_id, halfvec_send(vector) FROM profiles_indexentry
    WHERE memory_id = ANY(%s) AND past_id IS NULL AND embedder = %s AND vector IS NOT NULL ORDER BY start DESC
"""


def gather(groups: Sequence[Sequence[Memory]], new: Sequence[Memory], loose: Sequence[Memory]) -> list[list[Memory]]:
    """What each group gains, in their order, followed by the groups that new memories found."""
    everyone = [*(member for group in groups for member in group), *new, *loose]
    likeness = _likeness(everyone)
    numbers = iter(range(len(everyone)))
    rows = [[next(numbers) for _ in group] for group in groups]
    free = list(numbers)
    for row in free[: len(new)]:
        if row not in free:
            continue
        free.remove(row)
        scores = [np.sort(likeness[row, group])[-NEAREST:].mean() if group else 0 for group in rows]
        partners = [other for other in free if likeness[row, other] >= THRESHOLD]
        if max(scores, default=0) >= THRESHOLD:
            rows[int(np.argmax(scores))].append(row)
        elif partners:
            rows.append([row, *partners])
            free = [other for other in free if other not in partners]
        else:
            free.append(row)
    first_free = len(everyone) - len(new) - len(loose)
    return [[everyone[row] for row in group if row >= first_free] for group in rows]


def _likeness(memories: Sequence[Memory]) -> Array:
    """Words alone decide for a memory with no vector, such as one in a script that the embedder cannot read."""
    by_words = _cosines(_word_weights(memories))
    stored = _stored_vectors(memories)
    rows = [row for row, memory in enumerate(memories) if memory.pk in stored]
    if rows:
        meanings = vectors.from_halfvecs([stored[memories[row].pk] for row in rows])
        # What all of a user's memories share, such as the user's name, makes no theme.
        meanings -= meanings.sum(axis=0) / (len(rows) + _ASSUMED_OTHERS)
        both = np.ix_(rows, rows)
        by_words[both] = np.maximum(by_words[both], (by_words[both] + 2 * _cosines(meanings)) / 3)
    return by_words


def _cosines(rows: Array) -> Array:
    unit = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-9)
    return unit @ unit.T


def _terms(memory: Memory) -> dict[str, int]:
    words = set(telling_words(memory.content[:_READ_CHARACTERS])) - _SAYS_NOTHING
    return dict.fromkeys(words, 1) | {f"@{fold(name)}": NAME_WEIGHT for name in memory.entities}


def _word_weights(memories: Sequence[Memory]) -> Array:
    terms = [_terms(memory) for memory in memories]
    counts = Counter(term for each in terms for term in each)
    columns = {term: column for column, term in enumerate(term for term, count in counts.items() if count > 1)}
    # Terms that nobody shares only lengthen their row, so each row keeps them in one column of its own.
    weights = np.zeros((len(memories), len(columns) + len(memories)), np.float32)
    for row, each in enumerate(terms):
        for term, weight in each.items():
            rarity = math.log((len(memories) + _ASSUMED_OTHERS) / max(counts[term], 2))
            weights[row, columns.get(term, len(columns) + row)] += (weight * rarity) ** 2
    return np.sqrt(weights)


def _stored_vectors(memories: Sequence[Memory]) -> dict[UUID, bytes]:
    embedder = get_embedder()
    found = sql.run(_VECTORS, [[memory.pk for memory in memories], embedder.name], binary=True) if embedder else []
    return {memory_id: halfvec for memory_id, halfvec in found if len(halfvec) == len(found[-1][1])}
