"""Keeping what was read of a user until their next write."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any, Protocol, TypeVar

from cachetools import LRUCache

from memobase.models import EndUser

MAX_BYTES = 32 * 2**20
_BYTES_PER_ROW = 1000


class HasContent(Protocol):
    @property
    def content(self) -> str: ...


Row = TypeVar("Row", bound=HasContent)


def _size(entry: tuple[int, list[Any]]) -> int:
    return _BYTES_PER_ROW + sum(_BYTES_PER_ROW + 2 * len(row.content) for row in entry[1])


def until_next_write(read: Callable[[EndUser], list[Row]]) -> Callable[[EndUser], list[Row]]:
    """Each request has just read `user.revision` with its key, so no process ever serves a stale list.

    Callers must not change the list.
    """
    entries: LRUCache = LRUCache(MAX_BYTES, getsizeof=_size)
    lock = threading.Lock()

    @wraps(read)
    def cached(user: EndUser) -> list[Row]:
        key = (user.pk, user.created_at)
        with lock:
            revision, rows = entries.get(key, (None, []))
        if user.exists and revision != user.revision:
            rows = read(user)
            # A list that is larger than the whole cache is read each time.
            with lock, suppress(ValueError):
                entries[key] = (user.revision, rows)
        return rows if user.exists else []

    return cached
