"""Work that is waiting, counted in the database so that every process and host gives the same answer."""

from dataclasses import dataclass
from datetime import timedelta

from django.conf import settings
from django.db.models import Count, Min, Q, QuerySet
from django.utils.timezone import now

from buffer.models import BufferZone, Status
from memobase.models import Job, Worker
from profiles.models import IndexEntry

WORKER_SILENCE = timedelta(seconds=20)


@dataclass
class Queue:
    ready: int = 0
    failing: int = 0
    wait_seconds: float = 0


def queues(jobs: QuerySet[Job] | None = None) -> dict[str, Queue]:
    moment = now()
    ready = Q(ready_at__lte=moment)
    found = {kind: Queue() for kind in settings.JOBS}
    for row in (
        (Job.objects if jobs is None else jobs)
        .filter(ready_at__isnull=False)
        .values("kind")
        .annotate(
            ready=Count("pk", filter=ready),
            failing=Count("pk", filter=Q(failures__gt=0)),
            since=Min("ready_at", filter=ready, default=moment),
        )
    ):
        found[row["kind"]] = Queue(row["ready"], row["failing"], (moment - row["since"]).total_seconds())
    return found


def unfinished_blobs() -> dict[str, int]:
    counts = dict(BufferZone.objects.exclude(status=Status.DONE).values_list("status").annotate(Count("pk")))
    return {status: counts.get(status, 0) for status in Status.values if status != Status.DONE}


def unembedded() -> int:
    return IndexEntry.objects.filter(embedder="").count()


def live_workers() -> int:
    return Worker.objects.filter(seen_at__gt=now() - WORKER_SILENCE).count()
