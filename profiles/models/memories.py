"""L1 to L3: everything derived is a memory, so history, walls and forgetting are written once."""

import uuid
from collections.abc import Sequence
from datetime import timedelta
from typing import Self

from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import HashIndex
from django.db import models
from django.db.models import F, Q
from django.utils.timezone import now

from blobs.models import Message
from memobase.access import GLOBAL
from memobase.models import EndUser, Layer
from profiles.models.events import UserEvent

SHORT_TERM = timedelta(hours=2)


class Kind(models.TextChoices):
    NOTE = "note"
    PROFILE = "profile"
    BLACKBOARD = "blackboard"
    SUMMARY = "summary"
    SCENE = "scene"
    PERSONA = "persona"


class MemoryType(models.TextChoices):
    PREFERENCE = "preference"
    FACT = "fact"
    DECISION = "decision"
    ENTITY = "entity"


class State(models.TextChoices):
    CURRENT = "current"
    ARCHIVED = "archived"
    # Its wording drew on something that was forgotten. Nobody sees it until it is rebuilt.
    HIDDEN = "hidden"


def unread_by(column: str, kinds: Sequence[Kind]) -> Q:
    """The memories that have changed since a layer read them. Partial indexes repeat this very condition."""
    return Q(kind__in=[kind.value for kind in kinds]) & (Q(**{column: None}) | Q(**{f"{column}__lt": F("version")}))


class MemoryQuerySet(models.QuerySet["Memory"]):
    def current(self) -> Self:
        return self.filter(Q(expires_at=None) | Q(expires_at__gt=now()), state=State.CURRENT)

    def for_model(self) -> Self:
        """The facts that a prompt may show and a model may change."""
        return self.current().filter(kind__in=[Kind.NOTE, Kind.PROFILE], audience=[])


class Memory(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    user = models.ForeignKey(EndUser, models.CASCADE, related_name="memories", db_index=False)
    namespace = models.TextField()
    kind = models.CharField(max_length=16, choices=Kind, default=Kind.NOTE)
    type = models.CharField(max_length=16, choices=MemoryType, default=MemoryType.FACT)
    state = models.CharField(max_length=16, choices=State, default=State.CURRENT)
    content = models.TextField(blank=True)
    version = models.IntegerField(default=1)
    importance = models.FloatField(default=0.5)
    entities = ArrayField(models.TextField(), default=list, blank=True)
    meta = models.JSONField(default=dict, blank=True, help_text="For a profile row, v1's further attributes.")

    topic = models.TextField(blank=True)
    sub_topic = models.TextField(blank=True)
    key = models.TextField(blank=True, help_text="A blackboard entry's name, or the session that a summary is of.")
    event = models.ForeignKey(UserEvent, models.SET_NULL, null=True, blank=True, related_name="memories")

    client = models.TextField(blank=True)
    private = models.BooleanField(default=False)
    visible_to = ArrayField(models.TextField(), default=list, blank=True)
    audience = ArrayField(
        models.TextField(), default=list, blank=True, help_text="The three fields above, as the access rule reads them."
    )

    about = models.DateField(null=True, blank=True, help_text="The day on which the thing itself happens.")
    said_at = models.DateTimeField(
        default=now, help_text="When it was last said or edited. Older words cannot undo it."
    )
    valid_from = models.DateTimeField(default=now)
    valid_to = models.DateTimeField(null=True, blank=True)
    expires_at = models.DateTimeField(null=True, blank=True)
    expiry_is_firm = models.BooleanField(default=False, help_text="A passing state or a caller's TTL: never extended.")
    feedback = models.FloatField(default=0)
    last_used_at = models.DateTimeField(null=True, blank=True)
    scene_read = models.IntegerField(null=True, blank=True, help_text="The version that the scenes job last read.")
    persona_read = models.IntegerField(null=True, blank=True, help_text="The same for the persona.")
    created_at = models.DateTimeField(default=now)
    updated_at = models.DateTimeField(default=now)

    objects = MemoryQuerySet.as_manager()

    class Meta:
        verbose_name_plural = "memories"
        constraints = (
            models.UniqueConstraint(
                fields=["user", "namespace", "kind", "key"], condition=~Q(key=""), name="memory_key_once"
            ),
            models.CheckConstraint(condition=Q(importance__range=(0, 1)), name="memory_importance_in_range"),
            models.CheckConstraint(
                condition=Q(private=False, visible_to=[]) | ~Q(audience=[]), name="memory_limit_has_audience"
            ),
        )
        indexes = (
            models.Index(fields=["user", "kind", "updated_at"], name="memory_by_kind"),
            models.Index(fields=["user", "created_at"], name="memory_by_user"),
            # A flush looks for each new memory's exact twin.
            HashIndex(fields=["content"], name="memory_by_content"),
            models.Index(
                fields=["expires_at"],
                condition=Q(expires_at__isnull=False, state="current"),
                name="memory_expiring",
            ),
            models.Index(
                fields=["user", "updated_at"],
                condition=unread_by("scene_read", [Kind.NOTE, Kind.PROFILE]),
                name="memory_unread_by_scenes",
            ),
            models.Index(
                fields=["user", "updated_at"],
                condition=unread_by("persona_read", [Kind.NOTE, Kind.PROFILE, Kind.SCENE]),
                name="memory_unread_by_persona",
            ),
        )

    def __str__(self) -> str:
        return f"{self.kind} {self.id}"

    @property
    def layer(self) -> Layer:
        return self.layer_of(self.kind)

    @staticmethod
    def layer_of(kind: str) -> Layer:
        return Layer(kind) if kind in (Kind.SCENE, Kind.PERSONA) else Layer.MEMORY

    @property
    def has_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= now()

    @property
    def pools(self) -> list[str]:
        is_short = self.expires_at is not None and self.expires_at <= now() + SHORT_TERM
        return ["short_term" if is_short else "long_term", "global" if self.namespace == GLOBAL else "local"]


class MemoryVersion(models.Model):
    """A wording that a memory has had, behind the walls that it had then."""

    memory = models.ForeignKey(Memory, models.CASCADE, related_name="history")
    version = models.IntegerField(null=True, blank=True, help_text="Empty for words that came too late to be current.")
    content = models.TextField(blank=True)
    namespace = models.TextField()
    audience = ArrayField(models.TextField(), default=list, blank=True)
    author = models.TextField(blank=True)
    reason = models.CharField(max_length=16)
    valid_from = models.DateTimeField()
    valid_to = models.DateTimeField(null=True, blank=True, help_text="Set once it has stopped being true.")
    created_at = models.DateTimeField(default=now)

    def __str__(self) -> str:
        return f"{self.memory_id} v{self.version}"


class Source(models.Model):
    """What a memory rests on: a message, or for a scene or persona another memory."""

    memory = models.ForeignKey(Memory, models.CASCADE, related_name="sources", db_index=False)
    message = models.ForeignKey(Message, models.CASCADE, null=True, blank=True, related_name="yields")
    parent = models.ForeignKey(Memory, models.CASCADE, null=True, blank=True, related_name="yields")
    worded = models.BooleanField(default=True, help_text="Off when the source only confirmed what was known.")

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=["memory", "message", "parent"], nulls_distinct=False, name="source_once"),
            models.CheckConstraint(condition=Q(message=None) ^ Q(parent=None), name="source_is_one_thing"),
        )

    def __str__(self) -> str:
        return str(self.message_id or self.parent_id)
