"""A project's webhooks and their deliveries."""

from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_POST

from memobase.console.forms import WebhookForm
from memobase.console.models import Role
from memobase.console.pages.responses import dialog, done, paged, project_page, shown_once, submitted
from memobase.console.staff import staff_of
from sync import webhooks
from sync.models import Delivery, Webhook


def _webhook(request: HttpRequest, webhook_id: UUID) -> Webhook:
    staff = staff_of(request)
    webhook = staff.find(Webhook.objects.select_related("project"), "project", webhook_id)
    staff.rights(webhook.project).require(Role.ADMINISTRATOR)
    return webhook


def listing(request: HttpRequest, project_id: str) -> HttpResponse:
    project = staff_of(request).project(project_id, Role.ADMINISTRATOR)
    hooks = list(project.webhooks.order_by("created_at"))
    opened = next((hook for hook in hooks if str(hook.pk) == request.GET.get("of")), hooks[0] if hooks else None)
    deliveries = opened.deliveries.order_by("-updated_at") if opened else Delivery.objects.none().order_by("pk")
    return project_page(request, project, "webhooks", hooks=hooks, opened=opened, deliveries=paged(request, deliveries))


def add(request: HttpRequest, project_id: str) -> HttpResponse:
    staff = staff_of(request)
    project = staff.project(project_id, Role.ADMINISTRATOR, raw=True)

    def create(typed: dict[str, Any]) -> HttpResponse:
        webhook = webhooks.add_webhook(project, typed["url"])
        staff.audit("added a webhook", project.pk, webhook)
        return shown_once(request, "The signing secret", webhook.secret)

    return dialog(request, "New webhook", create, WebhookForm(submitted(request)), button="Create")


@require_POST
def pause(request: HttpRequest, webhook_id: UUID) -> HttpResponse:
    webhook = _webhook(request, webhook_id)
    webhooks.pause_webhook(webhook)
    staff_of(request).audit("paused a webhook", webhook.project_id, webhook)
    return done("Paused. Changes wait until it is resumed.")


@require_POST
def resume(request: HttpRequest, webhook_id: UUID) -> HttpResponse:
    webhook = _webhook(request, webhook_id)
    unsent = webhooks.resume_webhook(webhook)
    staff_of(request).audit("resumed a webhook", webhook.project_id, webhook)
    return done(f"Sending. Deliveries to try again: {unsent:,}.")


def remove(request: HttpRequest, webhook_id: UUID) -> HttpResponse:
    webhook = _webhook(request, webhook_id)

    def delete(_: Any) -> HttpResponse:
        staff_of(request).audit("removed a webhook", webhook.project_id, webhook)
        webhooks.remove_webhook(webhook)
        return done("Removed.")

    warning = "Its deliveries go too, sent or not."
    return dialog(request, "Remove this webhook?", delete, button="Remove", warning=warning, quote=webhook.url)
