"""L0: the words as said."""

import uuid
from datetime import datetime, timedelta, timezone

from django.db import models
from django.utils.timezone import now

from memobase.models import EndUser


class BlobType(models.TextChoices):
    CHAT = "chat"
    SUMMARY = "summary"
    DOC = "doc"
    CODE = "code"
    TRANSCRIPT = "transcript"


# Where a blob of several utterances lists them.
LIST_KEYS: dict[str, str] = {BlobType.CHAT: "messages", BlobType.TRANSCRIPT: "transcripts"}


class GeneralBlob(models.Model):
    """What one call sent, whole and unmasked."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    user = models.ForeignKey(EndUser, models.CASCADE, related_name="blobs", db_index=False)
    namespace = models.TextField()
    blob_type = models.CharField(max_length=16, choices=BlobType, default=BlobType.CHAT)
    client = models.TextField(blank=True)
    session = models.TextField(blank=True)
    data = models.JSONField(null=True, blank=True, help_text="Empty once the raw text has been dropped.")
    meta = models.JSONField(null=True, blank=True)
    created_at = models.DateTimeField(default=now)

    class Meta:
        verbose_name = "blob"
        indexes = (models.Index(fields=["user", "created_at"], name="blob_by_user"),)

    def __str__(self) -> str:
        return f"{self.blob_type} {self.id}"


class Message(models.Model):
    """One utterance of a blob, masked. Everything downstream reads this, never the blob."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    blob = models.ForeignKey(GeneralBlob, models.CASCADE, related_name="messages")
    position = models.IntegerField(help_text="Its place in the blob's list, from 0.")
    user = models.ForeignKey(EndUser, models.CASCADE, related_name="messages", db_index=False)
    seq = models.BigIntegerField(help_text="The change that recorded it, which orders a user's messages.")
    namespace = models.TextField()
    session = models.TextField(blank=True)
    role = models.TextField()
    speaker = models.TextField()
    text = models.TextField(blank=True)
    tokens = models.IntegerField(default=0)
    at = models.DateTimeField()
    utc_offset = models.IntegerField(null=True, blank=True, help_text="Seconds, when the client gave a local time.")
    muted = models.BooleanField(default=False, help_text="A memory of it was withdrawn, so no model reads it again.")
    dated = models.TextField(blank=True, help_text="The time in the client's own words: v1's `created_at`.")

    class Meta:
        indexes = (models.Index(fields=["user", "seq"], name="message_by_user"),)

    def __str__(self) -> str:
        return str(self.id)

    def local_time(self, user: EndUser) -> datetime:
        """When it was said, on the speaker's clock if we know it, else on the user's."""
        zone = user.zone if self.utc_offset is None else timezone(timedelta(seconds=self.utc_offset))
        return self.at.astimezone(zone)
