from typing import Any

from django.core.management import CommandParser
from django.db import transaction
from django.db.models import Count, Q

from memobase.cli.base import MemobaseCommand
from memobase.cli.bootstrap import root_project
from memobase.cli.terminal import table
from memobase.credentials import issue_project_key
from memobase.models import Project
from memobase.projects import create_project


class Command(MemobaseCommand):
    help = "Create or list projects."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        actions.add_parser("create", help="create a project and print its first key").add_argument("id")
        actions.add_parser("list", help="list the projects")

    def handle(self, *, action: str, **options: Any) -> None:
        root_project()
        if action == "create":
            self.create(options["id"])
        else:
            projects = Project.objects.annotate(user_count=Count("users", filter=Q(users__deleted_at=None)))
            rows = [
                (project.pk, project.user_count, project.created_at, "suspended" if project.suspended else "active")
                for project in projects.order_by("pk")
            ]
            self.stdout.write(table(("id", "users", "created", "status"), rows))

    @transaction.atomic
    def create(self, project_id: str) -> None:
        project = create_project(project_id)
        self.stderr.write(f"Created {project}. Its key is shown only this once:", str)
        self.stdout.write(issue_project_key(project, name="first key")[1])
