"""Keyed memories through which agents share task state. The user's lock makes each write atomic."""

import hashlib
from datetime import datetime
from typing import Any

from pydantic import Field

from memobase.access import Access, Namespace
from memobase.changes import writing
from memobase.errors import Conflict, NotFound
from memobase.models import EndUser
from memobase.schemas import Input
from memobase.text import ShortText
from memobase.users import ensure_user
from profiles import editing, reading, store
from profiles.models import Kind, Memory
from profiles.models.memories import MemoryQuerySet
from profiles.schemas import Content, MemoryEdit, MemoryOut, Names, NewMemory, Ttl, TypeName


class EntryWrite(Input):
    """`content` and `ttl` are always replaced. Other fields that are left out stay as they are."""

    content: Content
    namespace: Namespace | None = None
    version: int | None = Field(None, ge=0, description="Write only at this version. 0 means only if the key is free.")
    ttl: Ttl | None = None
    type: TypeName | None = None
    visible_to: Names | None = None
    meta: dict[str, Any] | None = None
    client: ShortText | None = None


def entries(access: Access, user: EndUser, *, namespace: str | None = None, prefix: str = "") -> MemoryQuerySet:
    """With no namespace named, the board is the one that the caller's writes go to."""
    board = access.narrowed([namespace or access.home()])
    # The unique index holds only rows with a key, and is used only by a query that says so.
    keyed = reading.memories(board, user).exclude(key="")
    return keyed.current().filter(kind=Kind.BLACKBOARD, key__startswith=prefix)


def get_entry(access: Access, user: EndUser, key: str, *, namespace: str | None = None) -> Memory:
    entry = _find(access, user, key, namespace)
    if entry is None:
        raise NotFound("There is no such key.")
    return entry


def set_entry(access: Access, user: EndUser, key: str, new: EntryWrite) -> Memory:
    namespace = access.writable(new.namespace)
    fields = new.model_dump(exclude={"namespace", "version", "client"}, exclude_none=True)
    fresh = NewMemory(**fields, key=key, namespace=namespace, client=new.client)
    with writing(ensure_user(user)) as write:
        entry = _find(access, write.user, key, namespace)
        _require_version(entry, new.version)
        if entry is None:
            # Above every version that the key has had, so whoever held it before cannot pass for its new holder.
            return editing.create_memory(access, write.user, fresh, version=write.seq + 1)
        edit = MemoryEdit(**fields | {"ttl": new.ttl}, version=entry.version)
        return editing.edit_memory(access, write.user, entry.pk, edit, author=fresh.client or "")


def delete_entry(
    access: Access, user: EndUser, key: str, *, namespace: str | None = None, version: int | None = None
) -> None:
    """Nothing is ever derived from an entry, so there is nothing else to forget."""
    namespace = access.writable(namespace)
    with writing(user) as write:
        entry = get_entry(access, user, key, namespace=namespace)
        _require_version(entry, version)
        store.remove(write, [entry])


def state_of(board: MemoryQuerySet) -> tuple[str, datetime | None]:
    """A digest of these entries, and when the first of them expires."""
    rows = list(board.order_by("key").values_list("pk", "version", "expires_at"))
    digest = hashlib.blake2b(repr(rows).encode(), digest_size=8).hexdigest()
    return digest, min((expiry for *_, expiry in rows if expiry), default=None)


def _find(access: Access, user: EndUser, key: str, namespace: str | None) -> Memory | None:
    return entries(access, user, namespace=namespace).filter(key=key).first()


def _require_version(entry: Memory | None, expected: int | None) -> None:
    if entry is None and expected:
        raise Conflict("This key is not set, or has expired.", current=None)
    if entry is not None and expected not in (None, entry.version):
        detail = f"The key is at version {entry.version}, not {expected}." if expected else "This key is taken."
        raise Conflict(detail, current=MemoryOut.model_validate(entry))
