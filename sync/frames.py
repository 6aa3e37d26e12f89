"""What one reader is told of a logged change. The log holds ids, so words and walls are looked up as they are today."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple, NotRequired
from uuid import UUID

from typing_extensions import TypedDict

from memobase import sql
from memobase.access import Access, is_private
from memobase.models import Action, Layer

DEFAULT_LAYERS = frozenset({Layer.MESSAGE, Layer.MEMORY, Layer.SCENE, Layer.PERSONA})
# Bounds the text that one reader holds at a time. A single larger change is still read, alone.
BATCH_BYTES = 1024 * 1024


class Frame(TypedDict):
    seq: int
    action: str
    layer: str
    id: UUID | None
    namespace: str
    version: int
    content: str | None
    at: datetime
    client: NotRequired[str]
    kind: NotRequired[str]
    key: NotRequired[str]
    expires_at: NotRequired[datetime]
    role: NotRequired[str]
    session: NotRequired[str]
    private: NotRequired[bool]
    archived: NotRequired[bool]
    user: NotRequired[str]


class Entry(NamedTuple):
    """A change, beside its item."""

    id: int
    transaction_id: int
    user: str
    seq: int
    action: str
    layer: str
    item_id: UUID | None
    version: int
    at: datetime
    namespace: str
    audience: list[str]
    previous_namespace: str
    previous_audience: list[str]
    # None when the item, or this wording of it, is gone.
    content: str | None
    client: str | None
    role: str | None
    session: str | None
    # The rest is set for a memory that still exists.
    kind: str | None
    key: str | None
    expires_at: datetime | None
    is_current: bool | None
    is_hidden: bool | None
    version_today: int | None
    namespace_today: str
    audience_today: list[str]


# LIMIT keeps each lateral join a look-up by key, whatever the planner believes of a table that has just grown.
_ENTRIES = """
    SELECT * FROM (
        SELECT *,
            sum(octet_length(content)) OVER (ORDER BY {order} ROWS UNBOUNDED PRECEDING EXCLUDE CURRENT ROW) AS held
        FROM (
            SELECT c.id, c.transaction_id, (SELECT external_id FROM memobase_enduser WHERE id = c.user_id), c.seq,
                c.action, c.layer, c.item_id, c.version, c.at,
                c.namespace, c.audience, c.previous_namespace, c.previous_audience,
                CASE WHEN m.version = c.version THEN m.content
                     ELSE coalesce(nullif(v.content, ''), s.text, e.summary) END AS content,
                coalesce(v.author, s.client), s.role, s.session,
                m.kind, m.key, m.expires_at, m.state = 'current' AND coalesce(m.expires_at > now(), true),
                m.state = 'hidden', m.version, m.namespace, m.audience
            FROM (SELECT * FROM memobase_change WHERE {condition} ORDER BY {order} LIMIT %(limit)s) c
            LEFT JOIN LATERAL (
                SELECT * FROM profiles_memory WHERE id = c.item_id AND c.layer <> 'message' LIMIT 1
            ) m ON true
            LEFT JOIN LATERAL (
                SELECT content, author FROM profiles_memoryversion
                WHERE memory_id = m.id AND version = c.version LIMIT 1
            ) v ON true
            LEFT JOIN LATERAL (
                SELECT said.text, said.role, said.session, blob.client
                FROM blobs_message said JOIN blobs_generalblob blob ON blob.id = said.blob_id
                WHERE said.id = c.item_id AND c.layer = 'message' AND blob.data IS NOT NULL LIMIT 1
            ) s ON true
            LEFT JOIN LATERAL (
                SELECT summary FROM profiles_userevent WHERE id = c.item_id AND c.layer = 'event' LIMIT 1
            ) e ON true
        ) entry
    ) measured
    WHERE coalesce(held, 0) < {budget} ORDER BY {order}
"""


def entries(condition: str, order: str, params: Mapping[str, Any]) -> list[Entry]:
    """The first `params["limit"]` changes that meet a condition, or fewer if their text is long."""
    statement = _ENTRIES.format(condition=condition, order=order, budget=BATCH_BYTES)
    return [Entry._make(row[:-1]) for row in sql.run(statement, params, binary=True)]


def frame_of(access: Access, entry: Entry, layers: Collection[str] = DEFAULT_LAYERS) -> Frame | None:
    """None when the reader is not to know of it, or when a later `delete` is all that is left to tell."""
    if entry.layer == Layer.USER:
        is_told = entry.action == Action.DELETE or (access.is_project_key and Layer.USER in layers)
        return _bare(entry, entry.action, "") if is_told else None
    if entry.layer not in layers:
        return None

    was_moved = bool(entry.previous_namespace)
    saw_before = was_moved and access.sees(entry.previous_namespace, entry.previous_audience)
    if not access.sees(entry.namespace, entry.audience):
        return _bare(entry, Action.DELETE, entry.previous_namespace) if saw_before else None
    if entry.action == Action.DELETE:
        return _bare(entry, Action.DELETE, entry.namespace)
    if entry.content is None:
        return None
    frame = _bare(entry, Action.CREATE if was_moved and not saw_before else entry.action, entry.namespace)
    if entry.kind is None:
        return _filled(frame, entry, ("client", "role", "session"))
    return _of_memory(access, entry, frame)


def _of_memory(access: Access, entry: Entry, frame: Frame) -> Frame | None:
    if not access.sees(entry.namespace_today, entry.audience_today):
        return None
    if not entry.is_current:
        if entry.version != entry.version_today or entry.is_hidden:
            return None
        return frame | {"action": Action.DELETE, "archived": True}
    if is_private(entry.audience) or is_private(entry.audience_today):
        return frame | {"private": True}
    return _filled(frame, entry, ("client", "kind", "key", "expires_at"))


def _bare(entry: Entry, action: str, namespace: str) -> Frame:
    return Frame(
        seq=entry.seq,
        action=action,
        layer=entry.layer,
        id=entry.item_id,
        namespace=namespace,
        version=entry.version,
        content=None,
        at=entry.at,
    )


def _filled(frame: Any, entry: Entry, details: Sequence[str]) -> Frame:
    return frame | {"content": entry.content} | {name: value for name in details if (value := getattr(entry, name))}
