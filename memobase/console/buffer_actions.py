"""What an operator does to a selection of buffer entries, which may span users and projects."""

from collections.abc import Iterator

from django.db.models import QuerySet

from buffer import flushing
from buffer.forgetting import discard_blobs
from buffer.models import BufferZone, Status
from memobase.access import Access
from memobase.console.models import Role
from memobase.console.staff import Staff
from memobase.errors import TooLarge
from memobase.models import EndUser

# Each user is a transaction of their own, and one request has to wait for them all.
MAX_USERS = 10_000


def _by_user(staff: Staff, entries: QuerySet[BufferZone]) -> Iterator[tuple[EndUser, QuerySet[BufferZone]]]:
    """Refuses the whole selection before touching any of it."""
    owners = EndUser.objects.filter(pk__in=entries.order_by().values("user")).select_related("project").defer("data")
    users = list(owners[: MAX_USERS + 1])
    if len(users) > MAX_USERS:
        raise TooLarge(f"One action reaches {MAX_USERS:,} users at most. Narrow the filter by project or age.")
    for user in users:
        staff.rights(user.project).require(Role.OPERATOR)
    return ((user, entries.filter(user=user).order_by()) for user in users)


def requeue(staff: Staff, entries: QuerySet[BufferZone]) -> int:
    total = 0
    for user, theirs in _by_user(staff, entries.filter(status=Status.FAILED)):
        if count := flushing.requeue(user, theirs):
            staff.audit("requeued blobs", user.project_id, user, f"{count} in all")
            total += count
    return total


def flush(staff: Staff, entries: QuerySet[BufferZone]) -> int:
    """A batch is all that waits in a namespace, so the selection's neighbours go with it."""
    total = 0
    for user, theirs in _by_user(staff, entries.filter(status=Status.IDLE)):
        if namespaces := list(theirs.values_list("namespace", flat=True).distinct()):
            total += flushing.flush(Access(user.project).narrowed(namespaces), user).pending
            staff.audit("flushed", user.project_id, user)
    return total


def discard(staff: Staff, entries: QuerySet[BufferZone]) -> int:
    total = 0
    for user, theirs in _by_user(staff, entries):
        blob_ids = list(theirs.values_list("blob_id", flat=True))
        discard_blobs(user, blob_ids)
        staff.audit("discarded blobs", user.project_id, user, f"{len(blob_ids)} in all")
        total += len(blob_ids)
    return total
