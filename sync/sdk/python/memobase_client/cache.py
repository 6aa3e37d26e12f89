"""Answers to recalls, served only while the stream vouches that nothing they cover has changed."""

import json
import marshal
import math
import threading
import time
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .connection import MISSED_HEARTBEATS

HOT_HITS = 3
HOT_SECONDS, COLD_SECONDS = 15 * 60, 2 * 3600


@dataclass(slots=True)
class Entry:
    # Empty when the recall covers all namespaces.
    namespaces: Sequence[str]
    asked_at: float
    # Packed, so that each caller gets a copy of its own.
    answer: bytes | None = None
    max_age: float = math.inf
    hits: int = 0

    def is_fresh(self) -> bool:
        return time.time() - self.asked_at < min(self.max_age, HOT_SECONDS if self.hits >= HOT_HITS else COLD_SECONDS)


def key_of(path: str, body: Mapping[str, Any]) -> str:
    return path + json.dumps(body, sort_keys=True)


class Cache:
    """Times are the wall clock's, which goes on while a laptop sleeps."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._entries: OrderedDict[str, Entry] = OrderedDict()
        self._lock = threading.Lock()
        self._heard_at = self._patience = 0.0

    def get(self, key: str) -> Any:
        with self._lock:
            entry = self._entries.get(key)
            if not (entry and entry.answer and entry.is_fresh() and time.time() - self._heard_at < self._patience):
                return None
            entry.hits += 1
            self._entries.move_to_end(key)
            return marshal.loads(entry.answer)  # noqa: S302 (we packed it ourselves)

    def reserve(self, key: str, namespaces: Sequence[str]) -> Entry:
        """Call it before asking. A change that races the answer drops the entry, so the answer is never served."""
        entry = Entry(tuple(namespaces), time.time())
        with self._lock:
            self._entries[key] = entry
            self._entries.move_to_end(key)
            if len(self._entries) > self.size:
                self._entries.popitem(last=False)
        return entry

    def fill(self, entry: Entry, answer: dict[str, Any]) -> None:
        entry.max_age = answer.pop("max_age")
        entry.answer = marshal.dumps(answer)

    def drop(self, namespace: str | None = None) -> None:
        with self._lock:
            for key, entry in list(self._entries.items()):
                if not namespace or not entry.namespaces or namespace in entry.namespaces:
                    del self._entries[key]

    def hear(self, frame: Mapping[str, Any]) -> None:
        """Take in a frame of a stream that covers every namespace."""
        if frame.get("type") != "heartbeat":
            self.drop(frame.get("namespace"))
        if frame.get("type") in ("ready", "lost"):
            self._patience = MISSED_HEARTBEATS * frame.get("heartbeat", 0)
        self._heard_at = time.time()
