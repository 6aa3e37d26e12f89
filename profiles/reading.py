"""The memories and events that a caller may see."""

from uuid import UUID

from django.contrib.postgres.expressions import ArraySubquery
from django.db.models import OuterRef, QuerySet
from django.db.models.functions import Coalesce

from memobase.access import Access
from memobase.errors import NotFound
from memobase.models import EndUser
from profiles.models import Memory, MemoryVersion, Source, State, UserEvent
from profiles.models.memories import MemoryQuerySet


def memories(access: Access, user: EndUser) -> MemoryQuerySet:
    """Archived and expired ones too: add `.current()` to leave them out."""
    return access.visible(Memory.objects.filter(user=user.pk).exclude(state=State.HIDDEN))


def with_sources(access: Access, rows: MemoryQuerySet) -> MemoryQuerySet:
    """Adds `source_ids`. A memory that was moved does not reveal the messages that it left behind."""
    sources = Source.objects.filter(memory=OuterRef("pk")).alias(
        namespace=Coalesce("message__namespace", "parent__namespace")
    )
    ids = access.visible(sources).order_by("pk").values_list(Coalesce("message_id", "parent_id"))
    return rows.annotate(source_ids=ArraySubquery(ids))


def memory(access: Access, user: EndUser, memory_id: UUID) -> Memory:
    found = with_sources(access, memories(access, user)).filter(pk=memory_id).first()
    if found is None:
        raise NotFound("There is no such memory.")
    return found


def history(access: Access, user: EndUser, memory_id: UUID) -> QuerySet[MemoryVersion]:
    return access.visible(memory(access, user, memory_id).history.all())


def events(access: Access, user: EndUser) -> QuerySet[UserEvent]:
    return access.visible(UserEvent.objects.filter(user=user.pk))


def event(access: Access, user: EndUser, event_id: UUID) -> UserEvent:
    found = events(access, user).filter(pk=event_id).first()
    if found is None:
        raise NotFound("There is no such event.")
    return found
