"""What becomes of memories at the end of their time."""

from datetime import timedelta
from uuid import UUID

from django.db.models import F, Q, QuerySet, Value
from django.db.models.functions import Greatest
from django.utils.timezone import now

from memobase.changes import Write
from memobase.upkeep import Chore, Prune, UserChore
from profiles import store
from profiles.models import IndexEntry, Kind, Memory, MemoryType, State, Vote
from profiles.recall import feedback, indexing

IMPORTANT = 0.7
EXTENSION = timedelta(days=180)
# Reads leave a memory out the moment it expires, so it is extended well before.
NOTICE = timedelta(days=7)
ENDING_KINDS = (Kind.SUMMARY, Kind.BLACKBOARD)
_MATTERS = (Q(type=MemoryType.DECISION) | Q(importance__gte=IMPORTANT)) & Q(expiry_is_firm=False)


def _expiring(within: timedelta) -> QuerySet[Memory]:
    due = Memory.objects.filter(state=State.CURRENT, expires_at__lte=now() + within)
    return due.exclude(kind__in=ENDING_KINDS)


def _extend(write: Write, ids: list[UUID]) -> None:
    Memory.objects.filter(pk__in=ids).update(expires_at=Greatest(F("expires_at"), Value(now())) + EXTENSION)
    indexing.touch(write, IndexEntry.objects.filter(memory__in=ids))


def _end(write: Write, ids: list[UUID]) -> None:
    store.remove(write, list(Memory.objects.filter(pk__in=ids).defer("content")))


CHORES: list[Chore] = [
    UserChore("Memories extended", lambda: _expiring(NOTICE).filter(_MATTERS), _extend),
    UserChore("Memories archived", lambda: _expiring(timedelta()).exclude(_MATTERS), store.archive_expired),
    UserChore(
        "Session summaries and blackboard entries ended",
        lambda: Memory.objects.filter(kind__in=ENDING_KINDS, expires_at__lte=now()),
        _end,
    ),
    Prune("Feedback votes pruned", lambda: Vote.objects.filter(created_at__lt=now() - feedback.LIFETIME)),
]
