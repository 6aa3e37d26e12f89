"""Keeping this process's mirrors level with PostgreSQL, within a budget of memory."""

import threading
from collections import OrderedDict
from datetime import datetime
from typing import Any

from memobase import sql
from memobase.conf import config
from memobase.embeddings import get_embedder
from memobase.models import EndUser
from profiles.recall.mirror import Entry, Mirror, Shelf

# Entries fetched at a time, which bounds the memory that loading a large user takes.
_PAGE = 4000

_REVISIONS = "SELECT revision, removal_revision FROM memobase_enduser WHERE id = %s"
_IDS_AFTER = "SELECT ARRAY(SELECT id FROM profiles_indexentry WHERE user_id = %s AND revision > %s::bigint)"
ENTRIES_WITH_ITEMS = """
    profiles_indexentry e
    LEFT JOIN blobs_message s ON s.id = e.message_id
    LEFT JOIN profiles_memory m ON m.id = e.memory_id
    LEFT JOIN profiles_memoryversion v ON v.id = e.past_id
"""
_ENTRIES = f"""
    SELECT e.id, e.terms, CASE WHEN e.embedder = %(embedder)s THEN halfvec_send(e.vector) END,
        m.entities, s.session, s.role, s.speaker,
        coalesce(s.namespace, m.namespace), m.audience, coalesce(m.kind, 'message'), m.type,
        coalesce(m.state, 'current'), m.private, m.event_id IS NOT NULL, m.key <> '', v.namespace, v.audience,
        date_part('epoch', coalesce(s.at, v.valid_from, m.said_at)),
        date_part('epoch', coalesce(s.at, m.created_at)),
        date_part('epoch', greatest(s.at, m.updated_at, m.last_used_at)),
        date_part('epoch', coalesce(s.at, v.valid_from, m.valid_from)),
        date_part('epoch', coalesce(v.valid_to, least(m.valid_to, m.expires_at), 'infinity')),
        coalesce(coalesce(CASE WHEN v.id IS NULL THEN m.about END, e.about_from) - '0001-01-01'::date + 1, 0),
        coalesce(coalesce(CASE WHEN v.id IS NULL THEN m.about + 1 END, e.about_until) - '0001-01-01'::date + 1, 0),
        e.traits, coalesce(m.importance, 0.5), coalesce(m.feedback, e.feedback)
    FROM {ENTRIES_WITH_ITEMS}
    WHERE e.id = ANY(%(ids)s::bigint[]) AND e.user_id + 0 = %(user)s
    ORDER BY e.id
"""  # noqa: S608

_mirrors: OrderedDict[tuple[int, datetime], Mirror] = OrderedDict()
_lock = threading.Lock()


def current_mirror(user: EndUser, width: int | None = None) -> Mirror:
    """The user's mirror, holding every write committed before this call. A `width` picks among stored vectors."""
    if not user.exists:
        return Mirror("")
    embedder = get_embedder()
    name, key = embedder.name if embedder else "", (user.pk, user.created_at)
    with _lock:
        mirror = _mirrors.get(key)
        if mirror is None or mirror.embedder != name or mirror.is_void or width not in (None, mirror.width):
            mirror = _mirrors[key] = Mirror(name, width)
        _mirrors.move_to_end(key)
    with mirror.lock:
        if user.is_read_for_request and user.revision == mirror.revision:
            return mirror
        [(revision, removal_revision)] = sql.run(_REVISIONS, [user.pk]) or [(0, 0)]
        if revision == mirror.revision:
            return mirror
        # A database that was restored, or a standby that took over, can be behind its own copies.
        mirror.is_void = mirror.is_void or revision < mirror.revision
        if not mirror.is_void:
            _catch_up(mirror, user, revision, removal_revision)
    _evict()
    return current_mirror(user, width) if mirror.is_void else mirror


def _catch_up(mirror: Mirror, user: EndUser, revision: int, removal_revision: int) -> None:
    """Rows may be newer than `revision`. The next call then stores them again, which does no harm."""
    changed = sorted(_ids_after(user, mirror.revision))
    holds_rows = mirror.size > 1
    mirror.reserve(changed)
    for start in range(0, len(changed), _PAGE):
        params = {"user": user.pk, "ids": id_array(changed[start : start + _PAGE]), "embedder": mirror.embedder}
        if rows := sql.run(_ENTRIES, params, binary=True):
            mirror.store([_entry(row) for row in rows])
    if holds_rows and removal_revision > mirror.revision:
        mirror.keep_only(_ids_after(user, -1))
    mirror.revision = revision


def _ids_after(user: EndUser, revision: int) -> list[int]:
    return sql.run(_IDS_AFTER, [user.pk, revision], binary=True)[0][0]


def id_array(ids: list[int]) -> str:
    """An array literal. psycopg adapts a list several times more slowly, and prepares anew for each integer size."""
    return "{" + ",".join(map(str, ids)) + "}"


def _entry(row: tuple[Any, ...]) -> Entry:
    entry_id, terms, halfvec, entities, session, role, speaker = row[:7]
    namespace, audience, kind, type_, state, private, has_event, keyed, past_namespace, past_audience = row[7:17]
    past = None if past_namespace is None else (past_namespace, tuple(past_audience))
    shelf = Shelf(namespace, tuple(audience or ()), kind, type_, state, bool(private), has_event, bool(keyed), past)
    return Entry(entry_id, shelf, terms, halfvec, entities or (), session, role, speaker, row[17:])


def _evict() -> None:
    """Drop the least recently used. The latest stays whatever its size, or each search would load it again."""
    with _lock:
        excess = sum(mirror.nbytes for mirror in _mirrors.values()) - config.search_cache_megabytes * 2**20
        while excess > 0 and len(_mirrors) > 1:
            excess -= _mirrors.popitem(last=False)[1].nbytes
