"""Where withdrawn words may have gone, and their removal from there. Callers hold an open write."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils.timezone import now

from blobs.models import GeneralBlob, Message
from blobs.returned import CLUE, without_context
from memobase import jobs
from memobase.changes import Write
from memobase.models import Action, Layer
from profiles import store
from profiles.models import IndexEntry, Kind, Memory, MemoryVersion, Source, UserEvent
from profiles.withdrawal import hiding
from profiles.withdrawal.telltales import mentioning, mentions, telltales

ERASED = "[erased]"


@dataclass(frozen=True)
class Trail:
    """The namespaces in which some words were open to the model, since when, and the words that give a copy away."""

    namespaces: set[str]
    since: datetime
    words: set[str]


def withdraw_messages(write: Write, messages: Sequence[Message]) -> set[str]:
    """Call it just before deleting them. Returns the words that they alone held."""
    ids, namespaces = [message.pk for message in messages], {message.namespace for message in messages}
    since = min(message.blob.created_at for message in messages)
    texts = [f"{message.speaker} {message.text}" for message in messages]
    trail = Trail(namespaces, since, telltales(texts, _other_origins(write, namespaces, since, ids)))

    cited = Source.objects.filter(message__in=ids)
    tainted = set(cited.filter(worded=True).values_list("memory", flat=True)) | _copies(write, trail)
    cited.delete()
    # An event that reworded one of these memories was written with that memory in its prompt.
    rewordings = Source.objects.filter(memory__in=tainted, memory__kind__in=store.FACT_KINDS, worded=True)
    events = _events_of(ids) | _events_of(rewordings.values("message"))
    _clear_record(write, trail, events, Memory.objects.filter(pk__in=tainted))
    hiding.hide(write, tainted, since)
    return trail.words


def withdraw_memories(write: Write, memories: Sequence[Memory]) -> None:
    """Call it just before deleting memories, or moving them behind other walls. Their messages stay, but are muted."""
    facts = [memory.pk for memory in memories if memory.kind in store.FACT_KINDS]
    ids = [memory.pk for memory in memories]
    said = Message.objects.filter(pk__in=Source.objects.filter(memory__in=facts).values("message"))
    said_ids = list(said.values_list("pk", flat=True))
    versions = MemoryVersion.objects.filter(memory__in=ids)
    open_versions = versions.filter(audience=[])
    namespaces = set(open_versions.values_list("namespace", flat=True))
    events = _events_of(said_ids) | {memory.event_id for memory in memories if memory.event_id}
    for row in (memory for memory in memories if memory.kind == Kind.PROFILE and not memory.audience):
        slot = {"id": None, "topic": row.topic, "sub_topic": row.sub_topic}
        imported = write.user.events.filter(namespace=row.namespace, profile_delta__contains=[slot])
        events.update(imported.values_list("pk", flat=True))
    # An event is a moment older than the memories that came with it.
    starts = UserEvent.objects.filter(pk__in=events).values_list("created_at", flat=True)
    since = min([*starts, *(memory.created_at for memory in memories), *versions.values_list("created_at", flat=True)])

    texts = open_versions.filter(memory__in=facts).values_list("content", flat=True)
    trail = Trail(namespaces, since, telltales(texts, _other_origins(write, namespaces, since, said_ids, ids)))
    # A memory of the same messages has their words in its own right.
    siblings = Source.objects.filter(message__in=said_ids)
    summaries = set(siblings.filter(memory__kind=Kind.SUMMARY).values_list("memory", flat=True))
    tainted = (_copies(write, trail) - set(siblings.values_list("memory", flat=True)) | summaries) - set(ids)

    said.update(muted=True)
    _clear_record(write, trail, events, Memory.objects.filter(pk__in=[*ids, *tainted]))
    hiding.detach(write, ids)
    hiding.hide(write, tainted, since)


def _events_of(message_ids: Any) -> set[UUID]:
    return set(UserEvent.objects.filter(blob_links__blob__messages__in=message_ids).values_list("pk", flat=True))


def _other_origins(
    write: Write,
    namespaces: set[str],
    since: datetime,
    message_ids: Collection[UUID],
    memory_ids: Collection[UUID] = (),
) -> list[QuerySet[IndexEntry]]:
    """What else the model could have had a word from."""
    said = write.user.messages.filter(namespace__in=namespaces).exclude(pk__in=message_ids)
    known = write.user.memories.filter(namespace__in=namespaces, audience=[], kind__in=store.FACT_KINDS)
    reworded = MemoryVersion.objects.filter(memory=OuterRef("pk"), author=store.MODEL, created_at__gte=since)
    independent = known.filter(~Exists(reworded)).exclude(sources__message__in=message_ids).exclude(pk__in=memory_ids)
    entries = write.user.index_entries
    return [entries.filter(message__in=said), entries.filter(memory__in=independent)]


def _copies(write: Write, trail: Trail) -> set[UUID]:
    written = MemoryVersion.objects.filter(
        memory__user=write.user, namespace__in=trail.namespaces, author=store.MODEL, created_at__gte=trail.since
    )
    found = set(mentioning(written, "content", trail.words, select="memory"))
    for field in ("entities", "topic", "sub_topic"):
        found.update(mentioning(Memory.objects.filter(pk__in=written.values("memory")), field, trail.words))
    # Where a source's text was dropped, the word may well have been its own, and nothing could be rebuilt.
    unreadable = Source.objects.filter(memory__in=found, message__isnull=False, message__blob__data__isnull=True)
    return found - set(unreadable.values_list("memory", flat=True))


def _clear_record(write: Write, trail: Trail, event_ids: set[UUID], memories: QuerySet[Memory]) -> None:
    """Clear events, stored replies, and context of ours that clients sent back."""
    # Work in flight takes this as the sign that what it has read may be gone.
    write.removed_entries = True
    # An older event may have been rebuilt since, with the words in its prompt.
    written_since = Q(created_at__gte=trail.since) | Q(updated_at__gte=trail.since)
    later = UserEvent.objects.filter(written_since, user=write.user, namespace__in=trail.namespaces)
    # Any later prompt may have shown the words, and a reply may quote all of its prompt.
    later.exclude(reply__in=["", ERASED]).update(reply=ERASED)
    _clear_failures(write, trail)
    stale = set(later.filter(pk__in=event_ids).values_list("pk", flat=True))
    for field in ("summary", "tags", "profile_delta"):
        stale.update(mentioning(later, field, trail.words))

    rows = list(memories.filter(kind=Kind.PROFILE).values_list("pk", "topic", "sub_topic"))
    # Events imported from Memobase name a row by its slot alone.
    names = {str(row[0]) for row in rows} | {row[1:] for row in rows}
    if rows:
        for pk, delta in later.exclude(profile_delta=[]).values_list("pk", "profile_delta").iterator():
            if any(_row_of(change) in names for change in delta):
                stale.add(pk)
    for event in UserEvent.objects.filter(pk__in=stale).iterator():
        _blank_event(write, event, names, trail.words)
    blobs = write.user.blobs.filter(created_at__gte=trail.since, data__isnull=False)
    drop_returned_context(blobs.filter(pk__in=list(mentioning(blobs, "data", trail.words))))


def _clear_failures(write: Write, trail: Trail) -> None:
    """A failed attempt keeps the model's reply, and an endpoint's error may quote the request."""
    attempts = write.user.buffer.filter(namespace__in=trail.namespaces)
    attempts.exclude(status="done").exclude(reply="").update(reply="")
    for rows in (attempts.exclude(error=""), write.user.jobs.exclude(error="")):
        rows.filter(pk__in=list(mentioning(rows, "error", trail.words))).update(error=ERASED)


def _row_of(change: dict[str, Any]) -> object:
    return change.get("id") or (change.get("topic"), change.get("sub_topic"))


def _blank_event(write: Write, event: UserEvent, rows: Collection[object], words: set[str]) -> None:
    changes = [change for change in event.profile_delta if _row_of(change) not in rows and not mentions(change, words)]
    # A row that was merged into another no longer has an id by which its words could be traced.
    named = write.user.memories.filter(pk__in=[change["id"] for change in changes if change.get("id")])
    living = {None, *map(str, named.values_list("pk", flat=True))}
    event.profile_delta = [change for change in changes if change.get("id") in living or not change.get("content")]
    event.summary, event.tags, event.awaits_rebuild, event.updated_at = "", None, True, now()
    event.save(force_update=True)
    write.log(Action.UPDATE, Layer.EVENT, event.pk, event.namespace)
    jobs.schedule(hiding.REBUILD_JOB, write.user.pk, event.namespace)


def drop_returned_context(blobs: QuerySet[GeneralBlob]) -> None:
    for blob in blobs.filter(data__icontains=CLUE).iterator(chunk_size=100):
        if (data := without_context(blob.data)) != blob.data:
            GeneralBlob.objects.filter(pk=blob.pk).update(data=data)
