"""Run a write once per key, however often and however concurrently it is sent."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.utils.timezone import now
from pydantic_core import to_jsonable_python

from memobase import sql
from memobase.access import Access
from memobase.errors import Invalid
from memobase.models import EndUser, IdempotencyKey
from memobase.users import ensure_user

LIFETIME = timedelta(hours=24)
KEPT_FIELDS = ("id", "message_ids", "version")

_FIND = """
    SELECT id, request_hash, status, ids::json, created_at FROM memobase_idempotencykey
    WHERE user_id = %s AND credential_id = %s AND key_hash = %s
"""


@dataclass(frozen=True)
class Outcome:
    status: int
    body: Any
    is_repeat: bool = False


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def used(access: Access, user: EndUser, keys: list[str]) -> set[str]:
    """Those of the keys under which a write has run, and would not run again."""
    by_hash = {digest(key): key for key in keys}
    alive = IdempotencyKey.objects.filter(
        user=user.pk, credential=access.credential_id, key_hash__in=by_hash, created_at__gte=now() - LIFETIME
    )
    return {by_hash[key_hash] for key_hash in alive.values_list("key_hash", flat=True)}


@transaction.atomic
def once(access: Access, user: EndUser, key: str, request: Any, write: Callable[[], Outcome]) -> Outcome:
    """A repeat gets the first status and ids. A write that fails leaves its key free."""
    # A deleted user keeps their keys, so a late retry does not bring them back.
    user_id = user.pk or ensure_user(user).pk
    sql.run("SELECT FROM memobase_enduser WHERE id = %s FOR NO KEY UPDATE", [user_id])
    key_hash, request_hash = digest(key), digest(request)
    for row_id, first_hash, status, ids, created_at in sql.run(_FIND, [user_id, access.credential_id, key_hash]):
        if created_at < now() - LIFETIME:
            IdempotencyKey.objects.filter(pk=row_id).delete()
        elif first_hash != request_hash:
            raise Invalid("Idempotency-Key: this key was already used for a different request.")
        else:
            return Outcome(status, ids, is_repeat=True)

    outcome = write()
    body = to_jsonable_python(outcome.body, include=set(KEPT_FIELDS))
    record = IdempotencyKey(
        credential_id=access.credential_id,
        user_id=user_id,
        key_hash=key_hash,
        request_hash=request_hash,
        status=outcome.status,
        ids=body,
    )
    sql.insert([record])
    return outcome
