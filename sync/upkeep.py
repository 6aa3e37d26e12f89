"""The webhooks' chore of upkeep."""

from django.utils.timezone import now

from memobase.changes import LOG_LIFETIME
from memobase.upkeep import Chore, Prune
from sync.models import Delivery

CHORES: list[Chore] = [
    Prune(
        "Webhook deliveries pruned",
        lambda: Delivery.objects.filter(updated_at__lt=now() - LOG_LIFETIME).exclude(status=Delivery.Status.PENDING),
    )
]
