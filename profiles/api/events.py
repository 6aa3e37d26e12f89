"""Routes for events."""

from uuid import UUID

from memobase.api.views import UserView, endpoint
from memobase.schemas import NamespaceQuery, Page, PageQuery
from profiles import forgetting, reading
from profiles.schemas import EventOut


class EventQuery(NamespaceQuery, PageQuery):
    pass


class EventsView(UserView):
    @endpoint()
    def get(self, query: EventQuery) -> Page[EventOut]:
        """What each flush made of its blobs, newest first."""
        events = reading.events(self.access.narrowed(query.namespace), self.user).prefetch_related("blob_links")
        return self.page(events.defer("reply"), query, "-created_at", EventOut.model_validate)


class EventView(UserView):
    @endpoint(204, writes=True)
    def delete(self, event_id: UUID) -> None:
        """Delete an event, and the memories that no other event supports. Its messages stay."""
        forgetting.forget_event(self.access, self.user, event_id)
