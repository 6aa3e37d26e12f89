"""Edits to one memory that follow each other closely are sent as one."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from .shapes import Memory

logger = logging.getLogger("memobase_client")

DEBOUNCE_SECONDS = 0.2


@dataclass
class _Batch:
    # The version that the caller named, and the one that was sent.
    named: int
    sent: int
    fields: dict[str, Any] = field(default_factory=dict)
    is_due: asyncio.Event = field(default_factory=asyncio.Event)
    timer: asyncio.TimerHandle | None = None
    saved: asyncio.Task[Memory] = field(init=False)


class Edits:
    def __init__(self, send: Callable[[str, dict[str, Any]], Awaitable[Memory]]) -> None:
        self._send = send
        # The last unsaved batch of each memory. It waits for those before it.
        self.unsaved: dict[str, _Batch] = {}

    def add(self, memory_id: str, version: int, fields: Mapping[str, Any]) -> asyncio.Future[Memory]:
        batch = earlier = self.unsaved.get(memory_id)
        if batch is None or batch.is_due.is_set() or batch.named != version:
            if earlier:
                earlier.is_due.set()
            batch = self.unsaved[memory_id] = _Batch(version, version)
            batch.saved = asyncio.create_task(self._save(memory_id, batch, earlier))
        batch.fields |= fields
        if batch.timer:
            batch.timer.cancel()
        batch.timer = asyncio.get_running_loop().call_later(DEBOUNCE_SECONDS, batch.is_due.set)
        return asyncio.shield(batch.saved)

    async def _save(self, memory_id: str, batch: _Batch, earlier: _Batch | None) -> Memory:
        try:
            await batch.is_due.wait()
            with suppress(Exception):
                # The caller could not yet know the version that their own earlier edit made.
                was_applied = earlier and (await earlier.saved)["version"] == earlier.sent + 1
                if earlier and was_applied and earlier.named <= batch.named <= earlier.sent:
                    batch.sent = earlier.sent + 1
            return await self._send(memory_id, batch.fields | {"version": batch.sent})
        except Exception as error:
            # Nobody may be waiting for the result.
            logger.warning("An edit to memory %s was not saved: %s", memory_id, error)
            raise
        finally:
            if self.unsaved.get(memory_id) is batch:
                del self.unsaved[memory_id]

    async def flush(self) -> list[BaseException]:
        """Send all that waits, now. Returns what went wrong."""
        batches = list(self.unsaved.values())
        for batch in batches:
            batch.is_due.set()
        outcomes = await asyncio.gather(*(asyncio.shield(batch.saved) for batch in batches), return_exceptions=True)
        return [outcome for outcome in outcomes if isinstance(outcome, BaseException)]
