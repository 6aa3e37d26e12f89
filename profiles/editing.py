"""Memories written and edited directly, by a client or a person."""

import json
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.utils.timezone import is_naive, now

from memobase.access import GLOBAL, Access
from memobase.changes import Write, writing
from memobase.errors import Conflict, Forbidden
from memobase.masking import kinds_in
from memobase.masking.credentials import is_secret_field
from memobase.models import EndUser, Project
from memobase.users import ensure_user
from profiles import reading, store
from profiles.models import Kind, Memory, State
from profiles.schemas import MemoryEdit, MemoryOut, NewMemory
from profiles.withdrawal.hiding import detach
from profiles.withdrawal.traces import withdraw_memories

PLAIN_FIELDS = {"content", "type", "importance", "topic", "sub_topic", "entities", "private", "meta"}
WORDED_FIELDS = {"content", "topic", "sub_topic", "entities", "meta"}
# The reason of a version that changed neither words nor state.
ADJUSTED = "adjusted"


def holds_secret(project: Project, memory: Memory) -> bool:
    """A phone number is something people want remembered. A credential, card or ID must not reach a prompt."""
    kinds = set(project.masked_kinds) - {"phone"}
    # Read as text, because `mask_json` would take {"total_tokens": 12345678} for a credential.
    meta = json.dumps(memory.meta, ensure_ascii=False) if memory.meta else ""
    texts = filter(None, [memory.content, memory.topic, memory.sub_topic, *memory.entities, meta])
    # The key or sub-topic may be all that shows a value to be a password.
    is_labelled = "credential" in kinds and is_secret_field(memory.key or memory.sub_topic, memory.content)
    return is_labelled or any(kinds_in(text) & kinds for text in texts)


def _expiry(ttl: float | None) -> dict[str, Any]:
    return {"expires_at": now() + timedelta(seconds=ttl) if ttl else None, "expiry_is_firm": ttl is not None}


def create_memory(access: Access, user: EndUser, new: NewMemory, *, author: str = "", version: int = 1) -> Memory:
    memory = Memory(
        **new.model_dump(include={*PLAIN_FIELDS, "key", "about", "visible_to"}, exclude_none=True),
        **_expiry(new.ttl),
        version=version,
        namespace=access.writable(new.namespace),
        client=access.writer(new.client),
        kind=Kind.BLACKBOARD if new.key else Kind.PROFILE if new.topic else Kind.NOTE,
    )
    memory.private = new.private or holds_secret(access.project, memory)
    with writing(ensure_user(user)) as write:
        if memory.key:
            _free_key(write, access, memory)
        return store.add(write, memory, author=author or memory.client)


def _free_key(write: Write, access: Access, new: Memory) -> None:
    holders = write.user.memories.filter(namespace=new.namespace, kind=Kind.BLACKBOARD, key=new.key)
    if holder := holders.current().first():
        current = MemoryOut.model_validate(holder) if access.sees(holder.namespace, holder.audience) else None
        raise Conflict("This key is taken.", current=current)
    store.remove(write, list(holders))


def editable(access: Access, user: EndUser, memory_id: UUID) -> Memory:
    memory = reading.memory(access, user, memory_id)
    access.writable(memory.namespace)
    return memory


def edit_memory(access: Access, user: EndUser, memory_id: UUID, edit: MemoryEdit, *, author: str = "") -> Memory:
    """Returns the memory as it now stands, which under `on_conflict: latest` may be without this edit."""
    author = author or access.client
    with writing(user) as write:
        memory, edited_at = editable(access, user, memory_id), _edit_time(edit, user)
        fields = _edited_fields(write, access, memory, edit)
        if edit.version != memory.version:
            if edit.on_conflict == "reject":
                detail = f"The memory is at version {memory.version}, not {edit.version}."
                raise Conflict(detail, current=MemoryOut.model_validate(memory))
            if edited_at < _last_edited_at(memory):
                _keep_loser(write, memory, fields, author, edited_at)
                return memory
        if _leaves_its_audience(memory, fields):
            withdraw_memories(write, [memory])
        elif "namespace" in fields:
            # Scenes and the persona rest on their own namespace alone.
            detach(write, [memory.pk])
        if not fields.keys() & {"content", "state"}:
            # It says nothing new, so it must not outrank a correction that is still in the buffer.
            return store.revise(write, memory, author=author, reason=ADJUSTED, **fields)
        said_at = max(edited_at, memory.said_at)
        reworded = fields.get("content", memory.content) != memory.content
        supersedes_at = said_at if reworded else None
        return store.revise(
            write, memory, author=author, reason="edited", supersedes_at=supersedes_at, said_at=said_at, **fields
        )


def _last_edited_at(memory: Memory) -> datetime:
    is_adjusted = memory.history.filter(version=memory.version, reason=ADJUSTED).exists()
    return memory.updated_at if is_adjusted else memory.said_at


def _leaves_its_audience(memory: Memory, fields: dict[str, Any]) -> bool:
    """Nothing is derived from a memory that is limited already, and every token reads `global`."""
    moves = fields.get("namespace", GLOBAL) != GLOBAL
    return not memory.audience and bool(moves or fields.get("private") or fields.get("visible_to"))


def _edit_time(edit: MemoryEdit, user: EndUser) -> datetime:
    """Never in the future, or a client with a fast clock would win every later conflict."""
    claimed = edit.edited_at or now()
    return min(claimed.replace(tzinfo=user.zone) if is_naive(claimed) else claimed, now())


def _keep_loser(write: Write, memory: Memory, fields: dict[str, Any], author: str, edited_at: datetime) -> None:
    # The losing words stay behind the walls that their author meant for them.
    walls = {name: fields.get(name, getattr(memory, name)) for name in ("namespace", "client", "private", "visible_to")}
    loser = Memory(pk=memory.pk, valid_from=memory.valid_from, **walls)
    store.keep_as_history(write, loser, fields.get("content", memory.content), author=author, said_at=edited_at)


def _edited_fields(write: Write, access: Access, memory: Memory, edit: MemoryEdit) -> dict[str, Any]:
    sent = edit.model_fields_set
    fields = edit.model_dump(include=PLAIN_FIELDS, exclude_none=True)
    if edit.archived is not None:
        fields["state"] = State.ARCHIVED if edit.archived else State.CURRENT
        if not edit.archived:
            fields |= {"valid_to": None, **(_expiry(None) if memory.has_expired else {})}
    if "ttl" in sent:
        fields |= _expiry(edit.ttl)
    if "about" in sent:
        fields["about"] = edit.about
    if "visible_to" in sent:
        fields["visible_to"] = edit.visible_to or []
    if edit.topic and memory.kind == Kind.NOTE:
        fields["kind"] = Kind.PROFILE
    is_own_secret = bool(edit.content)
    if fields.keys() & WORDED_FIELDS or edit.private is False:
        edited = Memory(key=memory.key, **{name: fields.get(name, getattr(memory, name)) for name in WORDED_FIELDS})
        if holds_secret(access.project, edited):
            fields["private"], is_own_secret = True, bool(edit.content or edit.meta)
    if fields.get("private") and not memory.private and is_own_secret:
        fields["client"] = access.client
    if edit.namespace not in (None, memory.namespace):
        fields |= {"namespace": access.writable(edit.namespace), "event": None}
        if memory.kind == Kind.BLACKBOARD:
            _free_key(write, access, Memory(namespace=fields["namespace"], key=memory.key))
        elif memory.kind not in store.FACT_KINDS:
            raise Forbidden(f"A {memory.kind} is derived within its namespace and cannot be moved.")
    return fields
