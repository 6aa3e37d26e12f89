"""Who owns what: projects, their end users, and the credentials that reach them."""

import uuid
from zoneinfo import ZoneInfo

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q
from django.utils.timezone import now

from memobase.conf import config
from memobase.masking import KINDS

ROOT_PROJECT = "__root__"


def every_masking_kind() -> list[str]:
    return list(KINDS)


class Plan(models.TextChoices):
    ACTIVE = "active"
    PRO = "pro"
    ULTRA = "ultra"


class Project(models.Model):
    id = models.CharField(primary_key=True, max_length=64)
    suspended = models.BooleanField(default=False)
    profile_config = models.TextField(blank=True, help_text="YAML: topics, event tags and language.")
    masked_kinds = ArrayField(models.CharField(max_length=16), default=every_masking_kind, blank=True)
    mask_before_storage = models.BooleanField(default=False)
    monthly_token_quota = models.BigIntegerField(null=True, blank=True, help_text="Empty means the plan's.")
    plan = models.CharField(
        max_length=16, choices=Plan, default=Plan.ACTIVE, help_text="Picks one of the USAGE_TOKEN_LIMIT settings."
    )
    timezone = models.CharField(max_length=64, blank=True)
    created_at = models.DateTimeField(default=now)

    def __str__(self) -> str:
        return self.id

    @property
    def token_quota(self) -> int | None:
        """For each month. None means unlimited."""
        if self.monthly_token_quota is not None:
            return self.monthly_token_quota
        limit = getattr(config, f"usage_token_limit_{self.plan}")
        return None if limit < 0 else limit


class EndUser(models.Model):
    """A person whom an assistant remembers. Every write to their data locks this row first."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="users", db_index=False)
    external_id = models.CharField(max_length=256)
    data = models.JSONField(null=True, blank=True)
    timezone = models.CharField(max_length=64, blank=True)
    seq = models.BigIntegerField(default=0, help_text="The number of the latest change.")
    pruned_seq = models.BigIntegerField(default=0, help_text="Changes up to this one have left the log.")
    revision = models.BigIntegerField(default=0, help_text="Rises with every write, so that caches can catch up.")
    removal_revision = models.BigIntegerField(default=0, help_text="The last revision that removed index entries.")
    created_at = models.DateTimeField(default=now)
    updated_at = models.DateTimeField(default=now)
    # The emptied row outlives the user, so that `seq` never restarts.
    deleted_at = models.DateTimeField(null=True, blank=True)

    # Then `revision` covers every write that was acknowledged before the request, and need not be read again.
    is_read_for_request = False

    class Meta:
        verbose_name = "user"
        constraints = (models.UniqueConstraint(fields=["project", "external_id"], name="user_id_unique_in_project"),)

    def __str__(self) -> str:
        return self.external_id

    @property
    def exists(self) -> bool:
        return bool(self.pk) and self.deleted_at is None

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone or self.project.timezone or config.use_timezone or "UTC")


class Credential(models.Model):
    """A project key or, when it has a user, a client token. Only the secret's hash is kept."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    project = models.ForeignKey(Project, models.CASCADE, related_name="credentials")
    user = models.ForeignKey(EndUser, models.CASCADE, null=True, blank=True, related_name="tokens")
    name = models.CharField(max_length=256, help_text="What a key is for, or the client that holds a token.")
    secret_hash = models.CharField(max_length=64, unique=True)
    namespaces = ArrayField(models.TextField(), default=list, blank=True)
    groups = ArrayField(models.TextField(), default=list, blank=True)
    read_only = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=now)
    expires_at = models.DateTimeField(null=True, blank=True)
    revoked_at = models.DateTimeField(null=True, blank=True)
    last_used_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        constraints = (
            models.CheckConstraint(condition=Q(user=None) | ~Q(name=""), name="client_token_names_its_client"),
        )

    def __str__(self) -> str:
        return self.name


class Usage(models.Model):
    """A day's counts. A project has several rows a day, so that its users' writes do not queue on one."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="usage", db_index=False)
    day = models.DateField()
    shard = models.SmallIntegerField(default=0)
    inserts = models.BigIntegerField(default=0)
    refused_inserts = models.BigIntegerField(db_default=0)
    flushes = models.BigIntegerField(db_default=0)
    calls = models.BigIntegerField(default=0)
    input_tokens = models.BigIntegerField(default=0)
    output_tokens = models.BigIntegerField(default=0)

    class Meta:
        verbose_name_plural = "usage"
        constraints = (models.UniqueConstraint(fields=["project", "day", "shard"], name="usage_one_row_per_shard"),)

    def __str__(self) -> str:
        return f"{self.project_id} on {self.day}"
