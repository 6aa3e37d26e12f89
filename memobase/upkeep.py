"""Upkeep: chores that each find some rows and deal with them, a batch to a transaction.

A chore finds its work by a query and keeps no state, so it can be interrupted anywhere, or run twice at once.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, islice
from operator import itemgetter
from typing import Any, Protocol

from django.conf import settings
from django.db.models import Exists, OuterRef, QuerySet
from django.utils.module_loading import import_string
from django_q.models import Schedule

from memobase import jobs
from memobase.changes import Write, writing
from memobase.errors import NotFound
from memobase.models import EndUser, Job

logger = logging.getLogger(__name__)

JOB = "upkeep"
EVERY_HOURS = 6
# A user's writes wait for one batch at most.
BATCH = 1000


class Chore(Protocol):
    name: str

    def count(self) -> int: ...

    def run(self) -> int: ...


@dataclass
class UserChore:
    """Work on rows of a user, under that user's lock."""

    name: str
    rows: Callable[[], QuerySet[Any]]
    fix: Callable[[Write, list[Any]], object]

    def found(self) -> Iterator[tuple[int, Any]]:
        return self.rows().order_by("user").values_list("user", "pk").iterator(chunk_size=10 * BATCH)

    def count(self) -> int:
        return sum(1 for _ in self.found())

    def run(self) -> int:
        done = 0
        for user_id, found in groupby(self.found(), itemgetter(0)):
            user = EndUser.objects.select_related("project").filter(pk=user_id).first()
            while user and (ids := [pk for _, pk in islice(found, BATCH)]):
                with suppress(NotFound), writing(user) as write:
                    # They were found without the lock, and may have been edited since.
                    if ids := list(self.rows().filter(pk__in=ids).values_list("pk", flat=True)):
                        self.fix(write, ids)
                        done += len(ids)
        return done


@dataclass
class Prune:
    """Deleting rows that nothing refers to."""

    name: str
    rows: Callable[[], QuerySet[Any]]

    def count(self) -> int:
        return self.rows().count()

    def run(self) -> int:
        done, found = 0, self.rows().values_list("pk", flat=True).iterator(chunk_size=10 * BATCH)
        while ids := list(islice(found, BATCH)):
            done += self.rows().filter(pk__in=ids).delete()[0]
        return done


@dataclass
class Wake:
    """Scheduling a job that has work waiting and is not due."""

    name: str
    job: str
    waiting: Callable[[], QuerySet[Any]]
    is_by_namespace: bool = True
    # A job that schedules this one when it has run.
    follows: str = ""

    def found(self) -> QuerySet[Any]:
        keys = ["user", "namespace"] if self.is_by_namespace else ["user"]
        same_place = {key: OuterRef(key) for key in keys}
        due = Job.objects.filter(kind__in=[self.job, self.follows], ready_at__isnull=False, **same_place)
        return self.waiting().filter(~Exists(due), user__deleted_at=None).values_list(*keys).distinct()

    def count(self) -> int:
        return self.found().count()

    def run(self) -> int:
        done = 0
        for place in self.found().iterator():
            jobs.schedule(self.job, *place)
            done += 1
        return done


def perform(*, dry_run: bool = False) -> Iterator[tuple[str, int]]:
    """Each chore's name, and the rows that it dealt with or would deal with."""
    for path in settings.UPKEEP:
        for chore in import_string(path):
            yield chore.name, chore.count() if dry_run else chore.run()


def run_job(lease: jobs.Lease) -> None:
    done = [f"{name}: {count}" for name, count in perform() if count]
    logger.info("Upkeep is done. %s", "; ".join(done) or "There was nothing to do.")


def ensure_schedule() -> None:
    """Hosts that start together may each add one. They ask for the same job, so it still runs once."""
    if not Schedule.objects.filter(name=JOB).exists():
        Schedule.objects.create(
            name=JOB,
            func="memobase.jobs.schedule",
            args=repr(JOB),
            schedule_type=Schedule.MINUTES,
            minutes=EVERY_HOURS * 60,
        )
