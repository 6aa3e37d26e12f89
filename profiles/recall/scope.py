"""Which rows of a mirror one search may see, and which of those it asked for."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from memobase.access import Access
from profiles.models import Kind, Memory, State
from profiles.recall.mirror import Mirror, Shelf
from profiles.recall.postings import Array


def layer_of(kind: str) -> str:
    return kind if kind == "message" else Memory.layer_of(kind).value


@dataclass(frozen=True)
class Scope:
    access: Access
    layers: Collection[str] | None = None
    types: Collection[str] | None = None
    since: datetime | None = None
    until: datetime | None = None
    as_of: datetime | None = None
    include_archived: bool = False
    created_since: datetime | None = None
    # A further condition, for callers inside the server.
    only: Callable[[Shelf], bool] | None = None

    def visible(self, mirror: Mirror, now: datetime) -> Array:
        """Statistics come from these rows alone, so that no score betrays what is behind a wall."""
        rows = _on_shelves(mirror, mirror["alive"], self._may_see)
        if self.as_of:
            rows &= mirror["valid_from"] <= self.as_of.timestamp()
        if self.as_of or self.include_archived:
            # Session summaries and blackboard entries end for good.
            lasting = _on_shelves(mirror, rows, lambda shelf: shelf.kind not in (Kind.SUMMARY, Kind.BLACKBOARD))
            rows &= lasting | (mirror["valid_until"] > now.timestamp())
        if self.as_of or not self.include_archived:
            rows &= mirror["valid_until"] > (self.as_of or now).timestamp()
        return rows

    def wanted(self, mirror: Mirror, visible: Array) -> Array:
        rows = _on_shelves(mirror, visible, self._asks_for)
        if self.since:
            rows &= mirror["at"] >= self.since.timestamp()
        if self.until:
            rows &= mirror["at"] <= self.until.timestamp()
        if self.created_since:
            rows &= mirror["created_at"] >= self.created_since.timestamp()
        return rows

    def _may_see(self, shelf: Shelf) -> bool:
        if shelf.private or shelf.state == State.HIDDEN or not self.access.sees(shelf.namespace, shelf.audience):
            return False
        if shelf.past:
            return self.as_of is not None and self.access.sees(*shelf.past)
        return shelf.state == State.CURRENT or self.include_archived or self.as_of is not None

    def _asks_for(self, shelf: Shelf) -> bool:
        return (
            (not self.layers or layer_of(shelf.kind) in self.layers)
            and (not self.types or shelf.type in self.types)
            and (self.only is None or self.only(shelf))
        )


def _on_shelves(mirror: Mirror, rows: Array, accepts: Callable[[Shelf], bool]) -> Array:
    verdicts = [accepts(shelf) for shelf in mirror.shelves]
    return rows.copy() if all(verdicts) else rows & np.array(verdicts)[mirror["shelf"]]
