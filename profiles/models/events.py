"""What each flush made of its blobs."""

import uuid

from django.db import models
from django.db.models import Q
from django.utils.timezone import now

from blobs.models import GeneralBlob
from memobase.models import EndUser


class UserEvent(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    user = models.ForeignKey(EndUser, models.CASCADE, related_name="events", db_index=False)
    namespace = models.TextField()
    summary = models.TextField(blank=True)
    tags = models.JSONField(null=True, blank=True, help_text="A list of {tag, value}.")
    profile_delta = models.JSONField(
        default=list, blank=True, help_text="A list of {id, action, topic, sub_topic, content}."
    )
    distilled = models.BooleanField(default=True, help_text="Off when no model was set, and the summary is excerpts.")
    refused = models.IntegerField(default=0, help_text="Operations of the model that were not applied.")
    reply = models.TextField(blank=True, help_text="What the model answered.")
    awaits_rebuild = models.BooleanField(default=False, help_text="Its summary drew on something that was forgotten.")
    created_at = models.DateTimeField(default=now)
    updated_at = models.DateTimeField(default=now)

    class Meta:
        verbose_name = "event"
        indexes = (
            models.Index(fields=["user", "created_at"], name="event_by_user"),
            models.Index(fields=["user"], condition=Q(distilled=False), name="event_not_distilled"),
        )

    def __str__(self) -> str:
        return str(self.id)

    @property
    def blob_ids(self) -> list[uuid.UUID]:
        return [link.blob_id for link in self.blob_links.all()]


class EventBlob(models.Model):
    """The blob is the key, so the database itself refuses a second event for it."""

    blob = models.OneToOneField(GeneralBlob, models.CASCADE, primary_key=True, related_name="event_link")
    event = models.ForeignKey(UserEvent, models.CASCADE, related_name="blob_links")

    def __str__(self) -> str:
        return str(self.blob_id)
