"""A brake on runaway clients. Each process counts for itself, so the check costs no query."""

import threading
import time
from collections import Counter
from uuid import UUID

from memobase.access import Access
from memobase.conf import config
from memobase.errors import TooMany

WINDOW_SECONDS = 60


class _Window:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._ends = 0.0
        self._requests: Counter[UUID | None] = Counter()

    def admit(self, access: Access) -> None:
        limit = config.key_rate_limit if access.is_project_key else config.token_rate_limit
        with self._lock:
            moment = time.monotonic()
            if moment >= self._ends:
                self._ends, self._requests = moment + WINDOW_SECONDS, Counter()
            self._requests[access.credential_id] += 1
            if self._requests[access.credential_id] > limit:
                wait = int(self._ends - moment) + 1
                raise TooMany(f"This key or token is limited to {limit:,} requests a minute.", retry_after=wait)


admit = _Window().admit
