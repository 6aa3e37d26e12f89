"""How far each layer has come with a user's data, as far as the caller may see."""

from datetime import datetime
from typing import Any

from django.db.models import Count, Max, Min, Q, QuerySet
from django.utils.timezone import now
from pydantic import BaseModel

from blobs.models import Message
from buffer import flushing
from buffer.models import BufferZone, Status
from memobase.access import Access
from memobase.conf import config
from memobase.models import EndUser, Job
from profiles import reading
from profiles.layers import pace, scheduling
from profiles.models import IndexEntry, Memory, State
from profiles.recall.indexing import EMBED_JOB


class LayerStatus(BaseModel):
    last_output_at: datetime | None
    backlog: int
    lag_seconds: float
    last_error: str | None


class UserStatus(BaseModel):
    buffer: dict[str, int]
    unembedded: int
    layers: dict[str, LayerStatus]


def _lag(oldest: datetime | None) -> float:
    return round(max((now() - oldest).total_seconds(), 0), 3) if oldest else 0


def _last_error(rows: QuerySet[Any]) -> str | None:
    return rows.exclude(error="").values_list("error", flat=True).first()


def _upper_layer(access: Access, user: EndUser, layer: pace.Pace, job: str) -> LayerStatus:
    """Its backlog is the memories that it has yet to read, and what it has to rebuild. With no model there is none."""
    memories = access.visible(Memory.objects.filter(user=user.pk))
    own = memories.filter(kind=layer.kind)
    queues = [layer.unread(memories), own.filter(state=State.HIDDEN)] if config.has_llm else []
    waiting = [rows.aggregate(count=Count("pk"), oldest=Min("updated_at")) for rows in queues]
    return LayerStatus(
        last_output_at=own.filter(state=State.CURRENT).aggregate(at=Max("said_at"))["at"],
        backlog=sum(each["count"] for each in waiting),
        lag_seconds=max((_lag(each["oldest"]) for each in waiting), default=0),
        last_error=_last_error(access.visible(Job.objects.filter(user=user.pk, kind=job))),
    )


def status_of(access: Access, user: EndUser) -> UserStatus:
    entries = access.visible(BufferZone.objects.filter(user=user.pk))
    counts = dict.fromkeys(Status.values, 0) | dict(entries.values_list("status").annotate(Count("pk")))
    messages = access.visible(Message.objects.filter(user=user.pk))
    unembedded = IndexEntry.objects.filter(
        Q(message__in=messages) | Q(memory__in=reading.memories(access, user)), user=user.pk, embedder=""
    ).aggregate(count=Count("pk"), oldest=Min("message__blob__created_at"))
    jobs = Job.objects.filter(user=user.pk)
    waiting = entries.filter(status__in=[Status.IDLE, Status.PROCESSING])

    layers = {
        "message": LayerStatus(
            last_output_at=entries.aggregate(at=Max("created_at"))["at"],
            backlog=unembedded["count"],
            lag_seconds=_lag(unembedded["oldest"]),
            last_error=_last_error(jobs.filter(kind=EMBED_JOB)),
        ),
        "memory": LayerStatus(
            last_output_at=reading.events(access, user).aggregate(at=Max("created_at"))["at"],
            backlog=counts[Status.IDLE] + counts[Status.PROCESSING],
            lag_seconds=_lag(waiting.aggregate(at=Min("created_at"))["at"]),
            last_error=_last_error(access.visible(jobs.filter(kind__in=[flushing.JOB, scheduling.TIDY])))
            or _last_error(entries.filter(status=Status.FAILED).order_by("-updated_at")),
        ),
        "scene": _upper_layer(access, user, pace.SCENES, scheduling.SCENES),
        "persona": _upper_layer(access, user, pace.PERSONA, scheduling.PERSONA),
    }
    return UserStatus(buffer=counts, unembedded=unembedded["count"], layers=layers)
