"""Events of excerpts make way when their blobs are distilled after all."""

from collections.abc import Sequence
from uuid import UUID

from django.db.models import Exists, OuterRef, QuerySet
from django.utils.timezone import now

from memobase.changes import Write
from memobase.models import Action, Layer
from profiles.distill.asking import excerpts
from profiles.forgetting import remove_events
from profiles.models import EventBlob, Memory, UserEvent


def replaceable() -> QuerySet[UserEvent]:
    """An event of excerpts has memories only if a person rewrote it, and then it stays."""
    return UserEvent.objects.filter(~Exists(Memory.objects.filter(event=OuterRef("pk"))), distilled=False)


def release_blobs(write: Write, blob_ids: Sequence[UUID]) -> None:
    """An event goes with its last blob. Until then it quotes only those that it has left, so they stay traceable."""
    links = EventBlob.objects.filter(blob__in=blob_ids, event__distilled=False)
    if events := set(links.values_list("event", flat=True)):
        links.delete()
        remove_events(write, list(UserEvent.objects.filter(pk__in=events, blob_links=None)))
        for event in UserEvent.objects.filter(pk__in=events):
            left = write.user.messages.filter(blob__event_link__event=event, muted=False).exclude(text="")
            event.summary, event.updated_at = "\n".join(excerpts(list(left.order_by("seq")))), now()
            event.save(force_update=True)
            write.log(Action.UPDATE, Layer.EVENT, event.pk, event.namespace)
