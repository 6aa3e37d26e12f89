"""The one door for writes: lock the user, change things, and log each change in the same transaction."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db import transaction
from django.utils.timezone import now

from memobase import sql
from memobase.errors import NoSuchUser
from memobase.models import Action, Change, EndUser, Layer

CHANGES_CHANNEL = "memobase_changes"
# How long a client may stay away and still be told what it missed.
LOG_LIFETIME = timedelta(days=30)


def topic_of(user: EndUser) -> str:
    """The payload that announces a user's changes. It needs no row, so a user can be followed before they write."""
    return f"{user.project_id} {user.external_id}"


@dataclass
class Write:
    user: EndUser
    seq: int
    # Index entries that this write adds or alters carry this number.
    revision: int
    # Set it after deleting index entries, so that every process drops its copies.
    removed_entries: bool = False
    changes: list[Change] = field(default_factory=list)

    def log(
        self,
        action: Action,
        layer: Layer,
        item_id: UUID | None,
        namespace: str,
        audience: Sequence[str] = (),
        **details: Any,
    ) -> int:
        self.seq += 1
        self.changes.append(
            Change(
                project_id=self.user.project_id,
                user_id=self.user.pk,
                seq=self.seq,
                action=action,
                layer=layer,
                item_id=item_id,
                namespace=namespace,
                audience=list(audience),
                **details,
            )
        )
        return self.seq


_open: ContextVar[Write | None] = ContextVar("open_write", default=None)

_LOCK = "SELECT seq, revision FROM memobase_enduser WHERE id = %s AND deleted_at IS NULL FOR NO KEY UPDATE"
# A write may take its transaction number before the lock, and so before a write that it then follows. It borrows that
# one's number, which keeps a user's changes in order in the project's feed too.
_FINISH = """
    WITH reordered AS (
        UPDATE memobase_change mine SET transaction_id = previous.transaction_id
        FROM memobase_change previous
        WHERE previous.user_id = %(user)s AND previous.seq = %(previous)s
            AND mine.user_id = %(user)s AND mine.seq > %(previous)s
            AND previous.transaction_id > pg_current_xact_id()::text::bigint
            AND previous.transaction_id < pg_snapshot_xmax(pg_current_snapshot())::text::bigint
    )
    UPDATE memobase_enduser
    SET seq = %(seq)s, revision = %(revision)s,
        removal_revision = CASE WHEN %(removed)s THEN %(revision)s ELSE removal_revision END,
        updated_at = CASE WHEN %(changed)s THEN %(now)s ELSE updated_at END
    WHERE id = %(user)s
    RETURNING removal_revision,
        CASE WHEN %(changed)s THEN pg_notify(%(channel)s, %(topic)s) END
"""


@contextmanager
def writing(user: EndUser) -> Iterator[Write]:
    """Numbering changes under the user's lock makes their order the order of commit, with no gaps.

    Calls nest: an inner one joins the outer write.
    """
    outer = _open.get()
    if outer and outer.user.pk == user.pk:
        yield outer
        return
    with transaction.atomic(savepoint=False):
        locked = sql.run(_LOCK, [user.pk])
        if not locked:
            raise NoSuchUser
        write = Write(user, seq=locked[0][0], revision=locked[0][1] + 1)
        opened = _open.set(write)
        try:
            yield write
        finally:
            _open.reset(opened)
        _finish(write, previous_seq=locked[0][0])


def _finish(write: Write, previous_seq: int) -> None:
    sql.insert(write.changes)
    user = write.user
    params = {
        "user": user.pk,
        "seq": write.seq,
        "previous": previous_seq,
        "revision": write.revision,
        "removed": write.removed_entries,
        "changed": bool(write.changes),
        "now": now(),
        "channel": CHANGES_CHANNEL,
        "topic": topic_of(user),
    }
    user.removal_revision = sql.run(_FINISH, params)[0][0]
    user.seq, user.revision = write.seq, write.revision
