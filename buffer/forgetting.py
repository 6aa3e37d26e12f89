"""Deleting messages, sessions, namespaces and users, with all that was derived from them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any
from uuid import UUID

from django.db.models import Min, QuerySet
from django.utils.timezone import now

from blobs.models import LIST_KEYS, GeneralBlob, Message
from buffer.models import BufferZone
from buffer.recording import drop_text
from memobase import sql
from memobase.access import GLOBAL, Access
from memobase.changes import Write, writing
from memobase.credentials import revoke
from memobase.errors import NotFound
from memobase.models import Action, EndUser, IdempotencyKey, Layer
from profiles import forgetting, store
from profiles.distill.asking import LINE_OVERHEAD_TOKENS
from profiles.models import IndexEntry, Kind, MemoryVersion, Source, UserEvent
from profiles.recall import indexing
from profiles.withdrawal import hiding
from profiles.withdrawal.telltales import mentions
from profiles.withdrawal.traces import drop_returned_context, withdraw_messages

# Rows handled at a time, which bounds the memory that a large deletion takes.
CHUNK = 2000


def forget_message(access: Access, user: EndUser, message_id: UUID) -> None:
    with writing(user) as write:
        found = access.visible(user.messages.filter(pk=message_id))
        namespace = found.values_list("namespace", flat=True).first()
        if namespace is None:
            raise NotFound("There is no such message.")
        access.writable(namespace)
        _forget_messages(write, found)


def forget_session(access: Access, user: EndUser, session: str) -> None:
    """In every namespace that the caller reads. If they may not write one of those, nothing is deleted."""
    with writing(user) as write:
        blobs = access.visible(user.blobs.filter(session=session))
        namespaces = list(blobs.values_list("namespace", flat=True).distinct())
        if not session or not namespaces:
            raise NotFound("There is no such session.")
        for namespace in namespaces:
            access.writable(namespace)
        forgetting.erase(write, list(user.memories.filter(kind=Kind.SUMMARY, key=session, namespace__in=namespaces)))
        _forget_messages(write, user.messages.filter(session=session, namespace__in=namespaces))
        _remove_blobs(write, blobs)


def forget_namespace(access: Access, user: EndUser, namespace: str) -> None:
    """A client token leaves the memories that it may not see, unless they were worded from the messages."""
    access.writable(namespace)
    with writing(user) as write:
        # A context does not say which namespaces it drew on, so every one that came back since is cut out.
        rows: list[QuerySet[Any]] = [user.blobs.filter(namespace=namespace), user.memories.filter(namespace=namespace)]
        if starts := [start for each in rows if (start := each.aggregate(at=Min("created_at"))["at"])]:
            drop_returned_context(user.blobs.filter(created_at__gte=min(starts)).exclude(namespace=namespace))
        # Everything that was derived here goes too, so only what has been moved out needs tracing.
        for memories in _chunks(write, access.visible(user.memories.filter(namespace=namespace)).defer("content")):
            store.remove(write, memories)
        for events in _chunks(write, user.events.filter(namespace=namespace).only("namespace")):
            forgetting.remove_events(write, events)
        messages = user.messages.filter(namespace=namespace)
        _forget_messages(write, messages.filter(pk__in=Source.objects.filter(memory__user=user).values("message")))
        for chunk in _chunks(write, messages.only("namespace")):
            _remove_messages(write, chunk)
        _remove_blobs(write, user.blobs.filter(namespace=namespace))
        left_behind = MemoryVersion.objects.filter(memory__user=user, namespace=namespace)
        access.visible(left_behind).exclude(memory__namespace=namespace).delete()
        user.jobs.filter(namespace=namespace).exclude(kind=hiding.REBUILD_JOB).delete()
        write.removed_entries = True


def forget_user(access: Access, user: EndUser) -> None:
    """Only an emptied row stays, so that `seq` never restarts."""
    access.require_project_key()
    access.require_user(user)
    with writing(user) as write:
        for token in user.tokens.all():
            revoke(token)
        # Rows that others point to come after those, so that no one deletion cascades far.
        tables: list[QuerySet[Any]] = [user.index_entries.all(), Source.objects.filter(memory__user=user)]
        tables += [user.memories.all(), user.messages.all(), *_owned_rows(user)]
        for rows in tables:
            for chunk in _chunks(write, rows.values_list("pk", flat=True)):
                rows.model.objects.filter(pk__in=chunk).only("pk").delete()
        write.removed_entries = True
        user.pruned_seq = write.log(Action.DELETE, Layer.USER, None, GLOBAL) - 1
        user.data, user.timezone, user.deleted_at = None, "", now()
        user.save(update_fields=["data", "timezone", "deleted_at", "pruned_seq"])


def _owned_rows(user: EndUser) -> Iterator[QuerySet[Any]]:
    """Of every table that names a user. Idempotency keys stay, so that a late retry does not bring the user back."""
    for relation in EndUser._meta.related_objects:
        if (model := relation.related_model) is not IdempotencyKey:
            yield model._base_manager.filter(**{relation.field.name: user})


def count_user_data(user: EndUser) -> dict[str, int]:
    """What deleting the user would remove."""
    return {name: getattr(user, name).count() for name in ("messages", "blobs", "memories", "events", "tokens")}


def discard_blobs(user: EndUser, blob_ids: Sequence[UUID]) -> None:
    """Drop raw text and its place in the buffer. Unlike forgetting, this keeps what was learnt from it."""
    with writing(user) as write:
        drop_text(write, blob_ids)
        user.buffer.filter(blob__in=blob_ids).delete()
        unused = user.blobs.filter(pk__in=blob_ids, event_link=None).exclude(messages__yields__isnull=False)
        GeneralBlob.objects.filter(pk__in=list(unused.values_list("pk", flat=True))).delete()


def _chunks(write: Write, rows: QuerySet[Any]) -> Iterator[list[Any]]:
    """The caller deletes each chunk before it asks for the next."""
    while chunk := list(rows[:CHUNK]):
        yield chunk
        # The log of a large deletion is not held until the end either. One change stays, so that it is announced.
        sql.insert(write.changes[:-1])
        del write.changes[:-1]


def _forget_messages(write: Write, messages: QuerySet[Message]) -> None:
    for chunk in _chunks(write, messages.select_related("blob").defer("blob__data", "blob__meta").order_by("-seq")):
        words = withdraw_messages(write, chunk)
        _remove_messages(write, chunk)
        by_blob = defaultdict(list)
        for message in chunk:
            by_blob[message.blob_id].append(message)
        blobs = GeneralBlob.objects.filter(pk__in=by_blob)
        _remove_blobs(write, blobs.filter(messages=None))
        for blob in blobs.iterator(chunk_size=20):
            _cut_out(blob, by_blob[blob.pk], words)


def _remove_messages(write: Write, messages: Sequence[Message]) -> None:
    for message in messages:
        write.log(Action.DELETE, Layer.MESSAGE, message.pk, message.namespace)
    indexing.unindex(write, IndexEntry.objects.filter(message__in=messages))
    Message.objects.filter(pk__in=[message.pk for message in messages]).only("pk").delete()


def _cut_out(blob: GeneralBlob, messages: Sequence[Message], words: set[str]) -> None:
    """The rest of the blob stays as it was sent."""
    if blob.data:
        for message in messages:
            blob.data[LIST_KEYS[blob.blob_type]][message.position] = None
    if mentions(blob.meta, words):
        blob.meta = None
    blob.save(update_fields=["data", "meta"])
    tokens = blob.messages.values_list("tokens", flat=True)
    BufferZone.objects.filter(blob=blob).update(token_size=sum(tokens) + LINE_OVERHEAD_TOKENS * len(tokens))


def _remove_blobs(write: Write, blobs: QuerySet[GeneralBlob]) -> None:
    """An event goes with its last blob."""
    for chunk in _chunks(write, blobs.values_list("pk", "event_link__event")):
        GeneralBlob.objects.filter(pk__in=[pk for pk, _ in chunk]).only("pk").delete()
        emptied = UserEvent.objects.filter(pk__in={event for _, event in chunk}, blob_links=None)
        forgetting.remove_events(write, list(emptied.only("namespace")))
