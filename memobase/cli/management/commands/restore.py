from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandParser

from memobase.cli import environment
from memobase.database import backups


class Command(BaseCommand):
    help = "Fill a new data folder or an empty database from a backup."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path, help="made by `memobase backup`")

    def handle(self, *, file: Path, **options: Any) -> None:
        backups.check(file)
        with environment.database() as url:
            backups.restore(url, file)
        self.stdout.write(f"Restored {file}. Its keys and logins work as before.")
