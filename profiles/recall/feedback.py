"""Callers say which results helped, and ranking follows within bounds."""

import hashlib
import secrets
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any
from uuid import UUID

from django.db.models import F, QuerySet
from django.utils.crypto import salted_hmac
from django.utils.timezone import now

from blobs.models import Message
from memobase.access import Access
from memobase.changes import writing
from memobase.errors import Invalid, NotFound
from memobase.models import EndUser
from profiles.models import IndexEntry, Memory, State, Vote
from profiles.recall.indexing import touch
from profiles.recall.schemas import FeedbackRequest

LIFETIME = timedelta(days=7)
# A vote closes this much of the distance to 1 or to -1, so no number of votes passes either.
_USED_STEP, _WRONG_STEP = 0.35, 0.6


def new_search_id(user: EndUser) -> UUID:
    """The id holds its time and is signed, so a search stores nothing and any process can check it."""
    return _signed(user, int(now().timestamp()).to_bytes(4) + secrets.token_bytes(6))


def give_feedback(access: Access, user: EndUser, request: FeedbackRequest) -> None:
    """Only the first verdict on an item counts for each search."""
    access.require_writer()
    searched_at = datetime.fromtimestamp(int.from_bytes(request.id.bytes[:4]), UTC)
    is_ours = secrets.compare_digest(request.id.bytes, _signed(user, request.id.bytes[:10]).bytes)
    if not is_ours or searched_at < now() - LIFETIME:
        raise NotFound(f"id: this user made no such search in the last {LIFETIME.days} days.")
    used, wrong = set(request.used), set(request.wrong)
    if used & wrong:
        raise Invalid("wrong: an id cannot be both used and wrong.")
    if not used | wrong:
        return
    with writing(user) as write:
        memories = access.visible(Memory.objects.filter(user=user).exclude(state=State.HIDDEN))
        _require_visible(used | wrong, memories, access.visible(Message.objects.filter(user=user)))
        user.votes.filter(created_at__lt=now() - LIFETIME).delete()
        fresh = (used | wrong) - set(user.votes.filter(search_id=request.id).values_list("item_id", flat=True))
        Vote.objects.bulk_create(Vote(user=user, search_id=request.id, item_id=item_id) for item_id in fresh)
        for ids, bound, step in ((used & fresh, 1, _USED_STEP), (wrong & fresh, -1, _WRONG_STEP)):
            moved = F("feedback") * (1 - step) + bound * step
            memories.filter(pk__in=ids).update(feedback=moved)
            IndexEntry.objects.filter(message__in=ids).update(feedback=moved, revision=write.revision)
        memories.filter(pk__in=used & fresh).update(last_used_at=now())
        touch(write, IndexEntry.objects.filter(memory__in=fresh))


def _require_visible(ids: set[UUID], *tables: QuerySet[Any]) -> None:
    for rows in tables:
        ids = ids - set(rows.filter(pk__in=ids).values_list("pk", flat=True))
    if ids:
        raise NotFound(f"There is no message or memory {min(ids)}.")


def _signed(user: EndUser, head: bytes) -> UUID:
    return UUID(bytes=head + hashlib.blake2s(head + user.pk.to_bytes(8), key=_key(), digest_size=6).digest())


@cache
def _key() -> bytes:
    return salted_hmac("search id", "", algorithm="sha256").digest()
