"""Each blob's place in the queue between being recorded and being distilled."""

import uuid

from django.db import models
from django.db.models import Q
from django.utils.timezone import now

from blobs.models import BlobType, GeneralBlob
from memobase.models import EndUser


class Status(models.TextChoices):
    IDLE = "idle"
    PROCESSING = "processing"
    DONE = "done"
    FAILED = "failed"


class BufferZone(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    user = models.ForeignKey(EndUser, models.CASCADE, related_name="buffer", db_index=False)
    blob = models.OneToOneField(GeneralBlob, models.CASCADE, related_name="buffer_entry")
    namespace = models.TextField()
    blob_type = models.CharField(max_length=16, choices=BlobType, default=BlobType.CHAT)
    seq = models.BigIntegerField(help_text="Its place in the order of the user's writes.")
    token_size = models.IntegerField()
    status = models.CharField(max_length=16, choices=Status, default=Status.IDLE)
    batch_limit = models.IntegerField(null=True, blank=True, help_text="Halves with each failed batch that held it.")
    attempts = models.IntegerField(default=0, help_text="Failures while it was alone in its batch.")
    error = models.TextField(blank=True)
    reply = models.TextField(blank=True, help_text="What the model answered in the last failed attempt.")
    created_at = models.DateTimeField(default=now)
    updated_at = models.DateTimeField(default=now)

    class Meta:
        verbose_name = "buffer entry"
        verbose_name_plural = "buffer entries"
        indexes = (
            models.Index(fields=["user", "status", "namespace", "seq"], name="buffer_queue"),
            # For the backlog of all users. The planner takes it for one user's too, so it must be able to find them.
            models.Index(fields=["status", "user", "namespace"], condition=~Q(status="done"), name="buffer_unfinished"),
            # The console lists the newest first.
            models.Index(fields=["created_at"], name="buffer_by_age"),
        )

    def __str__(self) -> str:
        return str(self.id)


class ImportedMessage(models.Model):
    """Marks a message of a chat file as imported. It outlives the message, so that no import undoes forgetting."""

    user = models.ForeignKey(EndUser, models.CASCADE, related_name="imported_messages", db_index=False)
    mark = models.UUIDField(help_text="A hash of the namespace and the message's fingerprint.")

    class Meta:
        constraints = (models.UniqueConstraint(fields=["user", "mark"], name="message_imported_once"),)

    def __str__(self) -> str:
        return str(self.mark)
