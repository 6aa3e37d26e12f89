"""Scheduling and claiming background work. The table is the truth: django-q2 only supplies the processes.

A handler, named in `settings.JOBS`, takes a `Lease` and returns the seconds until it wants to run again, or None.
It raises `Postponed` to be retried with backoff.
"""

import logging
import threading
import time
import traceback
import uuid
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from multiprocessing.util import Finalize

from django.conf import settings
from django.db import Error as DatabaseError
from django.db import OperationalError, connection
from django.utils.module_loading import import_string

from memobase import sql
from memobase.conf import config
from memobase.errors import NoSuchUser
from memobase.models import EndUser, Project

logger = logging.getLogger(__name__)

# Work resumes within this long of the end of an outage.
MAX_BACKOFF_SECONDS = 30
MAX_RETRY_AFTER_SECONDS = 300

_user_with_project = sql.Lookup(f"""
    SELECT {sql.columns(EndUser, "u")}, {sql.columns(Project, "p")}
    FROM memobase_enduser u JOIN memobase_project p ON p.id = u.project_id WHERE u.id = %s AND u.deleted_at IS NULL
""")  # noqa: S608


class Postponed(Exception):
    """The work cannot be done now. The message is shown to callers and staff, so it holds no user's text."""

    def __init__(self, cause: str, retry_after: float | None = None) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class LeaseLost(Exception):
    """Another process has taken the job over, or its user was deleted."""


@dataclass
class Lease:
    job_id: int
    claim: uuid.UUID
    kind: str
    user_id: int | None
    namespace: str
    # In a row. A handler that makes progress sets it back to 0.
    failures: int

    @cached_property
    def user(self) -> EndUser:
        for values in map(iter, _user_with_project(self.user_id)):
            user = sql.instance(EndUser, values)
            user.project = sql.instance(Project, values)
            return user
        raise LeaseLost

    def confirm(self) -> None:
        """Call it inside `writing`, before the results: the job then stays ours until the commit."""
        if not sql.run("SELECT 1 FROM memobase_job WHERE id = %s AND claim = %s FOR UPDATE", [self.job_id, self.claim]):
            raise LeaseLost


_SCHEDULE = """
    INSERT INTO memobase_job AS job (kind, user_id, namespace, due_at, failures, error)
    VALUES (%s, %s, %s, now() + make_interval(secs => %s), 0, '')
    ON CONFLICT (user_id, kind, namespace) DO UPDATE SET due_at = excluded.due_at
    WHERE job.due_at IS NULL OR job.due_at > excluded.due_at
"""
_CLAIM = """
    UPDATE memobase_job SET claim = %s, due_at = NULL, held_until = now() + make_interval(secs => %s)
    WHERE id = (SELECT id FROM memobase_job WHERE kind = %s AND {which} LIMIT 1 FOR UPDATE SKIP LOCKED)
    RETURNING id, claim, kind, user_id, namespace, failures
"""
_OVERDUE = "SELECT FROM memobase_job WHERE kind = %s AND ready_at < now() - interval '5 seconds' LIMIT 1"
_NEXT_READY = "ready_at <= now() ORDER BY ready_at"
_NAMED = "user_id = %s AND namespace = %s AND (held_until IS NULL OR held_until <= now() OR (claim IS NULL AND %s))"
_RELEASE = """
    UPDATE memobase_job
    SET claim = NULL, due_at = least(due_at, now() + make_interval(secs => %(again)s)),
        held_until = now() + make_interval(secs => %(backoff)s), failures = %(failures)s, error = %(error)s,
        finished_at = CASE WHEN %(error)s = '' THEN now() ELSE finished_at END
    WHERE id = %(job)s AND claim = %(claim)s
"""
_HOLD = """
    UPDATE memobase_job SET held_until = now() + make_interval(secs => %s)
    WHERE id IN (SELECT id FROM memobase_job WHERE id = ANY(%s) AND claim = ANY(%s) FOR UPDATE SKIP LOCKED)
"""

