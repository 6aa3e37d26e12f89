"""What each layer has yet to read, and when that is worth a call."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

from django.db.models import Exists, F, Min, OuterRef, Q
from django.utils.timezone import now

from memobase import sql
from profiles.models import Kind, MemoryVersion, Source, State
from profiles.models.memories import MemoryQuerySet, unread_by

# Reasons for a version after which the earlier words are no longer true.
CORRECTIONS = ("replaced", "edited", "corrected")
CORRECTION_WEIGHT = 4
CORRECTION_PATIENCE = timedelta(hours=1)

_MARK = """
    UPDATE profiles_memory SET {column} = seen.version
    FROM unnest(%s::uuid[], %s::int[]) AS seen (id, version) WHERE profiles_memory.id = seen.id
"""


@dataclass(frozen=True)
class Pace:
    """A layer waits for more news the more it has read, so a new user is served early and an old one cheaply."""

    kind: Kind
    reads: tuple[Kind, ...]
    growth: int
    most: int
    # Less news than that waits no longer than this.
    patience: timedelta

    @property
    def column(self) -> str:
        return f"{self.kind}_read"

    def unread(self, memories: MemoryQuerySet) -> MemoryQuerySet:
        return memories.filter(unread_by(self.column, self.reads), audience=[]).exclude(state=State.HIDDEN)

    def corrections(self, memories: MemoryQuerySet) -> MemoryQuerySet:
        """Unread memories that make what this layer has written untrue."""
        since = MemoryVersion.objects.filter(memory=OuterRef("pk"), version__gt=OuterRef(self.column))
        told = Source.objects.filter(parent=OuterRef("pk"), worded=True, memory__kind=self.kind)
        return self.unread(memories).filter(
            Q(state=State.ARCHIVED) | Exists(since.filter(reason__in=CORRECTIONS)), Exists(told)
        )

    def due_in(self, memories: MemoryQuerySet) -> float | None:
        """Seconds until the layer should read these memories of one namespace. None when there is no news."""
        unread = self.unread(memories)
        news = unread[: self.most].count()
        if not news:
            return None
        read = memories.filter(**{self.column: F("version")})[: self.most].count()
        enough = min(read * self.growth, self.most)
        if news >= enough:
            return 0
        corrected = list(self.corrections(memories).values_list("updated_at", flat=True))
        if news + CORRECTION_WEIGHT * len(corrected) >= enough:
            return 0
        oldest = unread.aggregate(at=Min("updated_at", default=now()))["at"]
        due = min([oldest + self.patience, *(at + CORRECTION_PATIENCE for at in corrected)])
        return max((due - now()).total_seconds(), 0)

    def mark_read(self, versions: Iterable[tuple[UUID, int]]) -> None:
        """Call it inside a write. A memory that has changed since it was read stays unread."""
        if seen := dict(versions):
            sql.run(_MARK.format(column=self.column), [list(seen), list(seen.values())])


SCENES = Pace(Kind.SCENE, (Kind.NOTE, Kind.PROFILE), growth=1, most=48, patience=timedelta(days=1))
PERSONA = Pace(Kind.PERSONA, (Kind.NOTE, Kind.PROFILE, Kind.SCENE), growth=2, most=160, patience=timedelta(days=7))
