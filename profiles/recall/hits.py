"""Noting that memories were recalled, some seconds after the search has answered."""

import threading
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from uuid import UUID

from django.db import Error as DatabaseError
from django.db import connection
from django.utils.timezone import now

from memobase.changes import writing
from memobase.errors import NotFound
from memobase.models import EndUser
from profiles.models import IndexEntry, Memory
from profiles.recall.found import Found
from profiles.recall.indexing import touch

DELAY_SECONDS = 2
# Ranking and upkeep count disuse in days, so a finer record would only add writes.
PRECISION = timedelta(hours=1)

_pending: dict[EndUser, set[UUID]] = {}
_lock = threading.Lock()


def record(user: EndUser, items: Iterable[Found]) -> None:
    stale = now() - PRECISION
    ids = {item.id for item in items if item.kind != "message" and (item.last_used_at or stale) <= stale}
    if not ids:
        return
    with _lock:
        if not _pending:
            timer = threading.Timer(DELAY_SECONDS, _write_and_close)
            timer.daemon = True
            timer.start()
        _pending.setdefault(user, set()).update(ids)


def write_pending() -> None:
    """A hit that is lost to a crash or an outage is simply noted by the next search."""
    with _lock:
        pending = dict(_pending)
        _pending.clear()
    for user, ids in pending.items():
        with suppress(NotFound, DatabaseError), writing(user) as write:
            Memory.objects.filter(user=user, pk__in=ids).update(last_used_at=now())
            touch(write, IndexEntry.objects.filter(memory__in=ids))


def _write_and_close() -> None:
    try:
        write_pending()
    finally:
        connection.close()
