from typing import Any
from uuid import UUID

from django.core.management import CommandError, CommandParser

from memobase.cli.base import MemobaseCommand
from memobase.cli.projects import find_project
from memobase.cli.terminal import table
from memobase.models.tenancy import ROOT_PROJECT
from sync import webhooks
from sync.models import Webhook

LOG_ROWS = 50
ACTIONS_ON_ONE = {
    "log": f"show its last {LOG_ROWS} deliveries",
    "pause": "hold its changes back",
    "resume": "switch it on, and retry now what is waiting or failed",
    "remove": "delete it and its log",
}


class Command(MemobaseCommand):
    help = "Add, list or remove the URLs that a project's changes are posted to."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        add = actions.add_parser("add", help="print the new webhook's signing secret")
        add.add_argument("url")
        add.add_argument("--project", default=ROOT_PROJECT)
        actions.add_parser("list", help="list webhooks, without their secrets").add_argument("--project")
        for name, purpose in ACTIONS_ON_ONE.items():
            actions.add_parser(name, help=purpose).add_argument("id", type=UUID, help="from `webhook list`")

    def handle(self, *, action: str, **options: Any) -> None:
        if action == "add":
            self.add(options["project"], options["url"])
        elif action == "list":
            self.list(options["project"])
        elif webhook := Webhook.objects.filter(pk=options["id"]).first():
            getattr(self, action)(webhook)
        else:
            raise CommandError(f"There is no webhook {options['id']}. See `memobase webhook list`.")

    def add(self, project_id: str, url: str) -> None:
        webhook = webhooks.add_webhook(find_project(project_id), url)
        self.stderr.write(f"Created the webhook {webhook} for {project_id}. Its signing secret:", str)
        self.stdout.write(webhook.secret)

    def list(self, project_id: str | None) -> None:
        found = find_project(project_id).webhooks.all() if project_id else Webhook.objects.all()
        rows = []
        for webhook in found.order_by("project", "created_at"):
            last = webhook.deliveries.exclude(outcome="").order_by("updated_at").last()
            state = "on" if webhook.enabled else "paused"
            rows.append((webhook, webhook.project_id, webhook.url, state, last and last.outcome))
        self.stdout.write(table(("id", "project", "url", "state", "last outcome"), rows))

    def log(self, webhook: Webhook) -> None:
        latest = webhook.deliveries.exclude(outcome="").order_by("-updated_at")[:LOG_ROWS]
        rows = [(row.updated_at, row.message_id, row.type, row.status, row.attempts, row.outcome) for row in latest]
        self.stdout.write(table(("at", "webhook-id", "type", "status", "attempts", "outcome"), rows))

    def pause(self, webhook: Webhook) -> None:
        webhooks.pause_webhook(webhook)
        self.stdout.write(f"Paused {webhook}.")

    def resume(self, webhook: Webhook) -> None:
        self.stdout.write(f"Resumed {webhook}. Deliveries to retry: {webhooks.resume_webhook(webhook):,}.")

    def remove(self, webhook: Webhook) -> None:
        webhooks.remove_webhook(webhook)
        self.stdout.write(f"Removed the webhook to {webhook.url}.")
