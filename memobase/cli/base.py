"""What our management commands share."""

from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser
from pydantic import BaseModel, ValidationError

from memobase.access import Access, Namespace
from memobase.cli.projects import find_project
from memobase.errors import Problem, describe
from memobase.models import EndUser
from memobase.models.tenancy import ROOT_PROJECT
from memobase.users import find_user


class MemobaseCommand(BaseCommand):
    """A service's refusal ends it with one line, and no traceback."""

    # They would load every URL and page before each command.
    requires_system_checks = ()

    def execute(self, *args: Any, **options: Any) -> Any:
        try:
            return super().execute(*args, **options)
        except ValidationError as error:
            raise CommandError(describe(error)) from None
        except Problem as problem:
            raise CommandError(problem.detail) from None


class _Place(BaseModel):
    namespace: Namespace | None = None


class UserCommand(MemobaseCommand):
    """It acts for one end user, with a project key's rights."""

    def add_arguments(self, parser: CommandParser) -> None:
        self.add_user_argument(parser)
        parser.add_argument("--project", default=ROOT_PROJECT)
        parser.add_argument("--namespace")

    def add_user_argument(self, parser: CommandParser) -> None:
        parser.add_argument("--user", default="me", help="whose memory (default: me)")

    def handle(self, *, project: str, user: str, **options: Any) -> None:
        _Place.model_validate(options)
        owner = find_project(project)
        self.act(Access(owner), find_user(owner, user), **options)

    def act(self, access: Access, user: EndUser, /, **options: Any) -> None:
        raise NotImplementedError
