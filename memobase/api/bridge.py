"""Serves plain HTTP with Django's synchronous handler, in one hop to a thread that keeps its database connection.

Django's own ASGI handler starts a thread, and so a connection, for every request.
"""

import asyncio
import contextvars
import re
from concurrent.futures import ThreadPoolExecutor
from tempfile import SpooledTemporaryFile
from typing import IO, Any, cast

from django.core.handlers.asgi import ASGIRequest
from django.core.handlers.base import BaseHandler
from django.core.handlers.exception import convert_exception_to_response
from django.http import HttpResponse, StreamingHttpResponse
from django.http.response import HttpResponseBase

from memobase.api.problems import problem_response
from memobase.errors import Problem, TooLarge, TooMany
from memobase.sql import drop_broken_connection, spare_connection

MEGABYTE = 1024 * 1024
MAX_BODY_BYTES = 32 * MEGABYTE
MAX_IMPORT_BYTES = 4096 * MEGABYTE
_USER_PATH = re.compile(rb"/api/v2/users/[^/]+")


def keep_user_encoded(scope: Any) -> None:
    """A user id may hold a slash, so routing has to see it as it was sent. Views decode it."""
    if user_path := _USER_PATH.match(scope["raw_path"]):
        slashes = user_path[0].count(b"/") + user_path[0].lower().count(b"%2f")
        rest = scope["path"].split("/", slashes + 1)[slashes + 1 :]
        scope["path"] = "/".join([user_path[0].decode("latin1"), *rest])


async def receive_body(scope: Any, receive: Any, body: IO[bytes]) -> bool:
    """Fill `body`, which spills to disk. False if the client left first."""
    is_import = re.fullmatch("/api/v2/users/[^/]+/import", scope["path"])
    limit = MAX_IMPORT_BYTES if is_import else MAX_BODY_BYTES
    size = int(dict(scope["headers"]).get(b"content-length", 0))
    while max(size, body.tell()) <= limit:
        message = await receive()
        if message["type"] != "http.request":
            return False
        body.write(message["body"])
        if not message.get("more_body") and body.tell() <= limit:
            body.seek(0)
            return True
    raise TooLarge(f"The body is larger than {limit // MEGABYTE} MB.")


def _start_of(response: HttpResponseBase) -> dict[str, Any]:
    headers = [(name.encode("ascii"), value.encode("latin1")) for name, value in response.items()]
    headers += [(b"Set-Cookie", cookie.OutputString().encode("ascii")) for cookie in response.cookies.values()]
    return {"type": "http.response.start", "status": response.status_code, "headers": headers}


async def send_response(response: HttpResponse, send: Any) -> None:
    response["Content-Length"] = len(response.content)
    await send(_start_of(response))
    await send({"type": "http.response.body", "body": response.content})


class ThreadedDjango(BaseHandler):
    def __init__(self, *, threads: int, keeps_connections: bool = True, max_waiting: int = 2048) -> None:
        self.load_middleware()
        self._api = convert_exception_to_response(self._get_response)  # type: ignore[attr-defined]
        self._threads = ThreadPoolExecutor(threads, "web")
        self._serve = self._respond if keeps_connections else spare_connection()(self._respond)
        self._room = threads + max_waiting

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        with SpooledTemporaryFile(MEGABYTE) as body:
            try:
                if not await receive_body(scope, receive, body):
                    return
                response = await self._run(scope, body, send)
            except Problem as problem:
                response = problem_response(problem)
        if response is not None:
            await send_response(response, send)

    async def _run(self, scope: Any, body: IO[bytes], send: Any) -> HttpResponse | None:
        if self._room == 0:
            raise TooMany("Too many requests of this kind are already waiting.", retry_after=1)
        loop, context = asyncio.get_running_loop(), contextvars.copy_context()
        self._room -= 1
        try:
            return await loop.run_in_executor(self._threads, context.run, self._serve, scope, body, send, loop)
        finally:
            self._room += 1

    def _respond(self, scope: Any, body: IO[bytes], send: Any, loop: asyncio.AbstractEventLoop) -> HttpResponse | None:
        """Runs in a thread. A streamed response is sent from here, because producing it may use the database."""
        try:
            request = ASGIRequest(scope, body)
        except UnicodeDecodeError:
            raise Problem("The query string is not UTF-8.") from None
        drop_broken_connection()
        handle = self._api if request.path.startswith("/api/") else self.get_response
        response = cast(HttpResponseBase, handle(request))
        response["X-Content-Type-Options"] = "nosniff"
        if request.resolver_match:
            # For logs and metrics. The path itself would name a user.
            scope["route_name"] = f"/{request.resolver_match.route}"
        try:
            if isinstance(response, HttpResponse):
                return response
            assert isinstance(response, StreamingHttpResponse)
            asyncio.run_coroutine_threadsafe(send(_start_of(response)), loop).result()
            for chunk in response:
                part = {"type": "http.response.body", "body": chunk, "more_body": True}
                asyncio.run_coroutine_threadsafe(send(part), loop).result()
            asyncio.run_coroutine_threadsafe(send({"type": "http.response.body"}), loop).result()
            return None
        finally:
            response.close()
