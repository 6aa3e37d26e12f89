"""Gists, and searching them and their events.

A gist is a note, or a profile row that came with an event. With no model set, messages stand in for them.
"""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from uuid import UUID

from django.utils.timezone import now

from memobase import sql
from memobase.access import Access
from memobase.conf import config
from memobase.models import EndUser
from memobase.tokens import count_tokens
from profiles.models import Kind
from profiles.recall import hits
from profiles.recall.mirror import Shelf
from profiles.recall.schemas import MAX_RESULTS
from profiles.recall.scope import Scope
from profiles.recall.search import find
from profiles.v1 import events
from profiles.v1.caching import until_next_write

# As many as a context shows.
NEWEST = 60
MAX_DAYS = 365_000
# Matches are dropped after ranking for their age or their event, so more are asked for than are wanted.
_SPARE_MATCHES = 3
_EXCERPT_CHARACTERS = 600
# Imported gists bring their own dash. A minus sign is not one.
_BULLETED = re.compile(r"-(?!\d)")

_MESSAGES = """
    blobs_message s
    JOIN blobs_generalblob b ON b.id = s.blob_id
    LEFT JOIN buffer_bufferzone z ON z.blob_id = s.blob_id
    LEFT JOIN profiles_eventblob l ON l.blob_id = s.blob_id
"""
# A message is left out once its event has been deleted or rewritten, or a memory of it forgotten.
_STILL_SPEAKS = "NOT s.muted AND (l.event_id IS NOT NULL OR z.status <> 'done')"
_ORIGINS = f"""
    SELECT id, event_id, created_at, updated_at FROM profiles_memory WHERE id = ANY(%(memories)s::uuid[])
    UNION ALL
    SELECT s.id, l.event_id, b.created_at, b.created_at FROM {_MESSAGES}
    WHERE s.id = ANY(%(messages)s::uuid[]) AND {_STILL_SPEAKS}
"""  # noqa: S608
_NEWEST_NOTES = f"""
    SELECT id, content, NULL, event_id, created_at, updated_at, expires_at FROM profiles_memory
    WHERE user_id = %s AND kind = 'note' AND state = 'current' AND NOT private AND namespace IN ('default', 'global')
        AND (expires_at IS NULL OR expires_at > now())
    ORDER BY created_at DESC, id LIMIT {NEWEST}
"""  # noqa: S608
_NEWEST_MESSAGES = f"""
    SELECT s.id, left(s.text, {_EXCERPT_CHARACTERS}), s.speaker, l.event_id, b.created_at, b.created_at
    FROM {_MESSAGES}
    WHERE s.user_id = %s AND s.namespace IN ('default', 'global') AND s.text <> '' AND {_STILL_SPEAKS}
    ORDER BY s.seq DESC LIMIT {NEWEST}
"""  # noqa: S608


@dataclass
class Gist:
    id: UUID
    content: str
    speaker: str | None
    event_id: UUID | None
    created_at: datetime
    updated_at: datetime
    expires_at: datetime | None = None
    # The cosine, or where there is no vector, a figure that grows with the share of the query's words that it holds.
    similarity: float = 0
    has_vector: bool = False

    @cached_property
    def line(self) -> str:
        text = self.content if self.speaker in (None, "user") else f"{self.speaker}: {self.content}"
        text = " ".join(text.splitlines())
        return text if _BULLETED.match(text) else f"- {text}"

    @cached_property
    def tokens(self) -> int:
        return count_tokens(self.line)


def days_ago(days: int) -> datetime:
    return now() - timedelta(days=max(min(days, MAX_DAYS), -1))


@until_next_write
def _newest(user: EndUser) -> list[Gist]:
    rows = sql.run(_NEWEST_NOTES, [user.pk]) + ([] if config.has_llm else sql.run(_NEWEST_MESSAGES, [user.pk]))
    return sorted((Gist(*row) for row in rows), key=lambda gist: gist.created_at, reverse=True)[:NEWEST]


def newest_gists(user: EndUser, since: datetime) -> list[Gist]:
    """Without profile rows, which a context shows anyway."""
    moment = now()
    return [g for g in _newest(user) if g.created_at > since and (g.expires_at is None or g.expires_at > moment)]


def matching_gists(
    access: Access,
    user: EndUser,
    query: str,
    *,
    limit: int,
    since: datetime,
    threshold: float | None,
    with_messages: bool = False,
) -> list[Gist]:
    """In the order of the one ranking."""
    with_messages = with_messages or not config.has_llm

    def is_gist(shelf: Shelf) -> bool:
        return with_messages if shelf.kind == "message" else shelf.kind == Kind.NOTE or shelf.has_event

    # The index dates a message by when it was said. Here its age counts from its arrival.
    scope = Scope(access, only=is_gist, created_since=None if with_messages else since)
    wanted = min(limit * _SPARE_MATCHES if with_messages else limit, MAX_RESULTS)
    matches = find(user, query, scope, zone=user.zone, limit=wanted, min_similarity=threshold) if wanted else []
    if not matches:
        return []
    ids: dict[str, list[str]] = {"messages": [], "memories": []}
    for item, _ in matches:
        ids["messages" if item.kind == "message" else "memories"].append(item.id.hex)
    arrays = {name: "{" + ",".join(values) + "}" for name, values in ids.items()}
    origins = {row[0]: row[1:] for row in sql.run(_ORIGINS, arrays, binary=True) if row[2] > since}

    # A threshold is meant for cosines, so a match by words passes it: its share is spread over the range above.
    floor = min(max(threshold or 0, 0), 1)
    gists: dict[UUID, Gist] = {}
    for item, ranked in matches:
        if item.id in origins and item.id not in gists:
            gist = gists[item.id] = Gist(item.id, item.content, item.speaker, *origins[item.id])
            gist.has_vector = ranked.similarity is not None
            by_words = floor + (1 - floor) * min(ranked.word_share, 1)
            gist.similarity = by_words if ranked.similarity is None else ranked.similarity
    hits.record(user, [item for item, ranked in matches if item.id in gists and ranked.is_relevant])
    return list(gists.values())


def most_similar_first(gists: list[Gist]) -> list[Gist]:
    return sorted(gists, key=lambda gist: -gist.similarity)


def search_gists(access: Access, user: EndUser, query: str, count: int, threshold: float, days: int) -> list[Gist]:
    """The ranking chooses them. They are listed by similarity, which is what Memobase's callers can check."""
    found = matching_gists(access, user, query, limit=count, since=days_ago(days), threshold=threshold)
    return most_similar_first([gist for gist in found if gist.similarity > threshold][:count])


def search_events(
    access: Access, user: EndUser, query: str, count: int, threshold: float, days: int
) -> list[events.Event]:
    """An event is as similar as the best of its memories and messages."""
    limit = max(count * _SPARE_MATCHES, NEWEST)
    found = matching_gists(
        access, user, query, limit=limit, since=days_ago(MAX_DAYS), threshold=threshold, with_messages=True
    )
    best: dict[UUID, float] = {}
    for gist in found:
        if gist.event_id and gist.similarity > threshold:
            best[gist.event_id] = max(gist.similarity, best.get(gist.event_id, -1))
    recent = events.newest_first(access, user).filter(created_at__gt=days_ago(days)).in_bulk(list(best))
    chosen = [event_id for event_id in best if event_id in recent][:count]
    return [events.show(recent[pk], best[pk]) for pk in sorted(chosen, key=lambda pk: -best[pk])]
