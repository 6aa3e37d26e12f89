"""L0: one transaction stores a blob, its messages, its index entries and its place in the buffer."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db import transaction
from django.utils.timezone import is_naive

from blobs.messages import utterances
from blobs.models import BlobType, GeneralBlob, Message
from blobs.returned import without_context
from buffer import flushing
from buffer.models import BufferZone
from memobase import sql, usage
from memobase.access import Access
from memobase.changes import Write, writing
from memobase.masking import mask, mask_json
from memobase.models import Action, EndUser, Layer
from memobase.tokens import count_tokens
from memobase.users import ensure_user
from profiles.distill.asking import LINE_OVERHEAD_TOKENS
from profiles.models import IndexEntry
from profiles.recall import indexing

MAX_DATING_LENGTH = 100


@dataclass(frozen=True)
class Record:
    """A blob and all the rows that go with it."""

    blob: GeneralBlob
    messages: list[Message]
    index_entries: list[IndexEntry]
    buffer_entry: BufferZone


def record(
    access: Access,
    user: EndUser,
    data: dict[str, Any],
    *,
    blob_type: str = BlobType.CHAT,
    namespace: str | None = None,
    session: str | None = None,
    client: str | None = None,
    meta: dict[str, Any] | None = None,
) -> Record:
    """Store validated data, in the shape that `blobs.messages.utterances` reads. The first write creates the user."""
    blob = GeneralBlob(
        blob_type=blob_type,
        namespace=access.writable(namespace),
        client=access.writer(client),
        session=session or "",
        data=data,
        meta=meta,
    )
    usage.require_quota(access.project)
    prepared = prepare(user, blob)
    with (
        transaction.atomic(savepoint=False),
        writing(ensure_user(user)) as write,
        flushing.arrival(write, blob.namespace),
    ):
        store(write, [prepared])
        usage.count(access.project, inserts=1)
    return prepared


def prepare(user: EndUser, blob: GeneralBlob) -> Record:
    """Mask, count and index an unsaved blob. This is the slow part, so it is done before the user's lock is taken."""
    kinds = user.project.masked_kinds
    if user.project.mask_before_storage:
        blob.data, blob.meta = mask_json(blob.data, kinds), mask_json(blob.meta, kinds)
    messages = []
    for said in utterances(blob.blob_type, blob.data or {}, kinds):
        # Context of ours that comes back stays in the blob alone: it is not something that was said.
        text = mask(without_context(said.text), kinds)
        messages.append(
            Message(
                blob=blob,
                position=said.position,
                namespace=blob.namespace,
                session=blob.session,
                role=said.role,
                speaker=mask(said.speaker, kinds),
                text=text,
                dated=said.dated and mask(said.dated, kinds)[:MAX_DATING_LENGTH],
                tokens=count_tokens(text),
                **_time_of(said.at or blob.created_at, user),
            )
        )
    buffer_entry = BufferZone(
        blob_id=blob.pk,
        namespace=blob.namespace,
        blob_type=blob.blob_type,
        token_size=sum(message.tokens + LINE_OVERHEAD_TOKENS for message in messages),
    )
    entries = [entry for message in messages for entry in indexing.message_entries(message, user)]
    return Record(blob, messages, entries, buffer_entry)


def _time_of(at: datetime, user: EndUser) -> dict[str, Any]:
    """An offset other than UTC's tells us the speaker's own day. A time without one is in the user's zone."""
    if is_naive(at):
        return {"at": at.replace(tzinfo=user.zone)}
    offset = at.utcoffset()
    return {"at": at, "utc_offset": int(offset.total_seconds()) if offset else None}


def store(write: Write, records: Sequence[Record]) -> None:
    rows: list[Any] = []
    for item in records:
        for message in item.messages:
            message.seq = write.log(Action.CREATE, Layer.MESSAGE, message.pk, message.namespace)
        item.buffer_entry.seq = write.seq
        rows += [item.blob, *item.messages, item.buffer_entry]
    for row in rows:
        row.user_id = write.user.pk
    entries = [entry for item in records for entry in item.index_entries]
    indexing.stamp(write, entries)
    sql.insert([*rows, *entries])


def drop_text(write: Write, blob_ids: Sequence[UUID]) -> None:
    """Leave empty stubs, so that sources and events still resolve and what was learnt stays."""
    messages = Message.objects.filter(user=write.user, blob__in=blob_ids, blob__data__isnull=False)
    for message_id, namespace in messages.order_by("seq").values_list("pk", "namespace"):
        write.log(Action.DELETE, Layer.MESSAGE, message_id, namespace)
    indexing.unindex(write, IndexEntry.objects.filter(message__in=messages))
    messages.update(text="", dated="", tokens=0)
    GeneralBlob.objects.filter(user=write.user, pk__in=blob_ids).update(data=None, meta=None)
