from typing import Any

from django.core.management import CommandError, CommandParser

from buffer import catching_up
from memobase.cli.base import MemobaseCommand
from memobase.cli.projects import find_project
from memobase.cli.terminal import confirm
from memobase.conf import config
from memobase.models import EndUser
from memobase.models.tenancy import ROOT_PROJECT
from memobase.users import existing, find_user


class Command(MemobaseCommand):
    help = "Distil what was recorded while no model was set. It shows the expected model calls first."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--project", help="only this project (default: all)")
        parser.add_argument("--user", help=f"only this user, of --project or else of {ROOT_PROJECT}")
        parser.add_argument("--dry-run", action="store_true", help="show the expected calls, and stop")
        parser.add_argument("--yes", action="store_true", help="do not ask before causing model calls")

    def handle(self, *, project: str | None, user: str | None, dry_run: bool, yes: bool, **options: Any) -> None:
        users = find_project(project).users.all() if project else EndUser.objects.all()
        if user is not None:
            users = users.filter(pk=existing(find_user(find_project(project or ROOT_PROJECT), user)).pk)
        backlog = catching_up.survey(users)
        if not backlog.blobs:
            self.stdout.write("Nothing is left to distil.")
            return
        self.stdout.write(
            f"Not distilled: {backlog.blobs:,} blobs, {backlog.tokens:,} tokens, {backlog.users:,} users."
        )
        self.stdout.write(
            f"Expected calls to {config.best_llm_model}: about {backlog.model_calls:,}, and a few for other layers."
        )
        if dry_run:
            return
        if not config.has_llm:
            raise CommandError("No model is set. Set MEMOBASE_LLM_API_KEY or MEMOBASE_LLM_BASE_URL.")
        if not yes:
            confirm("Nothing was queued.")
        queued = catching_up.queue_undistilled(users)
        self.stdout.write(
            f"Queued {queued:,} blobs. They are distilled while `memobase serve` runs with the model set."
        )
