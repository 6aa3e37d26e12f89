"""The client for synchronous code: the async one, on an event loop in a thread of its own."""

import asyncio
import atexit
import threading
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

from . import shapes
from .client import AsyncMemobase
from .shapes import Change, Context, Memory, Results, Versioned

Params = ParamSpec("Params")
Result = TypeVar("Result")


def _blocking(
    method: Callable[Concatenate[AsyncMemobase, Params], Coroutine[Any, Any, Result]],
) -> Callable[Concatenate["Memobase", Params], Result]:
    @wraps(method)
    def call(self: "Memobase", /, *args: Params.args, **kwargs: Params.kwargs) -> Result:
        return self._run(method(self._client, *args, **kwargs))

    return call


class Memobase:
    """One user's memory, through a client token or a project key. Threads may share it."""

    def __init__(
        self, url: str, token: str, user: str, *, cache_size: int = 1000, timeout: float = 60, retries: int = 5
    ) -> None:
        self._client = AsyncMemobase(url, token, user, cache_size=cache_size, timeout=timeout, retries=retries)
        self._loop, self._stopping = asyncio.new_event_loop(), asyncio.Event()
        self._thread = threading.Thread(target=self._serve, name="memobase", daemon=True)
        self._thread.start()
        atexit.register(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    remember = _blocking(AsyncMemobase.remember)
    record = _blocking(AsyncMemobase.record)
    forget = _blocking(AsyncMemobase.forget)
    all = _blocking(AsyncMemobase.all)
    request = _blocking(AsyncMemobase.request)

    def recall(self, query: str | None = None, **options: Unpack[shapes.RecallOptions]) -> Context:
        """What an assistant should know for its next reply."""
        cached = self._client._at_hand("context", {"query": query, **options})
        return cached or self._run(self._client.recall(query, **options))

    def search(self, query: str, **options: Unpack[shapes.SearchOptions]) -> Results:
        cached = self._client._at_hand("search", {"query": query, **options})
        return cached or self._run(self._client.search(query, **options))

    def subscribe(self, *, after: int | None = None, namespaces: Sequence[str] = ()) -> Generator[Change, None, None]:
        """Each change once and in order, from `after` or else from this call, through any break in the connection."""
        return self._iterate(self._run(self._client.subscribe(after=after, namespaces=namespaces)))

    def edit(self, memory: Versioned, **fields: Unpack[shapes.EditFields]) -> Future[Memory]:
        """Sent 200 ms after the last edit to this memory. A stale version fails with 409."""
        is_queued = threading.Event()

        async def save() -> Memory:
            try:
                saved = self._client.edit(memory, **fields)
            finally:
                is_queued.set()
            return await saved

        result = self._start(save())
        # Or a recall that follows at once could be answered from the cache.
        is_queued.wait()
        return result

    def close(self) -> None:
        """Send the edits that wait, and end all subscriptions. Raises if one of those edits fails."""
        if self._thread.is_alive():
            atexit.unregister(self.close)
            try:
                self._run(self._client.close())
            finally:
                self._loop.call_soon_threadsafe(self._stopping.set)
                self._thread.join()

    def _serve(self) -> None:
        # On its way out, the runner cancels whatever other threads still wait for.
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._stopping.wait())

    def _start(self, work: Coroutine[Any, Any, Result]) -> Future[Result]:
        if not self._thread.is_alive():
            work.close()
            raise RuntimeError("This client is closed, or was made before this process forked.")
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def _run(self, work: Coroutine[Any, Any, Result]) -> Result:
        result = self._start(work)
        try:
            return result.result()
        finally:
            result.cancel()  # After Ctrl-C.

    def _iterate(self, changes: AsyncGenerator[Change, None]) -> Generator[Change, None, None]:
        async def next_change() -> Change | None:
            return await anext(changes, None)

        # Once nothing refers to `changes`, the event loop closes it and its socket.
        with suppress(CancelledError):
            while not self._stopping.is_set() and (change := self._run(next_change())):
                yield change
