"""Hiding memories whose wording drew on something withdrawn, and whatever was worded from those in turn."""

from collections.abc import Collection
from datetime import datetime
from uuid import UUID

from django.db.models import F, Q
from django.utils.timezone import now

from memobase import jobs
from memobase.changes import Write
from memobase.models import Action
from profiles import store
from profiles.layers import scheduling
from profiles.models import IndexEntry, Kind, Memory, Source, State
from profiles.recall import indexing
from profiles.rules import rules_of

REBUILD_JOB = "rebuild"
UPPER_KINDS = (Kind.SCENE, Kind.PERSONA)


def hide(write: Write, memory_ids: Collection[UUID], since: datetime) -> None:
    """Erase what was written from `since` on. A memory that then rests on nothing is deleted."""
    if not memory_ids:
        return
    hide(write, _worded_from(memory_ids), since)
    baseless = []
    for memory in Memory.objects.filter(user=write.user, pk__in=memory_ids):
        _erase_history(memory, since)
        if memory.sources.exists() or memory.history.exclude(author=store.MODEL).exists():
            _blank(write, memory)
        else:
            baseless.append(memory)
    _remove(write, baseless)


def detach(write: Write, memory_ids: Collection[UUID]) -> None:
    """Take memories out of the scenes and persona that rest on them."""
    worded = _worded_from(memory_ids)
    Source.objects.filter(parent__in=memory_ids).delete()
    hide(write, worded, now())


def _worded_from(memory_ids: Collection[UUID]) -> set[UUID]:
    return set(Source.objects.filter(parent__in=memory_ids, worded=True).values_list("memory", flat=True))


def _remove(write: Write, memories: list[Memory]) -> None:
    if memories:
        detach(write, [memory.pk for memory in memories])
        store.remove(write, memories)


def _erase_history(memory: Memory, since: datetime) -> None:
    """Versions older than the model's first chance to use the words stay. Any later one may have been made from it."""
    suspects = memory.history.filter(author=store.MODEL, created_at__gte=since)
    first = suspects.order_by("created_at").values_list("created_at", flat=True).first()
    if memory.kind not in store.FACT_KINDS:
        memory.history.all().delete()
    elif first or memory.state != State.HIDDEN:
        memory.history.filter(Q(created_at__gte=first) if first else Q()).delete()


def _blank(write: Write, memory: Memory) -> None:
    indexing.unindex(write, IndexEntry.objects.filter(memory=memory))
    if memory.state != State.HIDDEN:
        write.log(Action.DELETE, memory.layer, memory.pk, memory.namespace, memory.audience, version=memory.version)
    if memory.state == State.ARCHIVED:
        # This is how the rebuild knows to archive it again.
        memory.valid_to = memory.valid_to or now()
    if memory.kind == Kind.PROFILE and not _slot_is_innocent(write, memory):
        memory.kind = Kind.NOTE
    if memory.kind != Kind.PROFILE:
        memory.topic = memory.sub_topic = ""
    memory.state, memory.content, memory.entities, memory.about = State.HIDDEN, "", [], None
    memory.updated_at = now()
    memory.save(force_update=True)
    schedule_rebuild(write, memory)


def schedule_rebuild(write: Write, memory: Memory) -> None:
    if memory.kind in UPPER_KINDS:
        scheduling.schedule_rebuild(write, [memory])
    else:
        jobs.schedule(REBUILD_JOB, write.user.pk, memory.namespace)


def index_history(write: Write, memory: Memory) -> None:
    """Let `as_of` find the wordings that were once true, behind the walls that the memory has now."""
    once_true = memory.history.filter(valid_to__gt=F("valid_from"))
    for past in once_true.filter(namespace=memory.namespace, audience=memory.audience):
        indexing.index_memory(write, memory, past)


def _slot_is_innocent(write: Write, memory: Memory) -> bool:
    """The model may name a slot after what it was told."""
    return memory.history.exists() or rules_of(write.user.project).has_slot(memory.topic, memory.sub_topic)
