"""Distilling what was flushed while no model was set."""

import math
from contextlib import suppress
from dataclasses import dataclass

from django.db.models import Count, QuerySet, Sum

from buffer import flushing
from buffer.models import BufferZone, Status
from memobase.changes import writing
from memobase.conf import config
from memobase.errors import NotFound
from memobase.models import EndUser
from profiles.distill.replacing import replaceable


@dataclass
class Backlog:
    users: int = 0
    blobs: int = 0
    tokens: int = 0
    model_calls: int = 0


def _entries(users: QuerySet[EndUser]) -> QuerySet[BufferZone]:
    return BufferZone.objects.filter(
        user__in=users, status=Status.DONE, blob__data__isnull=False, blob__event_link__event__in=replaceable()
    )


def survey(users: QuerySet[EndUser]) -> Backlog:
    backlog = Backlog(users=_entries(users).values("user").distinct().count())
    for queue in _entries(users).values("user", "namespace").annotate(blobs=Count("pk"), tokens=Sum("token_size")):
        backlog.blobs += queue["blobs"]
        backlog.tokens += queue["tokens"]
        backlog.model_calls += math.ceil(queue["tokens"] / config.max_chat_blob_buffer_process_token_size)
    return backlog


def queue_undistilled(users: QuerySet[EndUser]) -> int:
    """Their events stay until the flush that replaces them commits. Returns the number of blobs."""
    queued = 0
    for user in EndUser.objects.filter(pk__in=_entries(users).values("user")).iterator():
        with suppress(NotFound), writing(user) as write:
            entries = _entries(EndUser.objects.filter(pk=user.pk))
            queued += entries.count()
            flushing.queue(write, entries)
    return queued
