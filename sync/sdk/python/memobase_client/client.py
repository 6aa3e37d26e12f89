"""The client. All its logic is here, in async form; `blocking` runs the same code for synchronous callers."""

import asyncio
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing, suppress
from typing import Any, Self, Unpack
from urllib.parse import parse_qs, urlsplit

from . import shapes
from .cache import Cache, key_of
from .connection import Connection, MemobaseError
from .edits import Edits
from .shapes import Change, Context, Memory, Recorded, Results, Versioned

READS_BY_POST = ("search", "context")
# How long the first recall waits for the stream, without which its answer cannot be cached.
FIRST_CONNECTION_SECONDS = 1
# A frame that has reached this machine takes so many turns of the event loop to reach the cache.
TURNS_TO_HEAR = 3
RESYNC = Change(seq=0, action="resync", layer="user", id=None, namespace="", version=0, content=None)


class AsyncMemobase:
    """One user's memory, through a client token or a project key."""

    def __init__(
        self, url: str, token: str, user: str, *, cache_size: int = 1000, timeout: float = 60, retries: int = 5
    ) -> None:
        self._connection = Connection(url, token, user, timeout, retries)
        self._cache = Cache(cache_size)
        self._edits = Edits(lambda memory_id, edit: self.request("PATCH", f"memories/{memory_id}", edit))
        self._watcher: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def remember(self, content: str, **fields: Unpack[shapes.MemoryFields]) -> Memory:
        """Keep one fact, as given."""
        return await self.request("POST", "memories", {"content": content, **fields})

    async def recall(self, query: str | None = None, **options: Unpack[shapes.RecallOptions]) -> Context:
        """What an assistant should know for its next reply."""
        return await self._cached("context", {"query": query, **options})

    async def subscribe(
        self, *, after: int | None = None, namespaces: Sequence[str] = ()
    ) -> AsyncGenerator[Change, None]:
        """Each change once and in order, from `after` or else from this call, through any break in the connection."""
        if after is None:
            after = (await self.request("GET", "changes", namespaces=namespaces, limit=1))["latest"]
        return self._changes(after, namespaces)

    async def record(self, messages: Sequence[Mapping[str, Any]], **options: Unpack[shapes.RecordOptions]) -> Recorded:
        """Keep a conversation in OpenAI's shape. The server distils memories from it."""
        return await self.request("POST", "messages", {"messages": messages, **options})

    async def search(self, query: str, **options: Unpack[shapes.SearchOptions]) -> Results:
        return await self._cached("search", {"query": query, **options})

    def edit(self, memory: Versioned, **fields: Unpack[shapes.EditFields]) -> asyncio.Future[Memory]:
        """Sent 200 ms after the last edit to this memory. A stale version fails with 409."""
        return self._edits.add(memory["id"], memory["version"], fields)

    async def forget(self, memory_id: str) -> None:
        await self._edits.flush()
        await self.request("DELETE", f"memories/{memory_id}")

    async def all(self, path: str, /, **query: Any) -> list[Any]:
        """Every result of a list such as `memories` or `events`, over all its pages."""
        page = await self.request("GET", path, **query)
        results = page["results"]
        while page["next"]:
            # Behind a proxy, the link's host may not be the one that we can reach or should send the token to.
            page = await self._connection.request("GET", path, None, parse_qs(urlsplit(page["next"]).query))
            results += page["results"]
        return results

    async def request(self, method: str, path: str, body: Any = None, /, **query: Any) -> Any:
        """Any route under /api/v2/users/{user}/. A body or answer that is not JSON is bytes."""
        try:
            return await self._connection.request(method, path, body, query)
        finally:
            # A write may have been made even though its answer never came.
            if method != "GET" and path not in READS_BY_POST:
                self._cache.drop()

    async def close(self) -> None:
        """Send the edits that wait, and end all subscriptions. Raises if one of those edits fails."""
        errors = await self._edits.flush()
        if self._watcher:
            self._watcher.cancel()
            await asyncio.wait([self._watcher])
        await self._connection.close()
        if errors:
            raise errors[0]

    async def _cached(self, path: str, body: dict[str, Any]) -> Any:
        if self._edits.unsaved:
            await self._edits.flush()
        if not self._cache.size:
            return await self.request("POST", path, body)
        if self._watcher is None:
            has_tried = asyncio.Event()
            self._watcher = asyncio.create_task(self._watch(has_tried))
            with suppress(TimeoutError):
                await asyncio.wait_for(has_tried.wait(), FIRST_CONNECTION_SECONDS)
        for _ in range(TURNS_TO_HEAR):
            await asyncio.sleep(0)
        key = key_of(path, body)
        if answer := self._cache.get(key):
            return answer
        entry = self._cache.reserve(key, body.get("namespaces") or ())
        answer = await self.request("POST", path, body, max_age=True)
        self._cache.fill(entry, answer)
        return answer

    def _at_hand(self, path: str, body: dict[str, Any]) -> Any:
        """A cached answer, for callers on other threads."""
        return None if self._edits.unsaved else self._cache.get(key_of(path, body))

    async def _watch(self, has_tried: asyncio.Event) -> None:
        try:
            # A refusal leaves the cache off, and the next request raises its cause.
            with suppress(MemobaseError):
                async with aclosing(self._connection.frames(None, ())) as frames:
                    async for frame in frames:
                        self._cache.hear(frame)
                        has_tried.set()
        finally:
            self._cache.hear({"type": "lost"})
            has_tried.set()

    async def _changes(self, after: int | None, namespaces: Sequence[str]) -> AsyncGenerator[Change, None]:
        async with aclosing(self._connection.frames(after, namespaces)) as frames:
            async for frame in frames:
                change: Any = {**RESYNC, "seq": frame["after"]} if frame.get("type") == "resync" else frame
                if "seq" in change:
                    # The subscriber may recall before the cache's own stream has heard of this.
                    self._cache.drop(change["namespace"])
                    yield change
