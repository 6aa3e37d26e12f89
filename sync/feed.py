"""Reading the change log: one user's by `seq`, or a whole project's by a cursor."""

import re
import time
from collections.abc import Collection
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, Self

from pydantic import Field

from memobase import sql
from memobase.access import Access, Namespace
from memobase.changes import LOG_LIFETIME
from memobase.errors import Gone, Invalid
from memobase.models import Action, EndUser, Layer, Project
from memobase.schemas import Input
from sync.frames import DEFAULT_LAYERS, Entry, Frame, entries, frame_of

BATCH = 1000
# A reader who may see none of this many batches is handed the cursor, and comes back for more.
MAX_EMPTY_BATCHES = 20
HOUR = 3600

Seq = Annotated[int, Field(ge=0, lt=2**63)]


class FeedFilter(Input):
    namespaces: list[Namespace] = Field([], max_length=1000)
    layers: list[Layer] = Field([], description="By default message, memory, scene and persona.")

    @property
    def wanted_layers(self) -> frozenset[Layer]:
        return frozenset(self.layers) or DEFAULT_LAYERS


@dataclass(frozen=True)
class Batch:
    frames: list[Frame]
    # Where the next read starts. It passes changes that the reader may not see, too.
    after: int
    has_more: bool


def changes_after(
    access: Access, user: EndUser, after: int, *, limit: int = BATCH, layers: Collection[str] = DEFAULT_LAYERS
) -> Batch:
    """`user` must be freshly read. Raises `Gone` when the log cannot bring a reader at `after` up to date."""
    if after > user.seq:
        raise _resync(after=user.seq)
    frames: list[Frame] = []
    for _ in range(MAX_EMPTY_BATCHES):
        if frames or after >= user.seq:
            break
        params = {"user": user.pk, "after": after, "limit": max(limit, BATCH // 10)}
        found = entries("user_id = %(user)s AND seq > %(after)s", "seq", params)
        if not found or not _follows(found[0], after, user):
            raise _resync(after=user.seq)
        for entry in found:
            if len(frames) == limit:
                break
            after = entry.seq
            if frame := frame_of(access, entry, layers):
                frames.append(frame)
    return Batch(frames, after, has_more=after < user.seq)


def _follows(entry: Entry, after: int, user: EndUser) -> bool:
    """A gap means that the log was pruned just now. A deletion of the user stands for all that went before it."""
    is_next = entry.seq == after + 1 and after >= user.pruned_seq
    return is_next or (entry.layer, entry.action) == (Layer.USER, Action.DELETE)


def _resync(**start: Any) -> Gone:
    return Gone("The change log does not reach this cursor. Read the state afresh, and follow from here.", **start)


class Cursor(NamedTuple):
    """A place in a project's log. `hour` is when that was, which tells whether pruning has passed it."""

    transaction_id: int
    change_id: int
    hour: int

    def __str__(self) -> str:
        return "-".join(map(str, self))

    @classmethod
    def at(cls, transaction_id: int, change_id: int = 0, moment: float | None = None) -> Self:
        return cls(transaction_id, change_id, int((moment or time.time()) // HOUR))

    @classmethod
    def parse(cls, text: str) -> Self:
        if not re.fullmatch(r"[0-9]{1,18}-[0-9]{1,18}-[0-9]{1,18}", text):
            raise Invalid("cursor: this is not a cursor that the feed gave out.")
        return cls(*map(int, text.split("-")))


@dataclass(frozen=True)
class ProjectBatch:
    # By the id of each change, in order.
    frames: dict[int, Frame]
    cursor: str
    has_more: bool
    # Committed changes wait behind an older transaction. No notice will come when that one ends.
    is_held_back: bool


_HORIZON = "SELECT pg_snapshot_xmin(s)::text::bigint, pg_snapshot_xmax(s)::text::bigint FROM pg_current_snapshot() s"
_AFTER_CURSOR = "project_id = %(project)s AND (transaction_id, id) > (%(transaction)s, %(change)s)"


def cursor_now() -> str:
    """Every change that has yet to commit lies after it."""
    return str(Cursor.at(sql.run(_HORIZON)[0][0]))


def require_in_log(cursor: str) -> None:
    place = Cursor.parse(cursor)
    is_pruned = place.hour * HOUR < time.time() - LOG_LIFETIME.total_seconds()
    if is_pruned or place.transaction_id > sql.run(_HORIZON)[0][1]:
        raise _resync(cursor=cursor_now())


def project_changes_after(
    access: Access, cursor: str | None, *, limit: int = BATCH, layers: Collection[str] = DEFAULT_LAYERS
) -> ProjectBatch:
    """Only changes older than every open transaction are given out, so none can commit behind the cursor."""
    access.require_project_key()
    [(oldest_open, next_to_start)] = sql.run(_HORIZON)
    place = Cursor.parse(cursor) if cursor else Cursor.at(0)
    if place.transaction_id > next_to_start:
        # It is from before a restore, which numbers what it brings back 0.
        place = Cursor.at(1)
    params = {"project": access.project.pk, "transaction": place[0], "change": place[1], "limit": limit}
    found = entries(_AFTER_CURSOR, "transaction_id, id", params)
    settled = [entry for entry in found if entry.transaction_id < oldest_open]
    frames = {entry.id: frame | {"user": entry.user} for entry in settled if (frame := frame_of(access, entry, layers))}
    if settled:
        place = Cursor.at(settled[-1].transaction_id, settled[-1].id, settled[-1].at.timestamp())
    is_held_back = len(settled) < len(found)
    has_more = bool(settled) and not is_held_back and _any_after(access.project, place)
    if not has_more and not is_held_back:
        place = Cursor.at(place.transaction_id, place.change_id)
    return ProjectBatch(frames, str(place), has_more, is_held_back)


def _any_after(project: Project, place: Cursor) -> bool:
    statement = f"SELECT 1 FROM memobase_change WHERE {_AFTER_CURSOR} LIMIT 1"  # noqa: S608
    return bool(sql.run(statement, {"project": project.pk, "transaction": place[0], "change": place[1]}))


def render(access: Access, change_id: int) -> Frame | None:
    """One change of the project as it may be told today, for a delivery that is tried again."""
    access.require_project_key()
    params = {"project": access.project.pk, "change": change_id, "limit": 1}
    for entry in entries("id = %(change)s AND project_id = %(project)s", "id", params):
        if frame := frame_of(access, entry, Layer.values):
            return frame | {"user": entry.user}
    return None
