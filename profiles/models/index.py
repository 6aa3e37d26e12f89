"""What search needs to find a passage. It holds no text: offsets point into the message or memory."""

from django.db import models
from django.db.models import Q
from pgvector.django import HalfVectorField

from blobs.models import Message
from memobase.models import EndUser
from profiles.models.memories import Memory, MemoryVersion


class IndexEntry(models.Model):
    user = models.ForeignKey(EndUser, models.CASCADE, related_name="index_entries", db_index=False)
    revision = models.BigIntegerField(help_text="The user's revision when this, or its item, last changed.")
    message = models.ForeignKey(Message, models.CASCADE, null=True, blank=True, related_name="index_entries")
    memory = models.ForeignKey(Memory, models.CASCADE, null=True, blank=True, related_name="index_entries")
    past = models.ForeignKey(
        MemoryVersion, models.CASCADE, null=True, blank=True, help_text="Set when these words are no longer true."
    )
    start = models.IntegerField()
    end = models.IntegerField()
    terms = models.BinaryField()
    vector = HalfVectorField(null=True, blank=True)
    embedder = models.TextField(blank=True, help_text="What made the vector. Empty until it has been tried.")

    class Meta:
        verbose_name_plural = "index entries"
        constraints = (models.CheckConstraint(condition=Q(message=None) ^ Q(memory=None), name="entry_is_one_thing"),)
        indexes = (
            models.Index(fields=["user", "revision"], name="entry_by_revision"),
            models.Index(fields=["user", "id"], condition=Q(embedder=""), name="entry_unembedded"),
        )

    def __str__(self) -> str:
        return f"{self.message_id or self.memory_id} [{self.start}:{self.end}]"
