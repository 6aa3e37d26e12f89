"""The route of a user as a whole."""

from pydantic import Field

from buffer.forgetting import forget_user
from memobase.api.views import UserView, endpoint
from memobase.schemas import Input
from memobase.text import TimeZoneName
from memobase.users import set_timezone


class UserSettings(Input):
    timezone: TimeZoneName | None = Field(description="An IANA name, or null for the project's.")


class WholeUserView(UserView):
    @endpoint(204, writes=True)
    def patch(self, body: UserSettings) -> None:
        """Say in which time zone the user's days are. It needs a project key."""
        self.access.require_project_key()
        set_timezone(self.user, body.timezone)

    @endpoint(204, writes=True)
    def delete(self) -> None:
        """Forget the user and end their tokens. It needs a project key."""
        forget_user(self.access, self.user)
