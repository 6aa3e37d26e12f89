"""Deleting memories and events. `buffer.forgetting` deletes messages, and all that is larger."""

from collections.abc import Sequence
from uuid import UUID

from django.db.models import Exists, OuterRef, Q

from blobs.models import Message
from memobase.access import Access
from memobase.changes import Write, writing
from memobase.models import Action, EndUser, Layer
from profiles import editing, reading, store
from profiles.models import Memory, MemoryVersion, Source, UserEvent
from profiles.withdrawal.traces import withdraw_memories


def forget_memory(access: Access, user: EndUser, memory_id: UUID) -> list[UUID]:
    """Returns the ids of its messages that the caller may see. They stay, but the model never reads them again."""
    with writing(user) as write:
        memory = editing.editable(access, user, memory_id)
        kept = list(access.visible(Message.objects.filter(yields__memory=memory)).values_list("pk", flat=True))
        erase(write, [memory])
    return kept


def erase(write: Write, memories: Sequence[Memory]) -> None:
    """Delete memories, and their words from all that was derived from them."""
    if memories:
        withdraw_memories(write, memories)
        store.remove(write, memories)


def forget_event(access: Access, user: EndUser, event_id: UUID) -> None:
    """Delete an event, and the memories that no other event supports. Its messages stay."""
    with writing(user) as write:
        event = reading.event(access, user, event_id)
        access.writable(event.namespace)
        erase(write, supported_only_by(access, event))
        remove_events(write, [event])


def supported_only_by(access: Access, event: UserEvent) -> list[Memory]:
    """A memory that a person wrote, and a flush then touched, stands on that person's word."""
    cited = Source.objects.filter(message__blob__event_link__event=event).values("memory")
    elsewhere = Source.objects.filter(memory=OuterRef("pk"), message__blob__event_link__isnull=False).exclude(
        message__blob__event_link__event=event
    )
    versions = MemoryVersion.objects.filter(memory=OuterRef("pk"))
    is_written = Exists(versions.filter(version=1).exclude(author=store.MODEL))
    came_with_event = Q(event=event) & ~Exists(versions.filter(author=store.MODEL))
    rows = Memory.objects.filter(Q(event=event) | Q(pk__in=cited), user=event.user_id, namespace=event.namespace)
    return list(
        access.visible(rows.filter(~Exists(elsewhere), ~is_written | came_with_event, kind__in=store.FACT_KINDS))
    )


def remove_events(write: Write, events: Sequence[UserEvent]) -> None:
    """Memories that came with one of them become gists of their latest other event, if they have one."""
    gone = [event.pk for event in events]
    others = UserEvent.objects.filter(
        blob_links__blob__messages__yields__memory=OuterRef("pk"), namespace=OuterRef("namespace")
    )
    gists = Memory.objects.filter(user=write.user, event__in=gone)
    write.user.index_entries.filter(memory__in=gists).update(revision=write.revision)
    gists.update(event=others.exclude(pk__in=gone).order_by("-created_at").values("pk")[:1])
    for event in events:
        write.log(Action.DELETE, Layer.EVENT, event.pk, event.namespace)
    UserEvent.objects.filter(pk__in=gone).delete()
