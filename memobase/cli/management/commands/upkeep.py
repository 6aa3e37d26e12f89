from typing import Any

from django.core.management import CommandParser

from memobase import upkeep
from memobase.cli.base import MemobaseCommand


class Command(MemobaseCommand):
    help = "Archive what has expired, mend the index and prune logs. Workers do this every six hours."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--dry-run", action="store_true", help="count what would be done, and change nothing")

    def handle(self, *, dry_run: bool, **options: Any) -> None:
        for name, count in upkeep.perform(dry_run=dry_run):
            self.stdout.write(f"{count:>10,}  {name}")
            self.stdout.flush()
        if dry_run:
            self.stdout.write("This was a dry run: nothing was changed.")
