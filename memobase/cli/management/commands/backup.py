from pathlib import Path
from typing import Any

from django.core.management import CommandParser

from memobase.cli import environment
from memobase.cli.base import MemobaseCommand
from memobase.database import backups


class Command(MemobaseCommand):
    help = "Write everything to one file. It is consistent even while the service runs."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path, help="a new file")

    def handle(self, *, file: Path, **options: Any) -> None:
        environment.require_existing_data()
        with environment.database() as url:
            backups.back_up(url, file)
        self.stdout.write(f"Wrote {file} ({file.stat().st_size / 1e6:.1f} MB).")
