"""Who may use the console, what they did there, and the samples behind its plots."""

from django.conf import settings
from django.contrib.auth.models import User
from django.db import models
from django.utils.timezone import now

from memobase.models import Project


class Role(models.IntegerChoices):
    """Each may do all that those before it may."""

    VIEWER = 1
    OPERATOR = 2
    ADMINISTRATOR = 3


class Account(User):
    """Django's user under another name, because a user here is someone who is remembered."""

    class Meta:
        proxy = True
        verbose_name = "staff account"


class Membership(models.Model):
    account = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="memberships", db_index=False)
    project = models.ForeignKey(Project, models.CASCADE, related_name="memberships")
    role = models.SmallIntegerField(choices=Role, default=Role.VIEWER)
    sees_raw_text = models.BooleanField(default=False)

    class Meta:
        constraints = (models.UniqueConstraint(fields=["account", "project"], name="member_once"),)

    def __str__(self) -> str:
        return f"{self.get_role_display()} of {self.project_id}"


class AuditEntry(models.Model):
    """Ids and names of settings, never a user's text or external id, so forgetting need not visit it."""

    at = models.DateTimeField(default=now, db_index=True)
    actor = models.CharField(max_length=150, help_text="A name, not a link, so that it outlives the account.")
    project = models.ForeignKey(
        Project, models.DO_NOTHING, null=True, blank=True, db_constraint=False, db_index=False, related_name="+"
    )
    action = models.CharField(max_length=64)
    target = models.CharField(max_length=256, blank=True)
    detail = models.TextField(blank=True)

    class Meta:
        verbose_name_plural = "audit entries"
        indexes = (models.Index(fields=["project", "at"], name="audit_by_project"),)

    def __str__(self) -> str:
        return f"{self.actor} {self.action}"


class SignInAttempt(models.Model):
    """One that has failed, or is still being checked."""

    name_hash = models.CharField(max_length=64, help_text="A hash, because people type passwords into the name.")
    address = models.CharField(max_length=64)
    at = models.DateTimeField(default=now, db_index=True)

    def __str__(self) -> str:
        return self.address


class SearchTiming(models.Model):
    """One bar of an hour's histogram."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    hour = models.DateTimeField()
    under_ms = models.FloatField()
    searches = models.BigIntegerField()

    class Meta:
        constraints = (models.UniqueConstraint(fields=["hour", "project", "under_ms"], name="timing_once"),)

    def __str__(self) -> str:
        return f"{self.project_id} under {self.under_ms} ms"
