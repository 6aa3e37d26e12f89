"""The job that posts one webhook's changes, one at a time and in order.

It looks at the change log by itself, so that no write has to know of webhooks.
"""

import random
import time
from datetime import timedelta
from http import HTTPStatus
from typing import Any

import httpx2
from django.db import transaction
from django.utils.timezone import now
from pydantic_core import to_json

from memobase import jobs
from memobase.access import Access
from memobase.errors import Gone
from memobase.models import Job, Layer
from sync import feed
from sync.frames import Frame
from sync.models import Delivery, Webhook
from sync.webhook_posting import Answer, new_client, post
from sync.webhooks import pause_webhook

POLL_SECONDS = 1
# After this long, other webhooks get a turn at the thread.
TURN_SECONDS = 5
BATCH = 100
MAX_BACKOFF_SECONDS = 600
MAX_RETRY_AFTER_SECONDS = 3600
# About three hours. Everything behind a delivery waits for it, so one that the receiver cannot take has to end.
MAX_ATTEMPTS = 28
MAX_ATTEMPTS_IF_REFUSED = 3
REFUSALS = (HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, HTTPStatus.UNPROCESSABLE_ENTITY)
RESYNC = "resync"


def send_changes(lease: jobs.Lease) -> float | None:
    deadline = time.monotonic() + TURN_SECONDS
    with new_client() as client:
        while time.monotonic() < deadline:
            # Read each time, so that pausing or removing it takes effect at the next request.
            webhook = Webhook.objects.select_related("project").filter(pk=lease.namespace).first()
            if webhook is None:
                Job.objects.filter(pk=lease.job_id).delete()
            if webhook is None or not webhook.enabled:
                return None
            if webhook.project.suspended:
                return POLL_SECONDS
            delivery = webhook.deliveries.filter(status=Delivery.Status.PENDING).order_by("pk").first()
            if delivery is None:
                if not _queue_changes(lease, webhook):
                    return POLL_SECONDS
            elif delivery.due_at > now():
                return (delivery.due_at - now()).total_seconds()
            else:
                _attempt(client, webhook, delivery)
    return 0


def _queue_changes(lease: jobs.Lease, webhook: Webhook) -> bool:
    """Make deliveries of the next changes and move the cursor past them. False if there is nothing to do for now."""
    try:
        feed.require_in_log(webhook.cursor)
        batch = feed.project_changes_after(Access(webhook.project), webhook.cursor, limit=BATCH, layers=Layer.values)
    except Gone:
        deliveries, cursor, has_more = [Delivery(webhook=webhook, type=RESYNC)], feed.cursor_now(), False
    else:
        cursor, has_more = batch.cursor, batch.has_more
        deliveries = [Delivery(webhook=webhook, change_id=pk, type=_type(frame)) for pk, frame in batch.frames.items()]
    if deliveries or cursor != webhook.cursor:
        with transaction.atomic():
            lease.confirm()
            Webhook.objects.filter(pk=webhook.pk).update(cursor=cursor)
            Delivery.objects.bulk_create(deliveries)
    return has_more or bool(deliveries)


def _type(frame: Frame) -> str:
    return f"{frame['layer']}.{frame['action']}d"


def _event(webhook: Webhook, delivery: Delivery) -> dict[str, Any] | None:
    """Rendered for each attempt, so that a retry never carries what has been forgotten since."""
    about = {"project": webhook.project_id}
    if delivery.change_id is None:
        return {"type": RESYNC, "timestamp": now(), "data": about}
    frame = feed.render(Access(webhook.project), delivery.change_id)
    return {"type": _type(frame), "timestamp": frame["at"], "data": {**about, **frame}} if frame else None


def _attempt(client: httpx2.Client, webhook: Webhook, delivery: Delivery) -> None:
    if event := _event(webhook, delivery):
        message_id = str(delivery.message_id)
        answer = post(client, url=webhook.url, secret=webhook.secret, message_id=message_id, body=to_json(event))
        outcome = _judge(answer, delivery.attempts + 1)
        if answer.status == HTTPStatus.GONE:
            pause_webhook(webhook)
    else:
        outcome = {"status": Delivery.Status.DROPPED, "outcome": "Deleted before it could be sent"}
    Delivery.objects.filter(pk=delivery.pk).update(**outcome, updated_at=now())


def _judge(answer: Answer, attempts: int) -> dict[str, Any]:
    outcome = {"attempts": attempts, "outcome": answer.summary}
    if httpx2.codes.is_success(answer.status):
        return outcome | {"status": Delivery.Status.DELIVERED}
    if attempts >= (MAX_ATTEMPTS_IF_REFUSED if answer.status in REFUSALS else MAX_ATTEMPTS):
        return outcome | {"status": Delivery.Status.FAILED}
    backoff = min(2 ** (attempts - 1), MAX_BACKOFF_SECONDS) * random.uniform(1, 1.1)
    wait = max(backoff, min(answer.retry_after, MAX_RETRY_AFTER_SECONDS))
    return outcome | {"due_at": now() + timedelta(seconds=wait)}
