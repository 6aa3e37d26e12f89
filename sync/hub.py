"""One LISTEN for the whole process. A notice only wakes followers, who read the log, so a lost one loses nothing."""

import asyncio
import contextvars
import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from uuid import UUID

import psycopg

from memobase.access import Access
from memobase.changes import CHANGES_CHANNEL
from memobase.conf import config
from memobase.credentials import REVOKED_CHANNEL
from memobase.database import embedded
from memobase.errors import TooMany

logger = logging.getLogger(__name__)

Bells = dict[Any, set[asyncio.Event]]

RECONNECT_SECONDS = 0.25
# Expiry and suspension send no notice, so they are looked for this often.
CHECK_SECONDS = 1
# With a query every second, a link that has silently died shows within this time.
DEAD_LINK_MILLISECONDS = 10_000

_LAPSED = """
    SELECT held FROM unnest(%b::uuid[]) held
    WHERE NOT EXISTS (
        SELECT FROM memobase_credential c JOIN memobase_project p ON p.id = c.project_id
        WHERE c.id = held AND c.revoked_at IS NULL AND NOT p.suspended AND coalesce(c.expires_at > now(), true)
    )
"""


async def woken(bell: asyncio.Event, seconds: float) -> bool:
    """Wait for the bell, and reset it. False if the time ran out."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await bell.wait()
    has_rung = bell.is_set()
    bell.clear()
    return has_rung


class Hub:
    def __init__(self) -> None:
        self.is_listening = False
        self._by_topic: Bells = defaultdict(set)
        self._by_credential: Bells = defaultdict(set)
        self._total = 0
        self._listener: asyncio.Task[None] | None = None

    @contextmanager
    def following(self, access: Access, topic: str) -> Iterator[asyncio.Event]:
        """A bell that rings when the topic may have changes, or the credential may have lapsed.

        A topic is a project's id, or `topic_of` a user.
        """
        self._admit(access)
        if self._listener is None:
            self._listener = asyncio.create_task(self._keep_listening(), context=contextvars.Context())
        bell = asyncio.Event()
        places: list[tuple[Bells, Any]] = [(self._by_topic, topic), (self._by_credential, access.credential_id)]
        for bells, name in places:
            bells[name].add(bell)
        self._total += 1
        try:
            yield bell
        finally:
            self._total -= 1
            for bells, name in places:
                bells[name].discard(bell)
                if not bells[name]:
                    del bells[name]

    def _admit(self, access: Access) -> None:
        if self._total >= config.max_followers:
            raise TooMany(f"This server holds its limit of {self._total:,} sockets and long polls.", retry_after=5)
        held = len(self._by_credential.get(access.credential_id, ()))
        if not access.is_project_key and held >= config.max_followers // 4:
            raise TooMany(f"This token holds its limit of {held:,} sockets and long polls.", retry_after=5)

    async def _keep_listening(self) -> None:
        while True:
            try:
                await self._listen()
            except psycopg.Error as error:
                if self.is_listening:
                    logger.warning("Lost the database's notices (%s). Reconnecting.", type(error).__name__)
            self.is_listening = False
            await asyncio.sleep(RECONNECT_SECONDS)

    async def _listen(self) -> None:
        async with await psycopg.AsyncConnection.connect(
            config.database_url or embedded.url(config.data_dir),
            autocommit=True,
            application_name="memobase listener",
            connect_timeout=5,
            tcp_user_timeout=DEAD_LINK_MILLISECONDS,
            keepalives_idle=5,
        ) as connection:
            await connection.execute(f"LISTEN {CHANGES_CHANNEL}; LISTEN {REVOKED_CHANNEL}")
            self.is_listening = True
            # Anything may have happened while nobody listened.
            _ring(self._by_topic, *self._by_topic)
            while True:
                async for notice in connection.notifies(timeout=CHECK_SECONDS):
                    if notice.channel == REVOKED_CHANNEL:
                        _ring(self._by_credential, UUID(notice.payload))
                    else:
                        _ring(self._by_topic, notice.payload, notice.payload.partition(" ")[0])
                if held := list(filter(None, self._by_credential)):
                    lapsed = await (await connection.execute(_LAPSED, [held])).fetchall()
                    _ring(self._by_credential, *(name for (name,) in lapsed))


def _ring(bells: Bells, *names: str | UUID) -> None:
    for name in names:
        for bell in bells.get(name, ()):
            bell.set()


hub = Hub()
