"""A command that acts for one end user, with a project key's rights."""

from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser
from pydantic import TypeAdapter, ValidationError

from memobase.access import Access, Namespace
from memobase.cli.projects import find_project
from memobase.errors import Problem, describe
from memobase.models import EndUser
from memobase.models.tenancy import ROOT_PROJECT
from memobase.users import find_user


class UserCommand(BaseCommand):
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--user", default="me", help="whose memory (default: me)")
        parser.add_argument("--project", default=ROOT_PROJECT)
        parser.add_argument("--namespace")

    def handle(self, *, project: str, user: str, **options: Any) -> None:
        try:
            owner = find_project(project)
            TypeAdapter(Namespace | None).validate_python(options.get("namespace"))
            self.act(Access(owner), find_user(owner, user), **options)
        except ValidationError as error:
            raise CommandError(describe(error)) from None
        except Problem as problem:
            raise CommandError(problem.detail) from None

    def act(self, access: Access, user: EndUser, /, **options: Any) -> None:
        raise NotImplementedError


def printable(text: str) -> str:
    """Users' text must not move the cursor or retitle the operator's terminal."""
    return "".join(character if character.isprintable() or character == "\n" else " " for character in text)
