"""What was written, by id. Neither table holds any text, so forgetting need not visit them."""

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Func
from django.utils.timezone import now

from memobase.models.tenancy import Credential, EndUser, Project


class Layer(models.TextChoices):
    MESSAGE = "message"
    MEMORY = "memory"
    SCENE = "scene"
    PERSONA = "persona"
    EVENT = "event"
    USER = "user"


class Action(models.TextChoices):
    CREATE = "create"
    UPDATE = "update"
    DELETE = "delete"


class Change(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, db_index=False)
    user = models.ForeignKey(EndUser, models.CASCADE, related_name="changes", db_index=False)
    seq = models.BigIntegerField()
    action = models.CharField(max_length=8, choices=Action)
    layer = models.CharField(max_length=8, choices=Layer)
    item_id = models.UUIDField(null=True, blank=True)
    version = models.IntegerField(default=1)
    namespace = models.TextField()
    audience = ArrayField(models.TextField(), default=list, blank=True)
    # Set when the change moved the item behind other walls: whoever loses sight of it is sent a delete.
    previous_namespace = models.TextField(blank=True)
    previous_audience = ArrayField(models.TextField(), default=list, blank=True)
    at = models.DateTimeField(default=now)
    # Ids are handed out before commit, so only the transaction number gives a whole project a safe cursor.
    transaction_id = models.BigIntegerField(
        db_default=Func(template="pg_current_xact_id()::text::bigint", output_field=models.BigIntegerField())
    )

    class Meta:
        constraints = (models.UniqueConstraint(fields=["user", "seq"], name="change_seq_unique_per_user"),)
        indexes = (models.Index(fields=["project", "transaction_id", "id"], name="change_project_feed"),)

    def __str__(self) -> str:
        return f"{self.seq}: {self.action} {self.layer}"


class IdempotencyKey(models.Model):
    credential = models.ForeignKey(Credential, models.CASCADE)
    user = models.ForeignKey(EndUser, models.CASCADE, db_index=False)
    key_hash = models.CharField(max_length=64)
    request_hash = models.CharField(max_length=64)
    status = models.SmallIntegerField()
    ids = models.JSONField(null=True, blank=True)
    created_at = models.DateTimeField(default=now)

    class Meta:
        constraints = (models.UniqueConstraint(fields=["user", "credential", "key_hash"], name="idempotency_key_once"),)

    def __str__(self) -> str:
        return self.key_hash[:12]
