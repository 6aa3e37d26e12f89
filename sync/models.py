"""Where a project's changes are posted, and how each attempt went."""

import secrets
import uuid
from base64 import b64encode

from django.db import models
from django.db.models import Q
from django.utils.timezone import now

from memobase.models import Change, Project


def new_signing_secret() -> str:
    return "whsec_" + b64encode(secrets.token_bytes(32)).decode()


class Webhook(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    project = models.ForeignKey(Project, models.CASCADE, related_name="webhooks")
    url = models.TextField("URL")
    # Signing needs the secret itself, so unlike a key it cannot be kept as a hash.
    secret = models.CharField(max_length=64, default=new_signing_secret, editable=False)
    enabled = models.BooleanField(default=True)
    cursor = models.TextField(editable=False, help_text="Changes up to here have their deliveries.")
    created_at = models.DateTimeField(default=now)

    def __str__(self) -> str:
        return str(self.id)


class Delivery(models.Model):
    """One change for one webhook. It holds no text: the body is rendered anew for each attempt."""

    class Status(models.TextChoices):
        PENDING = "pending"
        DELIVERED = "delivered"
        FAILED = "failed"
        DROPPED = "dropped"

    webhook = models.ForeignKey(Webhook, models.CASCADE, related_name="deliveries", db_index=False)
    message_id = models.UUIDField(default=uuid.uuid4, help_text="The `webhook-id` header of every attempt.")
    # No constraint, so that pruning the change log and deleting a user need not know of this table. Null in a resync.
    change = models.ForeignKey(
        Change, models.DO_NOTHING, null=True, blank=True, db_constraint=False, db_index=False, related_name="+"
    )
    type = models.CharField(max_length=32)
    status = models.CharField(max_length=16, choices=Status, default=Status.PENDING)
    attempts = models.IntegerField(default=0)
    outcome = models.TextField(blank=True, help_text="The last attempt's HTTP status, or why it got none.")
    due_at = models.DateTimeField(default=now)
    updated_at = models.DateTimeField(default=now)

    class Meta:
        verbose_name_plural = "deliveries"
        indexes = (
            models.Index(fields=["webhook", "updated_at"], name="delivery_log"),
            models.Index(fields=["webhook", "id"], condition=Q(status="pending"), name="delivery_queue"),
        )

    def __str__(self) -> str:
        return f"{self.type} {self.status}"
