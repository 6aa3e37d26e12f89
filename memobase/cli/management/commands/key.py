from typing import Any
from uuid import UUID

from django.core.management import CommandError, CommandParser

from memobase.cli.base import MemobaseCommand
from memobase.cli.bootstrap import ACCESS_TOKEN_KEY, root_project
from memobase.cli.projects import find_project
from memobase.cli.terminal import table
from memobase.credentials import issue_project_key, revoke
from memobase.models import Credential, Project
from memobase.models.tenancy import ROOT_PROJECT


class Command(MemobaseCommand):
    help = "Create, list or revoke a project's API keys."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        create = actions.add_parser("create", help="print a new key")
        create.add_argument("--project", default=ROOT_PROJECT)
        create.add_argument("--name", default="key", help="what the key is for")
        actions.add_parser("list", help="list keys, without their secrets").add_argument("--project")
        actions.add_parser("revoke", help="stop a key at once").add_argument("id", type=UUID, help="from `key list`")

    def handle(self, *, action: str, **options: Any) -> None:
        root_project()
        if action == "create":
            self.create(find_project(options["project"]), options["name"])
        elif action == "revoke":
            self.revoke(options["id"])
        else:
            keys = Credential.objects.filter(user=None).order_by("project", "created_at")
            if options["project"]:
                keys = keys.filter(project=find_project(options["project"]))
            rows = keys.values_list("id", "project", "name", "created_at", "last_used_at", "revoked_at")
            self.stdout.write(table(("id", "project", "name", "created", "last used", "revoked"), rows))

    def create(self, project: Project, name: str) -> None:
        if not 0 < len(name) <= 256 or name == ACCESS_TOKEN_KEY:
            raise CommandError(f"A key's name is 1 to 256 characters, and not {ACCESS_TOKEN_KEY}.")
        key, secret = issue_project_key(project, name=name)
        self.stderr.write(f"Created the key {key.pk} for {project}. It is shown only this once:", str)
        self.stdout.write(secret)

    def revoke(self, key_id: UUID) -> None:
        key = Credential.objects.filter(user=None, pk=key_id).first()
        if key is None:
            raise CommandError(f"There is no key {key_id}. See `memobase key list`.")
        revoke(key)
        self.stdout.write(f"Revoked {key.pk}.")
        if key.name == ACCESS_TOKEN_KEY:
            self.stdout.write("Change or unset ACCESS_TOKEN too, or the next start brings this key back.")
