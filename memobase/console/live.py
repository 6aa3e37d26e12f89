"""The socket that keeps a user's page up to date: the API's feed, for staff, with no text in it."""

from types import SimpleNamespace
from typing import Any, cast
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib.auth import get_user
from django.contrib.sessions.backends.db import SessionStore
from django.http import HttpRequest
from django.http.cookie import parse_cookie
from django.urls import path

from memobase.access import Access
from memobase.conf import config
from memobase.console.staff import Staff
from memobase.errors import Forbidden, Unauthorized
from memobase.models import EndUser
from sync.stream import FeedConsumer

# The page fetches what it shows, so masking stays in one place.
SENT_KEYS = {"type", "after", "heartbeat", "status", "detail", "seq", "action", "layer", "id"}


class StaffConsumer(FeedConsumer):
    def authorize(self) -> tuple[Access, EndUser]:
        """The session is read anew each time, so signing out or losing a role ends the socket."""
        headers = {name.decode("latin1"): value.decode("latin1") for name, value in self.scope["headers"]}
        ours = (headers.get("host"), urlsplit(config.public_url).netloc if config.public_url else None)
        scheme, _, origin = headers.get("origin", "").partition("://")
        if origin not in ours or (settings.SESSION_COOKIE_SECURE and scheme != "https"):
            raise Forbidden("Only the console's own pages may open this socket.")
        session = SessionStore(parse_cookie(headers.get("cookie", "")).get(settings.SESSION_COOKIE_NAME))
        account = get_user(cast(HttpRequest, SimpleNamespace(session=session)))
        if not account.is_staff:
            raise Unauthorized("Sign in to the console first.")
        user = Staff(account).user(self.scope["url_route"]["kwargs"]["user_pk"])
        return Access(user.project), user

    async def _tell(self, **frame: Any) -> None:
        await super()._tell(**{key: value for key, value in frame.items() if key in SENT_KEYS})


sockets = [path("admin/users/<int:user_pk>/live", StaffConsumer.as_asgi())]
