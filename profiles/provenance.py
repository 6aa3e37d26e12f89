"""From a persona down to the messages, and back, as far as the caller may see."""

from typing import Literal
from uuid import UUID

from django.db.models import Exists, OuterRef, QuerySet

from blobs.models import Message
from memobase.access import Access
from memobase.errors import NotFound
from memobase.models import EndUser, Layer
from memobase.schemas import Moment, Output
from profiles import reading
from profiles.models import Memory, Source


class Link(Output):
    """The far end of one step of provenance."""

    id: UUID
    layer: Literal["message", "memory", "scene", "persona"]
    namespace: str
    content: str | None
    at: Moment
    worded: bool


def sources_of(access: Access, user: EndUser, memory_id: UUID) -> QuerySet[Source]:
    memory = reading.memory(access, user, memory_id)
    return visible_sources(access, user).filter(memory=memory).select_related("message", "parent")


def visible_sources(access: Access, user: EndUser) -> QuerySet[Source]:
    messages = _messages(access, user).filter(pk=OuterRef("message"))
    parents = reading.memories(access, user).filter(pk=OuterRef("parent"))
    return Source.objects.filter(Exists(messages) | Exists(parents))


def derived_from_memory(access: Access, user: EndUser, memory_id: UUID) -> QuerySet[Source]:
    return _derived(access, user).filter(parent=reading.memory(access, user, memory_id))


def derived_from_message(access: Access, user: EndUser, message_id: UUID) -> QuerySet[Source]:
    if not _messages(access, user).filter(pk=message_id).exists():
        raise NotFound("There is no such message.")
    return _derived(access, user).filter(message=message_id)


def _messages(access: Access, user: EndUser) -> QuerySet[Message]:
    """Stubs too, so that sources still resolve once raw text has been dropped."""
    return access.visible(Message.objects.filter(user=user.pk))


def _derived(access: Access, user: EndUser) -> QuerySet[Source]:
    return Source.objects.filter(memory__in=reading.memories(access, user)).select_related("memory")


def _link_to(memory: Memory, source: Source) -> Link:
    shared = {"id": memory.pk, "namespace": memory.namespace, "content": memory.content, "worded": source.worded}
    return Link.model_validate(shared | {"layer": memory.layer.value, "at": memory.said_at})


def downward(source: Source) -> Link:
    if source.parent:
        return _link_to(source.parent, source)
    message = source.message
    assert message is not None
    return Link(
        id=message.pk,
        layer=Layer.MESSAGE.value,
        namespace=message.namespace,
        content=message.text or None,
        at=message.at,
        worded=source.worded,
    )


def upward(source: Source) -> Link:
    return _link_to(source.memory, source)
