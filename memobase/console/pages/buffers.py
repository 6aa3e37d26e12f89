"""One buffer entry: what was said, how far it has come, and what came of it."""

from datetime import timedelta
from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.timezone import now
from django.views.decorators.http import require_POST

from blobs.models import Message
from buffer import flushing
from buffer.models import BufferZone, Status
from memobase.console import buffer_actions
from memobase.console.models import Role
from memobase.console.pages.responses import PER_PAGE, dialog, done, go_to, page, paged, part
from memobase.console.staff import staff_of
from memobase.models import Job
from profiles.models import IndexEntry, Memory, Source, State, UserEvent

PRODUCED_SHOWN = 50
WATCHED = timedelta(minutes=30)


def _entry(request: HttpRequest, entry_id: UUID, role: Role = Role.VIEWER, *, raw: bool = False) -> BufferZone:
    staff = staff_of(request)
    entries = BufferZone.objects.select_related("user__project", "blob").defer("blob__data", "blob__meta")
    entry = staff.find(entries, "user__project", entry_id)
    staff.rights(entry.user.project).require(role, raw=raw)
    return entry


def journey_of(request: HttpRequest, entry: BufferZone) -> dict[str, Any]:
    """The blob's way through the layers so far."""
    shown = Memory.objects.filter(user=entry.user).exclude(state=State.HIDDEN).order_by("created_at")
    citing = Source.objects.filter(message__blob=entry.blob_id).values("memory")
    built_on = Source.objects.filter(parent__in=citing).values("memory")
    higher = built_on.union(Source.objects.filter(parent__in=built_on).values("memory"))
    is_waiting = entry.status in (Status.IDLE, Status.PROCESSING)
    job = Job.objects.filter(user=entry.user, kind=flushing.JOB, namespace=entry.namespace).first()
    unembedded = IndexEntry.objects.filter(message__blob=entry.blob_id, embedder="").count()
    is_recent = entry.status == Status.DONE and now() - entry.updated_at < WATCHED
    return {
        # A buffer's states are not in the change log, so the page asks. Scenes and persona follow at leisure.
        "poll_seconds": 1 if is_waiting or unembedded else 5 if is_recent else None,
        "entry": entry,
        "person": entry.user,
        "rights": staff_of(request).rights(entry.user.project),
        "unembedded": unembedded,
        "job": job if is_waiting else None,
        "event": UserEvent.objects.filter(blob_links__blob=entry.blob_id).first(),
        "produced": list(shown.filter(pk__in=citing)[:PRODUCED_SHOWN]),
        "higher": list(shown.filter(pk__in=higher)[:PRODUCED_SHOWN]),
    }


def entry_page(request: HttpRequest, entry_id: UUID) -> HttpResponse:
    entry = _entry(request, entry_id)
    chat = paged(request, entry.blob.messages.order_by("position"))
    return page(request, "entry", f"Blob {str(entry.blob_id)[:8]}", chat=chat, **journey_of(request, entry))


def find_message(request: HttpRequest, message_id: UUID) -> HttpResponse:
    """Open a message among those it was sent with. A discarded blob has no entry, so its plain row is shown."""
    message = staff_of(request).find(Message.objects.defer("text"), "user__project", message_id)
    entry = BufferZone.objects.filter(blob=message.blob_id).only("pk").first()
    if entry is None:
        return redirect("admin:blobs_message_change", message.pk)
    number = Message.objects.filter(blob=message.blob_id, position__lt=message.position).count() // PER_PAGE + 1
    return redirect(f"{reverse('admin:entry', args=[entry.pk])}?page={number}#message-{message.pk}")


def progress(request: HttpRequest, entry_id: UUID) -> HttpResponse:
    return part(request, "journey", **journey_of(request, _entry(request, entry_id)))


@require_POST
def reveal(request: HttpRequest, entry_id: UUID) -> HttpResponse:
    entry = _entry(request, entry_id, raw=True)
    staff_of(request).audit("read raw text", entry.user.project_id, entry.blob)
    return part(request, "raw", blob=entry.blob)


@require_POST
def requeue_one(request: HttpRequest, entry_id: UUID) -> HttpResponse:
    entry = _entry(request, entry_id, Role.OPERATOR)
    requeued = buffer_actions.requeue(staff_of(request), BufferZone.objects.filter(pk=entry.pk))
    return done("Requeued." if requeued else "It is no longer failed, so nothing was changed.")


def discard_one(request: HttpRequest, entry_id: UUID) -> HttpResponse:
    entry = _entry(request, entry_id, Role.OPERATOR)

    def discard(_: Any) -> HttpResponse:
        buffer_actions.discard(staff_of(request), BufferZone.objects.filter(pk=entry.pk))
        return go_to(reverse("admin:buffer_bufferzone_changelist"))

    warning = "Its text is deleted for good and is never distilled. Memories already made from it stay."
    return dialog(request, "Discard this blob?", discard, button="Discard", warning=warning)
