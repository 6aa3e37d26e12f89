"""The chores of upkeep that keep the core's log-like tables from growing without end."""

from datetime import timedelta

from django.contrib.sessions.models import Session
from django.db import transaction
from django.db.models import Exists, F, Max, OuterRef, QuerySet
from django.utils.timezone import now
from django_q.models import Task

from memobase import idempotency
from memobase.changes import LOG_LIFETIME
from memobase.models import Change, EndUser, IdempotencyKey, Worker
from memobase.upkeep import BATCH, Chore, Prune
from memobase.users import UNNAMED, unnamed_id

TASK_LIFETIME = timedelta(days=7)
WORKER_LIFETIME = timedelta(days=1)
CHANGES_AT_ONCE = 20 * BATCH


class PruneChanges:
    name = "Old changes pruned"

    def rows(self) -> QuerySet[Change]:
        return Change.objects.filter(at__lt=now() - LOG_LIFETIME)

    def count(self) -> int:
        return self.rows().count()

    def run(self) -> int:
        done = 0
        for user_id, last in self.rows().values_list("user").annotate(last=Max("seq")).iterator():
            old = Change.objects.filter(user=user_id, seq__lte=last).order_by("seq").values_list("seq", flat=True)
            while batch := list(old[:CHANGES_AT_ONCE]):
                with transaction.atomic():
                    # The user first, as in every write. A reader behind `pruned_seq` is told to start afresh.
                    EndUser.objects.filter(pk=user_id, pruned_seq__lt=batch[-1]).update(pruned_seq=batch[-1])
                    done += Change.objects.filter(user=user_id, seq__lte=batch[-1]).delete()[0]
        return done


class UnnameDeletedUsers:
    """The id is needed while the feed can still announce the deletion. After that, its hash keeps `seq` going."""

    name = "Ids of deleted users erased"

    def rows(self) -> QuerySet[EndUser]:
        announced = Change.objects.filter(user=OuterRef("pk"), at__gte=now() - LOG_LIFETIME)
        gone = EndUser.objects.filter(~Exists(announced), deleted_at__lt=now() - LOG_LIFETIME)
        return gone.exclude(external_id__regex=rf"^{UNNAMED}[0-9a-f]{{64}}$")

    def count(self) -> int:
        return self.rows().count()

    def run(self) -> int:
        return sum(
            self.rows().filter(pk=pk).update(external_id=unnamed_id(project_id, external_id), pruned_seq=F("seq"))
            for pk, project_id, external_id in self.rows().values_list("pk", "project", "external_id").iterator()
        )


CHORES: list[Chore] = [
    PruneChanges(),
    Prune(
        "Idempotency keys pruned", lambda: IdempotencyKey.objects.filter(created_at__lt=now() - idempotency.LIFETIME)
    ),
    UnnameDeletedUsers(),
    Prune("Task results pruned", lambda: Task.objects.filter(stopped__lt=now() - TASK_LIFETIME)),
    Prune("Silent workers pruned", lambda: Worker.objects.filter(seen_at__lt=now() - WORKER_LIFETIME)),
    Prune("Ended console sessions pruned", lambda: Session.objects.filter(expire_date__lt=now())),
]
