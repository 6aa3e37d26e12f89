from pathlib import Path
from typing import Any

from django.core.management import CommandParser

from memobase.cli import environment
from memobase.cli.base import MemobaseCommand
from memobase.database import backups


class Command(MemobaseCommand):
    help = "Fill a new data folder or an empty database from a backup."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path, help="made by `memobase backup`")

    def handle(self, *, file: Path, **options: Any) -> None:
        backups.check(file)
        with environment.database() as url:
            backups.restore(url, file)
        self.stdout.write(f"Restored {file}. Its keys and logins work as before.")
