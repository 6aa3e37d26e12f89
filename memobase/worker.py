"""The django-q2 cluster. Its one task starts threads for the jobs that are ready, and returns.

A model call thus never blocks embedding or another user's flush, and no task timeout can cut it short.
"""

import logging
import multiprocessing
import os
import signal
import socket
import threading
import time
import uuid
from contextlib import suppress
from functools import cache
from typing import Any

from django.conf import settings
from django.db import Error as DatabaseError
from django.db import connection
from django.utils.timezone import now
from django_q.brokers.orm import ORM
from django_q.cluster import Sentinel
from django_q.conf import Conf
from django_q.signing import SignedPackage

from memobase import jobs, sql, upkeep
from memobase.models import Worker

logger = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 5

_READY_KINDS = """
    SELECT wanted FROM unnest(%s::text[]) wanted
    WHERE EXISTS (SELECT FROM memobase_job WHERE kind = wanted AND ready_at <= now())
"""


@cache
def _free_threads(kind: str) -> threading.Semaphore:
    return threading.Semaphore(settings.JOBS[kind]["threads"])


def start_ready_jobs(kinds: list[str]) -> None:
    for kind in kinds:
        _start_thread(kind)


def _start_thread(kind: str) -> None:
    if _free_threads(kind).acquire(blocking=False):
        threading.Thread(target=_drain, args=(kind,), name=kind, daemon=True).start()


def _drain(kind: str) -> None:
    try:
        with suppress(DatabaseError), sql.spare_connection():
            while lease := jobs.claim_next(kind):
                # Where there was one job there may be more, and this one may take minutes.
                _start_thread(kind)
                jobs.run(lease)
    finally:
        _free_threads(kind).release()


class Broker(ORM):
    """Hands out queued tasks as the ORM broker does, and `start_ready_jobs` whenever a job is ready."""

    _last_heartbeat = 0.0

    def dequeue(self) -> list[tuple[int | None, str]]:
        try:
            # With nothing queued, this sleeps for one poll.
            queued = super().dequeue() or []
            self._beat()
            kinds = [kind for (kind,) in sql.run(_READY_KINDS, [list(settings.JOBS)])]
        except DatabaseError:
            connection.close()
            time.sleep(1)
            return []
        if not kinds:
            return queued
        task = {"id": "", "name": "jobs", "func": f"{__name__}.start_ready_jobs", "args": (kinds,), "kwargs": {}}
        return queued + [(None, SignedPackage.dumps({**task, "started": now(), "save": False}))] * Conf.WORKERS

    def _beat(self) -> None:
        if not self._last_heartbeat:
            upkeep.ensure_schedule()
            for kind, options in settings.JOBS.items():
                if options.get("at_start"):
                    jobs.schedule(kind)
        if time.monotonic() - self._last_heartbeat > HEARTBEAT_SECONDS:
            Worker.objects.update_or_create(name=f"{socket.gethostname()}:{os.getppid()}", defaults={"seen_at": now()})
            self._last_heartbeat = time.monotonic()


class _Sentinel(Sentinel):
    def reincarnate(self, process: Any) -> None:
        """A killed process can leave the cluster's shared queue locked for good, so all start afresh."""
        logger.error("A worker process died. Stopping the others, so that the supervisor restarts them all.")
        for child in multiprocessing.active_children():
            child.kill()
        raise SystemExit(1)


def run_cluster(workers: int) -> None:
    Conf.WORKERS = workers
    stop = multiprocessing.Event()
    sentinel = _Sentinel(stop, multiprocessing.Event(), uuid.uuid4(), start=False)
    for number in (signal.SIGTERM, signal.SIGINT):
        # From a thread, because the interrupted code may hold the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    sentinel.start()
