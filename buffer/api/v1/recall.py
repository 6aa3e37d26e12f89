"""Routes for searching events and gists, and for context."""

from datetime import datetime
from uuid import UUID

from pydantic import BaseModel

from buffer.v1 import gists
from buffer.v1.context import ContextQuery, context_of
from memobase.api.v1.views import V1View, route
from memobase.api.v1.wire import Errno, Limit
from memobase.conf import config
from profiles.api.v1.events import Events


class SearchQuery(BaseModel):
    query: str
    topk: Limit = 10
    similarity_threshold: float = 0.2
    time_range_in_days: int = 180

    def terms(self) -> tuple[str, int, float, int]:
        if not config.enable_event_embedding:
            raise Errno(501, "enable_event_embedding is off. /api/v2's search works without it.")
        return self.query, self.topk, self.similarity_threshold, self.time_range_in_days


class EventSearchView(V1View):
    @route
    def get(self, query: SearchQuery) -> Events:
        """Most similar first."""
        return Events(events=gists.search_events(self.access, self.user, *query.terms()))


class GistText(BaseModel):
    content: str


class EventGist(BaseModel):
    id: UUID
    gist_data: GistText
    created_at: datetime
    updated_at: datetime
    similarity: float


class Gists(BaseModel):
    gists: list[EventGist]
    events: list[EventGist]


class GistSearchView(V1View):
    @route
    def get(self, query: SearchQuery) -> Gists:
        """Most similar first. They are listed twice, because TypeScript's SDK reads them from `events`."""
        found = gists.search_gists(self.access, self.user, *query.terms())
        shown = [EventGist(**vars(gist), gist_data=GistText(content=gist.line)) for gist in found]
        return Gists(gists=shown, events=shown)


class ContextText(BaseModel):
    context: str


class ContextView(V1View):
    @route
    def get(self, query: ContextQuery) -> ContextText:
        """The profile and the latest gists, or those that bear on `chats_str`, as text for a prompt."""
        return ContextText(context=context_of(self.access, self.user, query))
