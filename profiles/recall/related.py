"""Choosing the memories that a model should see beside a batch of messages."""

from contextlib import suppress
from uuid import UUID

import numpy as np
from django.utils.timezone import now

from blobs.models import Message
from memobase import sql
from memobase.access import Access
from memobase.embeddings import EmbeddingError, Vector, get_embedder, unit
from memobase.models import EndUser
from profiles.models import Kind
from profiles.recall import vectors
from profiles.recall.embedding import store_vectors
from profiles.recall.found import fetch
from profiles.recall.mirror import Mirror, Shelf
from profiles.recall.mirrors import current_mirror
from profiles.recall.postings import Array
from profiles.recall.query import Query
from profiles.recall.ranking import rank
from profiles.recall.scope import Scope
from profiles.recall.words import telling_words

_MOST_PASSAGES = 128
_PASSAGES = """
    SELECT e.id, place, e.start, e."end", CASE WHEN e.embedder = %s THEN halfvec_send(e.vector) END
    FROM unnest(%s::uuid[]) WITH ORDINALITY AS batch (message_id, place) JOIN profiles_indexentry e USING (message_id)
    ORDER BY place, e.start LIMIT %s
"""


def related_memory_ids(user: EndUser, namespace: str, messages: list[Message], limit: int) -> list[UUID]:
    """Current, unkeyed, unrestricted memories of one namespace, best first. Room that is left goes to the newest."""
    scope = Scope(Access(user.project, only=(namespace,)), only=_is_for_model)
    mirror = current_mirror(user)
    with mirror.lock:
        if not scope.wanted(mirror, scope.visible(mirror, now())).any():
            return []
    passages = _passages(user, messages, mirror.embedder)
    with mirror.lock:
        wanted = scope.wanted(mirror, scope.visible(mirror, now()))
        rows = np.flatnonzero(wanted)
        newest = rows[np.argsort(-mirror["at"][rows], kind="stable")[:limit]]
        best = _best_for(mirror, passages, wanted, limit)
        # What the last flush learnt may have no vector yet, and is what this batch is likeliest to correct.
        unembedded = mirror["id"][newest[mirror["factor"][newest] == 0][: limit // 4]].tolist()
        kept = limit - len(unembedded)
        entry_ids = list(dict.fromkeys([*best[:kept], *unembedded, *best[kept:], *mirror["id"][newest].tolist()]))
    return [item.id for item in fetch(scope.access, user, entry_ids).values()][:limit]


def _is_for_model(shelf: Shelf) -> bool:
    return shelf.kind in (Kind.NOTE, Kind.PROFILE) and not shelf.audience and not shelf.keyed


def _best_for(mirror: Mirror, passages: list[tuple[str, Vector | None]], wanted: Array, limit: int) -> list[int]:
    """Each passage searches by itself, because one vector for a batch would blur its topics."""
    scores: dict[int, float] = {}
    for text, vector in passages:
        query = Query(now(), text, telling_words(text))
        for ranked in rank(mirror, query, vector, visible=wanted, wanted=wanted, limit=limit):
            scores[ranked.entry_id] = max(ranked.score, scores.get(ranked.entry_id, -np.inf))
    return sorted(scores, key=lambda entry_id: -scores[entry_id])[:limit]


def _passages(user: EndUser, messages: list[Message], embedder_name: str) -> list[tuple[str, Vector | None]]:
    """Their texts and vectors. In a very large batch, the user's words go first."""
    ordered = sorted(messages, key=lambda message: message.role != "user")
    rows = sql.run(_PASSAGES, [embedder_name, [message.pk for message in ordered], _MOST_PASSAGES], binary=True)
    texts = {entry_id: ordered[place - 1].text[start:end] for entry_id, place, start, end, _ in rows}
    found = {entry_id: unit(vectors.from_halfvecs([halfvec])[0]) for entry_id, *_, halfvec in rows if halfvec}
    missing = [entry_id for entry_id in texts if entry_id not in found]
    if missing and (embedder := get_embedder()):
        with suppress(EmbeddingError):
            made = embedder.embed_passages([texts[entry_id] for entry_id in missing])
            found.update(zip(missing, made, strict=True))
            store_vectors(user, missing, made, embedder.name)
    return [(text, found.get(entry_id)) for entry_id, text in texts.items()]
