"""Storing a batch of one user's records as they are, with their ids and times."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from django.db import transaction
from pydantic import ValidationError

from blobs.messages import ChatMessage
from blobs.models import BlobType, GeneralBlob, Message
from buffer import flushing, recording
from buffer.models import BufferZone, ImportedMessage, Status
from memobase import jobs, sql
from memobase.access import audience_of
from memobase.changes import Write, writing
from memobase.conf import config
from memobase.errors import Problem, describe
from memobase.models import Action, EndUser, Layer
from memobase.users import ensure_user
from profiles.models import EventBlob, Memory, MemoryVersion, Source, State, UserEvent
from profiles.recall import indexing
from profiles.withdrawal import hiding
from sync.transfer.identities import identify
from sync.transfer.records import BlobRecord, EventRecord, MarkRecord, MemoryRecord, Owned, Part, UserRecord

# The author of words whose own author is not known.
IMPORT = "import"


class Refused(Problem):
    """One record cannot be stored: it is damaged (422), or at odds with what the user has (409)."""

    def __init__(self, record: Part, detail: str, status: int = 422) -> None:
        super().__init__(detail)
        self.record, self.status = record, status


def adopt(user: EndUser, record: UserRecord) -> EndUser:
    """A user who exists keeps what they have set."""
    fields = {"data": record.data if user.data is None else user.data, "timezone": user.timezone or record.timezone}
    if not user.exists:
        fields |= {"created_at": record.created_at, "updated_at": record.updated_at}
    user = ensure_user(user)
    vars(user).update(fields)
    user.save(update_fields=list(fields))
    return user


@transaction.atomic(savepoint=False)
def load(user: EndUser, batch: Sequence[Owned]) -> int:
    """The records are of one type. Those that the user has already are left as they are. Returns how many were new."""
    loaders: dict[type, Any] = {BlobRecord: _blobs, EventRecord: _events, MemoryRecord: _memories, MarkRecord: _marks}
    with writing(user) as write:
        added = loaders[type(batch[0])](write, batch)
    # Moving a user's data is not a change of theirs.
    EndUser.objects.filter(pk=user.pk).update(updated_at=user.updated_at)
    return added


def _fields(record: Part, *left_out: str) -> dict[str, Any]:
    return {name: value for name, value in record if name not in ("record", *left_out)}


def _claim(record: Part, free: dict[UUID, UUID], own: UUID) -> UUID:
    if own not in free:
        raise Refused(record, f"the id {own} is used twice.")
    return free.pop(own)


def _named(record: Part, ours: dict[UUID, UUID], own: UUID, what: str) -> UUID:
    if own not in ours:
        raise Refused(record, f"it names the {what} {own}, which is not there.")
    return ours[own]


def _blobs(write: Write, batch: Sequence[BlobRecord]) -> int:
    blobs = identify(write.user, GeneralBlob, (record.id for record in batch))
    messages = identify(write.user, Message, (part.id for record in batch for part in record.messages or ()))
    entries = identify(write.user, BufferZone, (record.buffer.id for record in batch if record.buffer))
    new, unbuffered, waiting = [], [], set()
    for record in batch:
        if record.id in blobs.ours:
            if any(part.id not in messages.ours for part in record.messages or ()):
                raise Refused(record, "the user has this blob, but one of its messages has been deleted since.", 409)
            continue
        prepared = _prepared(write, record, _claim(record, blobs.free, record.id))
        _give_identities(record, prepared, messages.free)
        if record.buffer:
            state = _fields(record.buffer) | {"id": _claim(record, entries.free, record.buffer.id)}
            vars(prepared.buffer_entry).update(state)
            waiting.add((record.namespace, record.buffer.status))
        else:
            unbuffered.append(prepared.buffer_entry.pk)
        new.append(prepared)
    recording.store(write, new)
    BufferZone.objects.filter(pk__in=unbuffered).delete()
    for namespace, status in waiting:
        if status in (Status.IDLE, Status.PROCESSING):
            delay = config.buffer_flush_interval if status == Status.IDLE else 0
            jobs.schedule(flushing.JOB, write.user.pk, namespace, delay=delay)
    return len(new)


def _prepared(write: Write, record: BlobRecord, blob_id: UUID) -> recording.Record:
    blob = GeneralBlob(**_fields(record, "id", "messages", "buffer"), id=blob_id)
    if record.data is None:
        stubs = [
            Message(**_fields(part, "id", "feedback"), blob=blob, namespace=blob.namespace, session=blob.session)
            for part in record.messages or ()
        ]
        entry = BufferZone(blob_id=blob_id, namespace=blob.namespace, blob_type=blob.blob_type, token_size=0)
        return recording.Record(blob, stubs, [], entry)
    try:
        for message in record.data["messages"] if record.blob_type == BlobType.CHAT else ():
            if message is not None:
                ChatMessage.model_validate(message)
        return recording.prepare(write.user, blob)
    except ValidationError as error:
        raise Refused(record, f"data.messages: {describe(error)}") from None
    except (AttributeError, KeyError, TypeError, ValueError):
        raise Refused(record, f"data: it does not have the shape of a {record.blob_type} blob.") from None


def _give_identities(record: BlobRecord, prepared: recording.Record, free: dict[UUID, UUID]) -> None:
    if record.messages is None:
        return
    if [message.position for message in prepared.messages] != [part.position for part in record.messages]:
        raise Refused(record, "messages: their positions are not those of the messages in `data`.")
    stored = {}
    for message, part in zip(prepared.messages, record.messages, strict=True):
        stored[message.pk] = message, part.feedback
        message.pk = _claim(record, free, part.id)
        message.at, message.utc_offset, message.muted = part.at, part.utc_offset, part.muted
    for entry in prepared.index_entries:
        assert entry.message_id
        message, entry.feedback = stored[entry.message_id]
        entry.message_id = message.pk


def _events(write: Write, batch: Sequence[EventRecord]) -> int:
    events = identify(write.user, UserEvent, (record.id for record in batch))
    new = [record for record in batch if record.id not in events.ours]
    blobs = identify(write.user, GeneralBlob, (own for record in new for own in record.blob_ids)).ours
    linked = set(EventBlob.objects.filter(blob__in=blobs.values()).values_list("blob", flat=True))
    # Memories come later in the file, so these are the ids that they will get.
    named = identify(write.user, Memory, (c.id for record in new for c in record.profile_delta if c.id))
    memories = named.ours | named.free
    rows: list[Any] = []
    for record in new:
        fields = record.model_dump(exclude={"record", "blob_ids"})
        fields["id"] = _claim(record, events.free, record.id)
        for change in fields["profile_delta"]:
            change["id"] = change["id"] and str(memories[change["id"]])
            if not change["attributes"]:
                del change["attributes"]
        rows.append(event := UserEvent(**fields, user=write.user))
        for blob_id in (_named(record, blobs, own, "blob") for own in record.blob_ids):
            if blob_id in linked:
                raise Refused(record, f"the blob {blob_id} is part of another event.", 409)
            linked.add(blob_id)
            rows.append(EventBlob(blob_id=blob_id, event=event))
        write.log(Action.CREATE, Layer.EVENT, event.pk, event.namespace)
        if event.awaits_rebuild:
            jobs.schedule(hiding.REBUILD_JOB, write.user.pk, event.namespace)
    sql.insert(rows)
    return len(new)


def _memories(write: Write, batch: Sequence[MemoryRecord]) -> int:
    user = write.user
    memories = identify(user, Memory, (record.id for record in batch))
    new = [record for record in batch if record.id not in memories.ours]
    events = identify(user, UserEvent, (record.event_id for record in new if record.event_id)).ours
    cited = {
        of: identify(user, model, (part.id for record in new for part in record.sources if part.of == of)).ours
        for of, model in (("message", Message), ("memory", Memory))
    }
    holders = user.memories.filter(key__in={record.key for record in new if record.key})
    keys = set(holders.values_list("namespace", "kind", "key"))
    stored, sources = [], {}
    for record in new:
        if record.key and (record.namespace, record.kind, record.key) in keys:
            raise Refused(record, f"the user has another {record.kind} with its key.", 409)
        keys.add((record.namespace, record.kind, record.key))
        memory = Memory(**_fields(record, "id", "history", "sources"), id=_claim(record, memories.free, record.id))
        memory.user, memory.event_id = user, record.event_id and _named(record, events, record.event_id, "event")
        memory.audience = audience_of(client=memory.client, private=memory.private, visible_to=memory.visible_to)
        for part in record.sources:
            source_id = _named(record, cited[part.of], part.id, part.of)
            end = {"message_id" if part.of == "message" else "parent_id": source_id}
            sources[memory.pk, source_id] = Source(memory_id=memory.pk, worded=part.worded, **end)
        cited["memory"][record.id] = memory.pk
        stored.append((memory, _history(record, memory)))
    entries = [entry for memory, _ in stored for entry in indexing.memory_entries(memory, user)]
    indexing.stamp(write, entries)
    sql.insert([*(row for memory, history in stored for row in (memory, *history)), *sources.values(), *entries])
    for memory, history in stored:
        _announce(write, memory, has_past=any(version.valid_to for version in history))
    return len(new)


def _history(record: MemoryRecord, memory: Memory) -> list[MemoryVersion]:
    history = [MemoryVersion(**_fields(part), memory_id=memory.pk) for part in record.history]
    if history or memory.state == State.HIDDEN:
        return history
    shared = {name: getattr(memory, name) for name in ("version", "content", "namespace", "audience", "valid_from")}
    return [
        MemoryVersion(**shared, memory_id=memory.pk, author=IMPORT, reason="imported", created_at=memory.updated_at)
    ]


def _announce(write: Write, memory: Memory, *, has_past: bool) -> None:
    if memory.state == State.HIDDEN:
        hiding.schedule_rebuild(write, memory)
        return
    if has_past:
        hiding.index_history(write, memory)
    write.log(Action.CREATE, memory.layer, memory.pk, memory.namespace, memory.audience, version=memory.version)


def _marks(write: Write, batch: Sequence[MarkRecord]) -> int:
    marks = {record.mark for record in batch}
    marks -= set(write.user.imported_messages.filter(mark__in=marks).values_list("mark", flat=True))
    sql.insert(ImportedMessage(user=write.user, mark=mark) for mark in marks)
    return len(marks)
