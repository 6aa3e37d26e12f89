"""Background work, and the processes that do it."""

from django.db import models
from django.db.models import Case, F, Q, When
from django.db.models.functions import Greatest

from memobase.models.tenancy import EndUser


class Job(models.Model):
    """One kind of work for one user and namespace. There is one row, so it never runs twice at once."""

    kind = models.CharField(max_length=16)
    user = models.ForeignKey(EndUser, models.CASCADE, null=True, blank=True, related_name="jobs", db_index=False)
    namespace = models.TextField(blank=True)
    due_at = models.DateTimeField(null=True, blank=True)
    claim = models.UUIDField(null=True, blank=True)
    held_until = models.DateTimeField(null=True, blank=True, help_text="The end of the lease, or of the backoff.")
    ready_at = models.GeneratedField(
        expression=Case(
            When(claim__isnull=False, then=F("held_until")),
            When(due_at__isnull=False, then=Greatest("due_at", "held_until")),
        ),
        output_field=models.DateTimeField(null=True),
        db_persist=True,
    )
    failures = models.IntegerField(default=0)
    error = models.TextField(blank=True)
    finished_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=["user", "kind", "namespace"], nulls_distinct=False, name="job_once"),
        )
        indexes = (models.Index(fields=["kind", "ready_at"], condition=Q(ready_at__isnull=False), name="job_ready"),)

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}".strip()


class Worker(models.Model):
    """A worker's sign of life."""

    name = models.CharField(primary_key=True, max_length=300)
    seen_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.name
