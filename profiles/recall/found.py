"""From index entries back to the text that they point to."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import NamedTuple
from uuid import UUID

from memobase import sql
from memobase.access import Access
from memobase.models import EndUser
from profiles.recall.mirrors import ENTRIES_WITH_ITEMS, id_array
from profiles.recall.ranking import Ranked
from profiles.recall.scope import layer_of

_texts = sql.Lookup(f"""
    SELECT e.id, m.audience, coalesce(s.id, m.id), coalesce(m.kind, 'message'),
        coalesce(substr(s.text, e.start + 1, e."end" - e.start), v.content, m.content),
        coalesce(s.namespace, m.namespace), coalesce(s.at, v.valid_from, m.said_at),
        s.speaker, s.session, m.type, m.topic, m.sub_topic, m.key,
        CASE WHEN v.id IS NULL THEN m.about END, m.last_used_at
    FROM {ENTRIES_WITH_ITEMS}
    WHERE e.id = ANY(%s::bigint[]) AND e.user_id + 0 = %s AND (m.id IS NULL OR NOT m.private AND m.state <> 'hidden')
""")  # noqa: S608


@dataclass(slots=True)
class Found:
    """A passage of a message, or a whole memory."""

    id: UUID
    kind: str
    content: str
    namespace: str
    at: datetime
    speaker: str | None = None
    session: str | None = None
    type: str | None = None
    topic: str | None = None
    sub_topic: str | None = None
    key: str | None = None
    about: date | None = None
    last_used_at: datetime | None = None
    entry_id: int = 0

    @property
    def layer(self) -> str:
        return layer_of(self.kind)


class Match(NamedTuple):
    item: Found
    ranked: Ranked


def fetch(access: Access, user: EndUser, entry_ids: list[int]) -> dict[int, Found]:
    """In the order asked for, each memory once. Walls are checked again, since a write may have moved them."""
    rows = _texts(id_array(entry_ids), user.pk) if entry_ids else []
    by_entry = {row[0]: row for row in rows}
    found, memories = {}, set()
    for entry_id, audience, *fields in filter(None, map(by_entry.get, entry_ids)):
        item = Found(*fields)
        item.entry_id = entry_id
        if access.sees(item.namespace, audience or ()) and item.id not in memories:
            found[entry_id] = item
            if item.kind != "message":
                memories.add(item.id)
    return found
