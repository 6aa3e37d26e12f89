"""Routes for profile rows and role-play."""

from contextlib import suppress

from pydantic import BaseModel, Field

from blobs.v1 import V1Message
from memobase.api.v1.views import V1View, route
from memobase.api.v1.wire import Id, Identified
from memobase.errors import NotFound
from profiles.v1 import filters, roleplay, rows
from profiles.v1.events import ProfileDelta
from profiles.v1.filters import ProfileFilters


class ProfileQuery(ProfileFilters):
    chats_str: str | None = Field(None, description="Messages, as JSON. The model picks the rows that bear on them.")


class Profiles(BaseModel):
    profiles: list[rows.Profile]


class ProfilesView(V1View):
    @route
    def get(self, query: ProfileQuery) -> Profiles:
        """Newest first."""
        picked = filters.picked_for(self.user, rows.rows_of(self.user), filters.read_chats(query.chats_str))
        return Profiles(profiles=[row.shown for row in filters.filtered(picked, query)])

    @route
    def post(self, body: ProfileDelta) -> Identified:
        """Add a row. `attributes` needs a `topic` and a `sub_topic`."""
        return Identified(id=rows.add_row(self.access, self.written_user, body.content, body.attributes).pk)


class ProfileView(V1View):
    @route
    def put(self, profile_id: Id, body: ProfileDelta) -> None:
        """Null `attributes` keeps the old ones. A missing row is no error."""
        with suppress(NotFound):
            rows.update_row(self.access, self.user, profile_id, body.content, body.attributes)

    @route
    def delete(self, profile_id: Id) -> None:
        rows.delete_row(self.access, self.user, profile_id)


class RoleplayChat(BaseModel):
    messages: list[V1Message]
    agent_context: str | None = None


class RoleplayView(V1View):
    @route
    def post(self, query: ProfileFilters, body: RoleplayChat) -> roleplay.Suggestion:
        """Ask the model whether the user is losing interest, and if so for a new plot."""
        known = filters.filtered([row for row in rows.rows_of(self.user) if row.open_to_model], query)
        return roleplay.suggest(self.user, known, body.messages, body.agent_context or "")