_held: dict[uuid.UUID, int] = {}


def schedule(kind: str, user_id: int | None = None, namespace: str = "", *, delay: float = 0) -> None:
    """Have the job run within `delay` seconds. Asking again before it runs adds nothing."""
    sql.change(_SCHEDULE, [kind, user_id, namespace, float(delay)])


def claim_next(kind: str) -> Lease | None:
    """The job that has been ready longest, so that no user starves another."""
    return _claim(_NEXT_READY, kind)


def others_are_waiting(kind: str) -> bool:
    """Whether jobs of this kind have found no free thread for a while, so that a long run should make way."""
    return bool(sql.run(_OVERDUE, [kind]))


def claim(kind: str, user_id: int, namespace: str = "", *, despite_backoff: bool = False) -> Lease | None:
    """One job, due or not, unless a live process has it."""
    return _claim(_NAMED, kind, user_id, namespace, despite_backoff)


def _claim(which: str, *params: object) -> Lease | None:
    rows = sql.run(_CLAIM.format(which=which), [uuid.uuid4(), float(config.lease_seconds), *params])
    return Lease(*rows[0]) if rows else None


def run(lease: Lease) -> Exception | None:
    """Run a claimed job to its end, renewing the lease meanwhile. Returns what stopped it, if anything."""
    _keep_leases()
    _held[lease.claim] = lease.job_id
    try:
        _release(lease, again=import_string(settings.JOBS[lease.kind]["handler"])(lease))
    except (LeaseLost, NoSuchUser) as lost:
        return lost
    except Exception as error:
        _back_off(lease, error)
        return error
    finally:
        del _held[lease.claim]
    return None


def _back_off(lease: Lease, error: Exception) -> None:
    backoff: float = min(2 ** min(lease.failures, 10), MAX_BACKOFF_SECONDS)
    if isinstance(error, OperationalError):
        error = Postponed(f"The database was unavailable ({type(error.__cause__).__name__}).")
    if isinstance(error, Postponed):
        cause, backoff = str(error), max(backoff, min(error.retry_after or 0, MAX_RETRY_AFTER_SECONDS))
        logger.warning("A %s job waits %.0f s: %s", lease.kind, backoff, cause)
    else:
        # The message of an unexpected error may quote a user, so only its type and place are kept.
        cause = f"Unexpected {type(error).__name__}; the log has its traceback."
        logger.error("A %s job failed: %s\n%s", lease.kind, cause, "".join(traceback.format_tb(error.__traceback__)))
    if connection.errors_occurred:
        connection.close_if_unusable_or_obsolete()
    # With the database away, the lease simply runs out.
    with suppress(DatabaseError):
        _release(lease, again=0, backoff=backoff, error=cause)


def _release(lease: Lease, *, again: float | None, backoff: float | None = None, error: str = "") -> None:
    failures = lease.failures + 1 if error else 0
    state = {"again": again, "backoff": backoff, "failures": failures, "error": error}
    sql.run(_RELEASE, {"job": lease.job_id, "claim": lease.claim, **state})


def _hold_for(seconds: float) -> None:
    held = _held.copy()
    if held:
        try:
            sql.run(_HOLD, [float(seconds), list(held.values()), list(held)])
        except DatabaseError:
            connection.close()
    else:
        connection.close()


@cache
def _keep_leases() -> None:
    """Renew this process's leases while it lives, and let them lapse at once when it stops cleanly."""

    def renew() -> None:
        while True:
            # Often, because a renewal skips a row that one of the user's writes has locked.
            time.sleep(config.lease_seconds / 15)
            _hold_for(config.lease_seconds)

    threading.Thread(target=renew, name="leases", daemon=True).start()
    # Unlike atexit, this also runs in a process that multiprocessing forked.
    Finalize(None, _hold_for, args=(0,), exitpriority=0)
