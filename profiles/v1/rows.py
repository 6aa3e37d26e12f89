"""Reading and editing profile rows: the current memories of the kind `profile`."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any
from uuid import UUID

from django.utils.timezone import now
from pydantic import BaseModel
from pydantic_core import from_json

from memobase import sql
from memobase.access import Access
from memobase.api.v1.wire import Errno
from memobase.changes import writing
from memobase.errors import Invalid, NotFound
from memobase.models import EndUser
from memobase.tokens import count_tokens
from profiles import editing, forgetting, reading, store
from profiles.models import Kind, Memory
from profiles.schemas import MAX_CONTENT_LENGTH, MemoryEdit
from profiles.v1.caching import until_next_write

SLOT_KEYS = ("topic", "sub_topic")
MAX_NAME_LENGTH = 256
# The author, in history, of what is written through this API.
AUTHOR = "v1"

_ROWS = """
    SELECT id, content, topic, sub_topic, meta, created_at, updated_at, expires_at, private, audience = '{}'
    FROM profiles_memory
    WHERE user_id = %s AND kind = 'profile' AND state = 'current' AND namespace IN ('default', 'global')
    ORDER BY updated_at DESC, id
"""


class Profile(BaseModel):
    id: UUID
    content: str
    created_at: datetime
    updated_at: datetime
    attributes: dict[str, Any]


@dataclass
class Row:
    id: UUID
    content: str
    topic: str
    sub_topic: str
    meta: str
    created_at: datetime
    updated_at: datetime
    expires_at: datetime | None
    private: bool
    open_to_model: bool

    @cached_property
    def line(self) -> str:
        slot = f"{self.topic}::{self.sub_topic}: " if self.topic or self.sub_topic else ""
        return " ".join(f"{slot}{self.content}".splitlines())

    @cached_property
    def tokens(self) -> int:
        return count_tokens(self.line)

    @cached_property
    def shown(self) -> Profile:
        names = {key: name for key in SLOT_KEYS if (name := getattr(self, key))}
        return Profile(**vars(self), attributes=names | from_json(self.meta) | names)


@until_next_write
def _stored_rows(user: EndUser) -> list[Row]:
    return [Row(*values) for values in sql.run(_ROWS, [user.pk])]


def rows_of(user: EndUser) -> list[Row]:
    """Newest first, private ones too."""
    moment = now()
    return [row for row in _stored_rows(user) if row.expires_at is None or row.expires_at > moment]


def split_attributes(attributes: dict[str, Any]) -> tuple[dict[str, str], dict[str, Any]]:
    """The names of the slot, as far as they are text, and all the rest."""
    names = {key: name for key in SLOT_KEYS if isinstance(name := attributes.get(key), str) and name}
    return names, {key: value for key, value in attributes.items() if key not in names}


def _fields(content: str, attributes: dict[str, Any] | None) -> dict[str, Any]:
    if len(content) > MAX_CONTENT_LENGTH:
        raise Invalid(f"content: at most {MAX_CONTENT_LENGTH:,} characters.")
    if attributes is None:
        return {"content": content}
    names, meta = split_attributes(attributes)
    if any(len(name) > MAX_NAME_LENGTH for name in names.values()):
        raise Errno(520, f"attributes: a topic or sub_topic has at most {MAX_NAME_LENGTH} characters.")
    return {"content": content, "meta": meta, **dict.fromkeys(SLOT_KEYS, ""), **names}


def add_row(access: Access, user: EndUser, content: str, attributes: dict[str, Any] | None) -> Memory:
    """Names are kept as given, and a slot may get a second row. The next flush that touches it merges them."""
    if not all(isinstance((attributes or {}).get(key), str) for key in SLOT_KEYS):
        raise Errno(520, "attributes: topic and sub_topic are both needed, as text.")
    row = Memory(**_fields(content, attributes), kind=Kind.PROFILE, namespace=access.writable())
    row.private = editing.holds_secret(access.project, row)
    with writing(user) as write:
        return store.add(write, row, author=AUTHOR)


def _find(access: Access, user: EndUser, row_id: UUID) -> Memory | None:
    return reading.memories(access, user).current().filter(pk=row_id, kind=Kind.PROFILE).first()


def update_row(access: Access, user: EndUser, row_id: UUID, content: str, attributes: dict[str, Any] | None) -> None:
    """Does nothing if there is no such row."""
    fields = _fields(content, attributes)
    with writing(user):
        if row := _find(access, user, row_id):
            # v1 has no `private`, so taking the secret out has to lift what putting it in caused.
            if editing.holds_secret(access.project, row):
                fields["private"] = False
            edit = MemoryEdit.model_construct(version=row.version, **fields)
            editing.edit_memory(access, user, row_id, edit, author=AUTHOR)


def delete_row(access: Access, user: EndUser, row_id: UUID) -> None:
    if not _find(access, user, row_id):
        raise NotFound("There is no such profile row.")
    forgetting.forget_memory(access, user, row_id)
