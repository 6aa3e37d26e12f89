"""What search needs to find a passage. It holds no text: offsets point into the message or memory."""

from django.db import models
from django.db.models import Func, Q
from django.utils.timezone import now
from pgvector.django import HalfVectorField

from blobs.models import Message
from memobase.models import EndUser
from profiles.models.memories import Memory, MemoryVersion

VECTOR_WIDTH = Func("vector", function="vector_dims", output_field=models.IntegerField())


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
    traits = models.SmallIntegerField(default=0, help_text="Flags, as in profiles/recall/traits.py.")
    about_from = models.DateField(null=True, blank=True, help_text="The first of the days that the words speak of.")
    about_until = models.DateField(null=True, blank=True, help_text="The day after the last of them.")
    feedback = models.FloatField(default=0, help_text="For a message. A memory keeps its own.")
    vector = HalfVectorField(null=True, blank=True)
    embedder = models.TextField(blank=True, help_text="What made the vector. Empty until it has been tried.")

    class Meta:
        verbose_name_plural = "index entries"
        constraints = (models.CheckConstraint(condition=Q(message=None) ^ Q(memory=None), name="entry_is_one_thing"),)
        indexes = (
            models.Index(fields=["user", "revision"], name="entry_by_revision"),
            models.Index(fields=["user", "id"], condition=Q(embedder=""), name="entry_unembedded"),
            # For `requeue_outdated`, which every worker runs when it starts.
            models.Index("embedder", VECTOR_WIDTH, name="entry_by_embedder"),
        )

    def __str__(self) -> str:
        return f"{self.message_id or self.memory_id} [{self.start}:{self.end}]"


class Vote(models.Model):
    """Lets feedback on a result count once for each search. It is kept only while that search's id is valid."""

    user = models.ForeignKey(EndUser, models.CASCADE, related_name="votes", db_index=False)
    search_id = models.UUIDField()
    item_id = models.UUIDField()
    created_at = models.DateTimeField(default=now)

    class Meta:
        constraints = (models.UniqueConstraint(fields=["user", "search_id", "item_id"], name="vote_once"),)

    def __str__(self) -> str:
        return str(self.item_id)
