"""Inserting and flushing blobs, with the results that Memobase reports."""

from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from pydantic import BaseModel

from blobs.models import BlobType, GeneralBlob
from blobs.v1 import stored_data
from buffer import flushing
from buffer.models import BufferZone, Status
from buffer.recording import Record, record
from memobase.access import Access
from memobase.api.v1.wire import Errno
from memobase.errors import Unavailable
from memobase.models import EndUser
from profiles.models import UserEvent
from profiles.v1.vectors import await_vectors

IMPORT_OPENING = "Please remember all of this about me:"


class FlushResult(BaseModel):
    event_id: UUID | None
    add_profiles: list[UUID]
    update_profiles: list[UUID]
    delete_profiles: list[UUID]


def blobs_of(access: Access, user: EndUser) -> QuerySet[GeneralBlob]:
    """Those whose text has not been dropped."""
    return access.visible(GeneralBlob.objects.filter(user=user.pk, data__isnull=False))


def entries_of(access: Access, user: EndUser, blob_type: str, status: str) -> QuerySet[BufferZone]:
    entries = BufferZone.objects.filter(user=user.pk, blob_type=blob_type, status=status, blob__data__isnull=False)
    return access.visible(entries).order_by("seq", "created_at")


def insert(
    access: Access, user: EndUser, blob_type: str, data: dict[str, Any], fields: dict[str, Any] | None = None
) -> Record:
    return record(access, user, stored_data(blob_type, data, user.zone), blob_type=blob_type, meta=fields)


def await_insert(user: EndUser, inserted: Record) -> list[FlushResult]:
    """Wait for the flush that this insert started, if it started one."""
    if BufferZone.objects.filter(pk=inserted.buffer_entry.pk, status=Status.IDLE).exists():
        return []
    return _results(user, flushing.wait_for(user, [inserted.buffer_entry.pk]))


def flush(access: Access, user: EndUser, blob_type: str, *, wait: bool) -> list[FlushResult] | None:
    """Empty if nothing was idle, and None if the flush goes on in the background."""
    had_idle = entries_of(access, user, blob_type, Status.IDLE).exists()
    progress = flushing.flush(access, user, wait=wait, blob_type=blob_type)
    results = _results(user, progress) if wait else None
    return results if had_idle else []


def import_profile(access: Access, user: EndUser, text: str) -> None:
    """The text gets an event of its own."""
    flush(access, user, BlobType.CHAT, wait=True)
    insert(access, user, BlobType.CHAT, {"messages": [{"role": "user", "content": f"{IMPORT_OPENING}\n{text}"}]})
    flush(access, user, BlobType.CHAT, wait=True)


def _results(user: EndUser, progress: flushing.Progress) -> list[FlushResult]:
    if progress.pending:
        raise Unavailable(f"{progress.error or 'The flush is taking long.'} The blobs are kept, and the flush goes on.")
    if progress.failed:
        raise Errno(520, f"{progress.error} The blobs are kept, as failed.")
    events = UserEvent.objects.filter(pk__in=progress.entries.values("blob__event_link__event"))
    results = [_result(*event) for event in events.order_by("created_at").values_list("pk", "profile_delta")]
    if results:
        await_vectors(user)
    return results


def _result(event_id: UUID, delta: list[dict[str, Any]]) -> FlushResult:
    added, updated, deleted = (
        dict.fromkeys(change["id"] for change in delta if change["action"] == action and change["id"])
        for action in ("add", "update", "delete")
    )
    return FlushResult(
        event_id=event_id,
        add_profiles=list(added),
        update_profiles=[row_id for row_id in updated if row_id not in added],
        delete_profiles=list(deleted),
    )
