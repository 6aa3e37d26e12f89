import os
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from django.core.management import CommandError, CommandParser

from memobase.access import Access
from memobase.cli.base import MemobaseCommand
from memobase.cli.projects import find_project
from memobase.models.tenancy import ROOT_PROJECT
from memobase.users import find_user
from sync.transfer.exporting import export_lines, export_project_lines


class Command(MemobaseCommand):
    help = "Write a project, or one user, to a JSON Lines file."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", help="a file that does not exist yet, or - for standard output")
        parser.add_argument("--project", default=ROOT_PROJECT)
        parser.add_argument("--user", help="only this user (default: all, with the project's settings)")

    def handle(self, file: str, project: str, user: str | None, **options: Any) -> None:
        found = find_project(project)
        try:
            lines = export_project_lines(found) if user is None else export_lines(Access(found), find_user(found, user))
            if file == "-":
                sys.stdout.buffer.writelines(lines)
            else:
                self.save(lines, Path(file))
        except OSError as error:
            raise CommandError(f"{file} cannot be written: {error.strerror}.") from None

    def save(self, lines: Iterator[bytes], path: Path) -> None:
        """The file appears only once it is whole, and only its owner can read it."""
        if path.exists():
            raise CommandError(f"{path} exists. Name a new file.")
        with NamedTemporaryFile(dir=path.parent, prefix=".export-", delete=False) as partial:
            try:
                partial.writelines(lines)
                partial.flush()
                os.fsync(partial.fileno())
                Path(partial.name).rename(path)
            finally:
                Path(partial.name).unlink(missing_ok=True)
        self.stdout.write(f"Wrote {path} ({path.stat().st_size:,} bytes).")
