"""Whether the service is well, as far as one person's projects show."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import Max
from django.utils.timezone import now

from buffer import flushing
from buffer.models import BufferZone, Status
from memobase.conf import config
from memobase.console.counting import count
from memobase.console.staff import Staff
from memobase.models import Job
from memobase.monitoring import backlog
from memobase.monitoring.diagnosis import LONG_WAIT_SECONDS
from profiles.models import IndexEntry

FAILURES_SHOWN = 5
JOB_TITLES = {
    "embed": "Messages, to vectors",
    "flush": "Memories",
    "scenes": "Scenes",
    "persona": "Persona",
}


@dataclass(frozen=True)
class Sign:
    title: str
    tone: str
    text: str


def health_of(staff: Staff) -> dict[str, Any]:
    entries = staff.scoped(BufferZone.objects.all(), "user__project")
    jobs = staff.scoped(Job.objects.all(), "user__project")
    counts = {status: count(entries.filter(status=status)) for status in Status.values}
    queues = backlog.queues(jobs)
    failing = jobs.filter(ready_at__isnull=False, failures__gt=0).select_related("user").order_by("-held_until")
    failing_jobs = list(failing[:FAILURES_SHOWN]) if any(queue.failing for queue in queues.values()) else []
    lighter = entries.defer("reply")
    # A join would fetch the user of every failed row before taking the latest few.
    failed = lighter.filter(status=Status.FAILED).order_by("-updated_at").prefetch_related("user")
    by_age = lighter.order_by("created_at")
    waiting = [by_age.filter(status=status).first() for status in (Status.IDLE, Status.PROCESSING)]
    return {
        "counts": counts,
        "oldest": min(filter(None, waiting), key=lambda entry: entry.created_at, default=None),
        "signs": [_workers(), _model(jobs, queues[flushing.JOB]), _backlog(queues, counts[Status.FAILED])],
        "queues": _titled(queues),
        "unembedded": count(staff.scoped(IndexEntry.objects.filter(embedder=""), "user__project")),
        "failing_jobs": failing_jobs,
        "failed": failed[:FAILURES_SHOWN],
    }


def _workers() -> Sign:
    if alive := backlog.live_workers():
        return Sign("Workers", "good", f"{alive} running")
    return Sign("Workers", "bad", "None is running, so nothing is distilled or embedded")


def _model(jobs: Any, queue: backlog.Queue) -> Sign:
    """Judged by the flushes that ran, because a call of our own would cost tokens on every visit."""
    if not config.has_llm:
        return Sign("Model", "plain", "None is set: messages are kept and searched, not distilled")
    flushes = jobs.filter(kind=flushing.JOB)
    failing = flushes.filter(ready_at__isnull=False, failures__gt=0).order_by("-held_until")
    if queue.failing and (job := failing.first()):
        return Sign("Model", "bad", job.error)
    last = flushes.aggregate(at=Max("finished_at"))["at"]
    if last is None:
        return Sign("Model", "plain", f"{config.best_llm_model}, no flush yet")
    return Sign("Model", "good", f"{config.best_llm_model}, last flush {span(seconds_since(last))} ago")


def _backlog(queues: dict[str, backlog.Queue], failed: int) -> Sign:
    longest = max(queue.wait_seconds for queue in queues.values())
    if failed:
        return Sign("Backlog", "bad", f"{failed:,} parked as failed")
    if longest > LONG_WAIT_SECONDS:
        return Sign("Backlog", "warn", f"Work has waited {span(longest)} for a worker")
    return Sign("Backlog", "good", "Keeping up")


def seconds_since(moment: datetime) -> float:
    return (now() - moment).total_seconds()


def span(seconds: float) -> str:
    for unit, length in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= length:
            return f"{seconds // length:.0f} {unit}"
    return f"{seconds:.0f} s"


def _titled(queues: dict[str, backlog.Queue]) -> list[tuple[str, backlog.Queue]]:
    """Each layer, then other work only while there is some."""
    others = [kind for kind, queue in queues.items() if kind not in JOB_TITLES and (queue.ready or queue.failing)]
    return [(JOB_TITLES.get(kind, kind.capitalize()), queues[kind]) for kind in (*JOB_TITLES, *others)]
