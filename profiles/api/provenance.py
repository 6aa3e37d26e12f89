"""Routes that follow provenance."""

from uuid import UUID

from memobase.api.views import UserView, endpoint
from memobase.schemas import Page, PageQuery
from profiles import provenance
from profiles.provenance import Link


class SourcesView(UserView):
    @endpoint()
    def get(self, memory_id: UUID, query: PageQuery) -> Page[Link]:
        """What a memory, scene or persona rests on. `worded` is false for a source that only confirmed it."""
        return self.page(provenance.sources_of(self.access, self.user, memory_id), query, "id", provenance.downward)


class DerivedFromMemoryView(UserView):
    @endpoint()
    def get(self, memory_id: UUID, query: PageQuery) -> Page[Link]:
        """The scenes and persona that rest on a memory or scene."""
        links = provenance.derived_from_memory(self.access, self.user, memory_id)
        return self.page(links, query, "id", provenance.upward)


class DerivedFromMessageView(UserView):
    @endpoint()
    def get(self, message_id: UUID, query: PageQuery) -> Page[Link]:
        """The memories that rest on a message."""
        links = provenance.derived_from_message(self.access, self.user, message_id)
        return self.page(links, query, "id", provenance.upward)
