"""The websocket that pushes a user's changes."""

import asyncio
import time
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from channels.generic.websocket import AsyncWebsocketConsumer
from django.db import InterfaceError, OperationalError
from django.http import QueryDict
from pydantic_core import to_json

from memobase.access import Access
from memobase.api.bridge import send_response
from memobase.api.problems import as_problem, problem_response
from memobase.api.threads import in_thread
from memobase.api.views import parse_query
from memobase.changes import topic_of
from memobase.conf import config
from memobase.credentials import authenticate, bearer_secret
from memobase.errors import Gone, NotFound, Problem
from memobase.models import EndUser
from sync import feed
from sync.feed import FeedFilter, Seq
from sync.hub import hub, woken

# A browser cannot set headers, so it offers this subprotocol and then its token as a second one.
BEARER = "bearer"
RETRY_SECONDS = 0.5


class StreamQuery(FeedFilter):
    after: Seq | None = None


class FeedConsumer(AsyncWebsocketConsumer):
    """Sends what was missed, then `ready`, then each change. Subclasses say who is reading.

    Nothing is queued for a socket: it reads the next batch from the log once it has sent the last.
    """

    is_accepted = False
    _pushing: asyncio.Task[None]

    def authorize(self) -> tuple[Access, EndUser]:
        """The reader and a freshly read user, or a `Problem`. It runs in a thread, before every read of the log."""
        raise NotImplementedError

    async def connect(self) -> None:
        self._pushing = asyncio.create_task(self._push())

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            self._pushing.cancel()

    @property
    def _offers_bearer(self) -> bool:
        return self.scope["subprotocols"][:1] == [BEARER]

    async def _accept(self) -> None:
        if not self.is_accepted:
            await self.accept(BEARER if self._offers_bearer else None)
            self.is_accepted = True

    async def _push(self) -> None:
        # OSError is how an ASGI server says that the client has left.
        try:
            with suppress(OSError):
                await self._follow()
        except Exception as error:
            with suppress(OSError):
                await self._refuse(as_problem(error))

    async def _follow(self) -> None:
        query: StreamQuery = parse_query(StreamQuery, QueryDict(self.scope["query_string"]))
        access, user = await in_thread(self.authorize)
        access.narrowed(query.namespaces)
        after = user.seq if query.after is None else query.after
        with hub.following(access, topic_of(user)) as bell:
            await self._accept()
            after = await self._catch_up(query, after)
            await self._tell(type="ready", after=after, heartbeat=config.heartbeat_seconds)
            beat_at = time.monotonic() + config.heartbeat_seconds
            while True:
                has_rung = await woken(bell, beat_at - time.monotonic())
                # The hub watches keys and tokens. Any other way of signing in is checked here.
                if has_rung or access.credential_id is None:
                    after = await self._catch_up(query, after)
                if time.monotonic() >= beat_at:
                    beat_at = time.monotonic() + config.heartbeat_seconds
                    # A heartbeat vouches that nothing was missed, which only a listening process can do.
                    if hub.is_listening:
                        await self._tell(type="heartbeat", after=after)

    async def _catch_up(self, query: StreamQuery, after: int) -> int:
        while True:
            try:
                batch = await in_thread(self._read, query, after)
            except Gone as gone:
                after = gone.extra["after"]
                await self._tell(type="resync", after=after)
                continue
            except (OperationalError, InterfaceError):
                await asyncio.sleep(RETRY_SECONDS)
                continue
            for frame in batch.frames:
                await self._tell(**frame)
            after = batch.after
            if not batch.has_more:
                return after

    def _read(self, query: StreamQuery, after: int) -> feed.Batch:
        access, user = self.authorize()
        return feed.changes_after(access.narrowed(query.namespaces), user, after, layers=query.wanted_layers)

    async def _tell(self, **frame: Any) -> None:
        await self.send(to_json(frame).decode())

    async def _refuse(self, problem: Problem) -> None:
        if not self.is_accepted and not self._offers_bearer:
            await send_response(problem_response(problem), self._send_instead_of_handshake)
            return
        # A browser does not let its page see why a handshake failed.
        await self._accept()
        await self._tell(type="error", status=problem.status, detail=problem.detail)
        await self.close(4000 + problem.status)

    async def _send_instead_of_handshake(self, message: dict[str, Any]) -> None:
        await self.base_send(message | {"type": f"websocket.{message['type']}"})


class TokenConsumer(FeedConsumer):
    """/api/v2/users/{user}/stream"""

    def authorize(self) -> tuple[Access, EndUser]:
        if self._offers_bearer:
            header = " ".join(map(unquote, self.scope["subprotocols"][:2]))
        else:
            header = dict(self.scope["headers"]).get(b"authorization", b"").decode("latin1")
        user_id = unquote(self.scope["url_route"]["kwargs"]["user"])
        return authenticate(bearer_secret(header), user_id, is_recheck=self.is_accepted)


class UnknownRouteConsumer(FeedConsumer):
    def authorize(self) -> tuple[Access, EndUser]:
        raise NotFound("There is no such socket. Changes are at /api/v2/users/{user}/stream.")
