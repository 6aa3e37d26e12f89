"""The flush job: take a batch, ask the model with nothing locked, then commit if the claim is still ours."""

import logging
import time
from collections.abc import Sequence
from datetime import timedelta

from django.db import InterfaceError, OperationalError
from django.db.models import QuerySet
from django.utils.timezone import now

from blobs.models import BlobType
from buffer import flushing
from buffer.models import BufferZone, Status
from buffer.recording import drop_text
from memobase import jobs, usage
from memobase.changes import writing
from memobase.conf import config
from memobase.errors import NotFound
from memobase.jobs import Lease, LeaseLost, Postponed
from memobase.llm import CHECKS_BEFORE_BLAME, BadReply, TooSlow, Unanswered
from memobase.models import EndUser
from profiles.distill.applying import apply
from profiles.distill.asking import check_model, distil
from profiles.distill.replacing import release_blobs
from profiles.distill.staleness import is_outdated

logger = logging.getLogger(__name__)

# Brakes on one user's run, after which it makes way for others and is scheduled again.
MAX_BATCHES = 200
MAX_SECONDS = 15 * 60
MAX_FAILURES_IN_A_ROW = 5
# A blob is parked after failing this often with nothing else in its batch.
MAX_ATTEMPTS = 4
MAX_BLOBS_IN_A_BATCH = 2000
# Most outages are over sooner. A batch that has got no answer this often, or for this long, may be the cause itself.
SUSPECT_AFTER_FAILURES = 5
SUSPECT_AFTER = timedelta(minutes=5)


def flush(lease: Lease) -> float | None:
    deadline, failures = time.monotonic() + MAX_SECONDS, 0
    quiet_in = flushing.queue_if_quiet(lease.user, lease.namespace)
    for _ in range(MAX_BATCHES):
        batch = _next_batch(lease)
        if not batch:
            return quiet_in
        removals = _removal_revision(lease)
        try:
            _attempt(lease, batch)
            lease.failures = failures = 0
        except TooSlow:
            # A backlog makes the largest batches, and a slow model might never get through one.
            with writing(lease.user):
                _still_queued(batch).update(batch_limit=_half_of(batch))
            raise
        except BadReply as failure:
            failures += 1
            if _blame(lease, batch, failure, removals) or failures == MAX_FAILURES_IN_A_ROW:
                raise
        if time.monotonic() > deadline or jobs.others_are_waiting(lease.kind):
            break
    return 0


def _next_batch(lease: Lease) -> list[BufferZone]:
    """The oldest queued blobs that fit one call. A blob that is too large by itself is a batch of its own."""
    queued = lease.user.buffer.filter(namespace=lease.namespace, status=Status.PROCESSING).order_by("seq", "created_at")
    batch: list[BufferZone] = []
    tokens = 0
    for entry in queued.defer("reply")[:MAX_BLOBS_IN_A_BATCH]:
        tokens += entry.token_size
        if batch and (tokens > config.max_chat_blob_buffer_process_token_size or len(batch) == batch[0].batch_limit):
            break
        batch.append(entry)
    return batch


def _attempt(lease: Lease, batch: Sequence[BufferZone]) -> None:
    """No answer is the batch's own fault only if the model answers a harmless one just before it and just after."""
    is_overdue = lease.failures > 0 and now() - batch[0].updated_at > SUSPECT_AFTER
    try:
        _distil_and_commit(lease, batch)
    except Unanswered:
        if not is_overdue and lease.failures < SUSPECT_AFTER_FAILURES:
            raise
        check_model(lease.user.project)
        try:
            _distil_and_commit(lease, batch)
        except Unanswered as again:
            check_model(lease.user.project, times=CHECKS_BEFORE_BLAME)
            raise BadReply("The model's endpoint gives no answer to this request alone.", str(again)) from None


def _still_queued(batch: Sequence[BufferZone]) -> QuerySet[BufferZone]:
    return BufferZone.objects.filter(user=batch[0].user_id, pk__in=[e.pk for e in batch], status=Status.PROCESSING)


def _distil_and_commit(lease: Lease, batch: Sequence[BufferZone]) -> None:
    user, blob_ids = lease.user, [entry.blob_id for entry in batch]
    stored = user.messages.filter(blob__in=blob_ids, muted=False)
    messages = list(stored.select_related("blob").defer("blob__data", "blob__meta").order_by("seq"))
    try:
        distillation = distil(user, lease.namespace, messages, failed_attempts=batch[0].attempts)
        with writing(user) as write:
            lease.confirm()
            is_whole = _still_queued(batch).count() == len(batch) and stored.count() == len(messages)
            if not is_whole or is_outdated(write, lease.namespace, distillation):
                # Something was forgotten while the model was thinking. What is left is read afresh.
                return
            release_blobs(write, blob_ids)
            apply(write, lease.namespace, blob_ids, messages, distillation)
            _still_queued(batch).update(status=Status.DONE, error="", reply="", updated_at=now())
            if distillation.distilled and not config.persistent_chat_blobs:
                drop_text(write, [entry.blob_id for entry in batch if entry.blob_type == BlobType.CHAT])
            usage.count(user.project, flushes=1)
    except (Postponed, LeaseLost, OperationalError, InterfaceError, NotFound):
        raise
    except Exception as error:
        # A fault of ours that one blob triggers must not hold up the blobs behind it either.
        logger.error("A batch failed", exc_info=error)
        raise BadReply(f"Unexpected {type(error).__name__}; the log has its traceback.") from None


def _half_of(batch: Sequence[BufferZone]) -> int:
    return (len(batch) + 1) // 2


def _removal_revision(lease: Lease) -> int:
    return EndUser.objects.values_list("removal_revision", flat=True).get(pk=lease.user.pk)


def _blame(lease: Lease, batch: Sequence[BufferZone], failure: BadReply, removals: int) -> bool:
    """Halve a failed batch until the blob at fault is alone, then count its attempts. True if it has to wait."""
    outcome: dict[str, object] = {"error": str(failure), "batch_limit": _half_of(batch), "updated_at": now()}
    is_alone = len(batch) == 1
    is_parked = is_alone and batch[0].attempts + 1 >= MAX_ATTEMPTS
    if is_alone:
        outcome |= {"attempts": batch[0].attempts + 1, "reply": failure.reply[:100_000]}
    if is_parked:
        outcome["status"], lease.failures = Status.FAILED, 0
    with writing(lease.user):
        lease.confirm()
        if _removal_revision(lease) != removals:
            # The reply may quote something that was forgotten while the model was thinking.
            outcome["reply"] = ""
        _still_queued(batch).update(**outcome)
    return is_alone and not is_parked
