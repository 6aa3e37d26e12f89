"""Setting up a project's webhooks. Only staff and operators reach these; `webhook_job` does the sending."""

import httpx2
from django.db import transaction
from django.utils.timezone import now

from memobase import jobs
from memobase.errors import Invalid
from memobase.models import Job, Project
from sync import feed
from sync.models import Delivery, Webhook

JOB = "webhook"
MAX_URL_CHARS = 2000


def check_url(url: str) -> str:
    try:
        parsed = httpx2.URL(url := url.strip())
        parsed.raw_host.decode().encode("idna")  # As the socket will, which refuses an empty or overlong label.
        is_usable = parsed.scheme in ("http", "https") and bool(parsed.host) and 0 < (parsed.port or 80) < 2**16
    except (httpx2.InvalidURL, UnicodeError):
        is_usable = False
    if not is_usable or len(url) > MAX_URL_CHARS or " " in url:
        raise Invalid(f"url: must be an http:// or https:// address of at most {MAX_URL_CHARS:,} characters.")
    if parsed.userinfo:
        raise Invalid("url: leave out the user and password. The signature shows that a request is Memobase's.")
    return url


@transaction.atomic
def add_webhook(project: Project, url: str) -> Webhook:
    """It is sent the changes that commit from now on."""
    webhook = project.webhooks.create(url=check_url(url), cursor=feed.cursor_now())
    _wake(webhook)
    return webhook


@transaction.atomic
def remove_webhook(webhook: Webhook) -> None:
    Job.objects.filter(kind=JOB, user=None, namespace=str(webhook.pk)).delete()
    webhook.delete()


def pause_webhook(webhook: Webhook) -> None:
    """Changes wait in the log until it is resumed."""
    webhook.enabled = False
    Webhook.objects.filter(pk=webhook.pk).update(enabled=False)


@transaction.atomic
def resume_webhook(webhook: Webhook) -> int:
    """Switch it on, and try at once what is waiting or was given up. Returns the number of such deliveries."""
    _wake(webhook)  # First, to lock rows in the same order as the job.
    webhook.enabled = True
    Webhook.objects.filter(pk=webhook.pk).update(enabled=True)
    unsent = webhook.deliveries.filter(status__in=[Delivery.Status.PENDING, Delivery.Status.FAILED])
    return unsent.update(status=Delivery.Status.PENDING, attempts=0, due_at=now())


def _wake(webhook: Webhook) -> None:
    jobs.schedule(JOB, namespace=str(webhook.pk))
