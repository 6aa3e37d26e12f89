"""Routes that list, edit and delete events."""

from typing import Any

from pydantic import BaseModel, Field

from memobase.api.v1.views import V1View, route
from memobase.api.v1.wire import Id, Limit
from profiles.forgetting import forget_event
from profiles.v1 import events
from profiles.v1.events import Event, EventData
from profiles.v1.vectors import await_vectors


class Events(BaseModel):
    events: list[Event]
    gists: list[Any] = []


class EventQuery(BaseModel):
    topk: Limit = 10
    max_token_size: int | None = None
    need_summary: bool = Field(False, description="Has no effect.")


class EventsView(V1View):
    @route
    def get(self, query: EventQuery) -> Events:
        """Those of the last 21 days, newest first."""
        return Events(events=events.recent_events(self.access, self.user, query.topk, query.max_token_size))


class EventView(V1View):
    @route
    def put(self, event_id: Id, body: EventData) -> None:
        """Replace each part that is not null. A new tip replaces the event's memories with one for each line."""
        events.edit_event(self.access, self.user, event_id, body)
        await_vectors(self.user)

    @route
    def delete(self, event_id: Id) -> None:
        """Delete it, and the memories that no other event supports."""
        forget_event(self.access, self.user, event_id)


class TagQuery(BaseModel):
    tags: str = Field("", description="Such as `emotion,goal`.")
    tag_values: str = Field("", description="Such as `emotion=happy,goal=rest`.")
    topk: Limit = 10


class TagSearchView(V1View):
    @route
    def get(self, query: TagQuery) -> Events:
        """The events that meet every condition, newest first."""
        return Events(events=events.tagged_events(self.access, self.user, query.tags, query.tag_values, query.topk))
