"""Deciding that blobs are to be distilled now, and waiting until they are. `flush_job` does the work."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from uuid import UUID

from django.db import connection
from django.db.models import Max, QuerySet
from django.utils.timezone import now

from buffer.models import BufferZone, Status
from memobase import jobs, sql
from memobase.access import Access
from memobase.changes import Write, writing
from memobase.conf import config
from memobase.llm import BadReply
from memobase.models import EndUser

JOB = "flush"
# Memobase's Python SDK gives up after 60 s.
MAX_WAIT_SECONDS = 50
# A request that waits for longer gives up its database connection meanwhile.
BRIEF_WAIT_SECONDS = 0.25

_IDLE_TOKENS = """
    SELECT coalesce(sum(token_size), 0) FROM buffer_bufferzone WHERE user_id = %s AND status = 'idle' AND namespace = %s
"""


@dataclass(frozen=True)
class Progress:
    """How far the buffer entries of one request have come."""

    entries: QuerySet[BufferZone]
    pending: int
    failed: int
    error: str = ""


@contextmanager
def arrival(write: Write, namespace: str) -> Iterator[None]:
    """Store blobs inside it, as inside `sql.together`. They are flushed once the buffer is quiet or full."""
    with sql.together():
        yield
        jobs.schedule(JOB, write.user.pk, namespace, delay=config.buffer_flush_interval)
    if sql.run(_IDLE_TOKENS, [write.user.pk, namespace])[0][0] > config.max_chat_blob_buffer_token_size:
        queue(write, write.user.buffer.filter(namespace=namespace, status=Status.IDLE))


def queue_if_quiet(user: EndUser, namespace: str) -> float | None:
    """Queue the idle blobs if the user has been quiet long enough. Else, the seconds until they may have been."""
    idle = user.buffer.filter(namespace=namespace, status=Status.IDLE)
    newest = idle.aggregate(newest=Max("created_at"))["newest"]
    if newest is None:
        return None
    remaining = config.buffer_flush_interval - (now() - newest).total_seconds()
    if remaining > 0:
        return remaining
    with writing(user) as write:
        queue(write, idle)
    return None


def queue(write: Write, entries: QuerySet[BufferZone]) -> None:
    for namespace in entries.values_list("namespace", flat=True).distinct():
        jobs.schedule(JOB, write.user.pk, namespace)
    entries.update(status=Status.PROCESSING, attempts=0, batch_limit=None, updated_at=now())


def requeue(user: EndUser, entries: QuerySet[BufferZone]) -> int:
    """Give parked blobs another go. Entries in any other state are left alone, so asking twice does no harm."""
    with writing(user) as write:
        parked = entries.filter(user=user, status=Status.FAILED)
        count = parked.count()
        queue(write, parked)
    return count


def flush(access: Access, user: EndUser, *, wait: bool = False, blob_type: str | None = None) -> Progress:
    """Queue what is idle in the namespaces that the caller may write. Call it with no transaction open to wait."""
    access.require_writer()
    waiting = access.visible(BufferZone.objects.filter(user=user.pk, status__in=[Status.IDLE, Status.PROCESSING]))
    if blob_type:
        waiting = waiting.filter(blob_type=blob_type)
    namespaces = [name for name in waiting.values_list("namespace", flat=True).distinct() if access.may_write(name)]
    ids: list[UUID] = []
    if namespaces:
        with writing(user) as write:
            ids = list(waiting.filter(namespace__in=namespaces).values_list("pk", flat=True))
            queue(write, waiting.filter(namespace__in=namespaces, status=Status.IDLE))
    return wait_for(user, ids) if wait else _progress(user, ids)


def _progress(user: EndUser, entry_ids: list[UUID], error: str = "") -> Progress:
    entries = BufferZone.objects.filter(user=user.pk, pk__in=entry_ids)
    unfinished = list(entries.exclude(status=Status.DONE).values_list("status", "error"))
    failures = [cause for status, cause in unfinished if status == Status.FAILED]
    return Progress(entries, len(unfinished) - len(failures), len(failures), error or next(iter(failures), ""))


def wait_for(user: EndUser, entry_ids: list[UUID]) -> Progress:
    """Do the work here if no worker has claimed it. Gives up on an outage: the workers carry on by themselves."""
    queued = BufferZone.objects.filter(user=user.pk, pk__in=entry_ids, status=Status.PROCESSING)
    deadline, pause, tried = time.monotonic() + MAX_WAIT_SECONDS, 0.005, set()
    while time.monotonic() < deadline and (namespaces := list(queued.values_list("namespace", flat=True).distinct())):
        for namespace in namespaces:
            # The caller wants to know whether it works now, so one try skips the backoff.
            if lease := jobs.claim(JOB, user.pk, namespace, despite_backoff=namespace not in tried):
                tried.add(namespace)
                stopped = _run_until(deadline, lease)
                if stopped and not isinstance(stopped, BadReply):
                    return _progress(user, entry_ids, str(stopped) if isinstance(stopped, jobs.Postponed) else "")
            else:
                time.sleep(pause := min(pause * 1.5, 0.2))
    return _progress(user, entry_ids)


def _run_until(deadline: float, lease: jobs.Lease) -> Exception | None:
    """What stopped the job, if it stops in time. Else it runs on: the model's answer is already being paid for."""
    stopped: list[Exception | None] = []

    def run() -> None:
        with sql.spare_connection():
            stopped.append(jobs.run(lease))

    thread = threading.Thread(target=copy_context().run, args=(run,), name=JOB, daemon=True)
    thread.start()
    thread.join(BRIEF_WAIT_SECONDS)
    if thread.is_alive():
        connection.close()
        thread.join(deadline - time.monotonic())
    return stopped[0] if stopped else None
