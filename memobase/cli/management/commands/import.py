# ruff: noqa: N999 (Django finds a command by its file's name)
import sys
from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser

from memobase.access import Access
from memobase.cli.base import MemobaseCommand
from memobase.cli.projects import find_project
from memobase.cli.terminal import table
from memobase.models.tenancy import ROOT_PROJECT
from memobase.users import find_user
from sync.transfer.importing import import_project, import_user


class Command(MemobaseCommand):
    help = "Read a file that `memobase export` wrote. A damaged file imports nothing."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", help="an export, or - for standard input")
        parser.add_argument("--project", default=ROOT_PROJECT, help="into this project, which must exist")
        parser.add_argument("--user", help="into this user (default: the users that the file names)")

    def handle(self, file: str, project: str, user: str | None, **options: Any) -> None:
        found = find_project(project)
        try:
            with sys.stdin.buffer if file == "-" else Path(file).open("rb") as lines:
                if user is None:
                    result = import_project(found, lines)
                else:
                    result = import_user(Access(found), find_user(found, user), lines)
        except OSError as error:
            raise CommandError(f"{file} cannot be read: {error.strerror}.") from None
        rows = [(name, result.added[name], result.skipped[name]) for name in result.added + result.skipped]
        self.stdout.write(table(["record", "added", "there already"], rows))
