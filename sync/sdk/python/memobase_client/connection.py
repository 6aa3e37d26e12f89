"""Requests that are safe to retry, and a stream that resumes where it broke."""

import asyncio
import json
import random
import uuid
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import count
from typing import Any
from urllib.parse import quote, urlencode

import aiohttp
from yarl import URL

PASSING_STATUSES = (0, 429, 502, 503, 504)
FIRST_PAUSE, LONGEST_PAUSE = 0.1, 5
MISSED_HEARTBEATS = 2


class MemobaseError(Exception):
    """`problem` is the server's whole answer. `status` is 0 when there was none."""

    def __init__(self, status: int, problem: Mapping[str, Any]) -> None:
        super().__init__(status, problem)
        self.status, self.problem, self.detail = status, problem, str(problem["detail"])

    def __str__(self) -> str:
        return f"{self.status}: {self.detail}" if self.status else self.detail


def _pause(failures: int) -> float:
    return min(FIRST_PAUSE * 2 ** min(failures, 10), LONGEST_PAUSE) * random.uniform(0.5, 1)


def _problem_in(response: aiohttp.ClientResponse, text: str) -> dict[str, Any]:
    if response.content_type == "application/problem+json":
        return json.loads(text)
    return {"detail": f"{response.url.origin()} answered {response.reason}, and not as Memobase does."}


class Connection:
    def __init__(self, url: str, token: str, user: str, timeout: float, retries: int) -> None:
        if not url.startswith(("http://", "https://")):
            raise ValueError("url must start with http:// or https://")
        self._base = f"{str(URL(url)).rstrip('/')}/api/v2/users/{quote(user, safe='')}"
        self._token, self._timeout, self._retries = token.strip(), timeout, retries
        self._is_closed = False

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        # Streams and long polls hold their connections, so a limit on those would stall other requests.
        return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))

    def _url(self, path: str, query: Mapping[str, Any]) -> URL:
        sent = urlencode({name: value for name, value in query.items() if value is not None}, doseq=True)
        return URL(f"{self._base}{'/' if path else ''}{quote(path)}?{sent}", encoded=True)

    async def request(self, method: str, path: str, body: Any, query: Mapping[str, Any]) -> Any:
        if self._is_closed:
            raise RuntimeError("This client is closed.")
        # Every attempt has the same key, so a write whose answer was lost is not made again.
        headers = {"Authorization": f"Bearer {self._token}", "Idempotency-Key": uuid.uuid4().hex}
        options: dict[str, Any] = {"data" if isinstance(body, bytes) else "json": body}
        options["timeout"] = aiohttp.ClientTimeout(self._timeout + float(query.get("wait") or 0))
        failures = 0
        while True:
            asked_pause = ""
            try:
                async with self._session.request(method, self._url(path, query), headers=headers, **options) as reply:
                    content = await reply.read()
                if reply.ok:
                    return (
                        json.loads(content) if content and reply.content_type == "application/json" else content or None
                    )
                error = MemobaseError(reply.status, _problem_in(reply, content.decode(errors="replace")))
                asked_pause = reply.headers.get("Retry-After", "")
            except (aiohttp.ClientError, TimeoutError) as cause:
                error = MemobaseError(0, {"detail": f"No answer from the server: {str(cause) or 'it took too long'}"})
                error.__cause__ = cause
            pause = int(asked_pause) if asked_pause.isdecimal() else _pause(failures)
            if error.status not in PASSING_STATUSES or failures == self._retries or pause > self._timeout:
                raise error
            failures += 1
            await asyncio.sleep(pause)

    async def frames(self, after: int | None, namespaces: Sequence[str]) -> AsyncGenerator[dict[str, Any], None]:
        """Every frame of the user's stream, and `{"type": "lost"}` at each break. It ends when the client closes."""
        failures = count()
        while not self._is_closed:
            with suppress(aiohttp.ClientError, TimeoutError):
                async with await self._open(after, namespaces) as socket:
                    patience = self._timeout
                    while (message := await socket.receive(patience)).type is aiohttp.WSMsgType.TEXT:
                        frame = message.json()
                        if frame.get("type") == "error":
                            if frame["status"] not in (500, *PASSING_STATUSES):
                                raise MemobaseError(frame["status"], frame)
                            break
                        if frame.get("type") == "ready":
                            failures, patience = count(), MISSED_HEARTBEATS * frame["heartbeat"]
                        after = frame.get("seq", frame.get("after"))
                        yield frame
            yield {"type": "lost"}
            await asyncio.sleep(_pause(next(failures)))

    async def _open(self, after: int | None, namespaces: Sequence[str]) -> aiohttp.ClientWebSocketResponse:
        async with asyncio.timeout(self._timeout):
            return await self._session.ws_connect(
                self._url("stream", {"after": after, "namespaces": namespaces}),
                # Signed in this way, a refusal comes as a frame with its cause.
                protocols=("bearer", quote(self._token, safe="")),
                timeout=aiohttp.ClientWSTimeout(ws_close=1),
                max_msg_size=0,
            )

    async def close(self) -> None:
        self._is_closed = True
        await self._session.close()
