from functools import partial
from typing import Any

from django.core.management import CommandError, CommandParser
from tqdm import tqdm

from memobase.cli.base import MemobaseCommand
from memobase.cli.terminal import table
from sync.transfer import memobase_source
from sync.transfer.memobase_import import IMPORTED, LEFT_OUT, PRESENT, MemobaseImport


class Command(MemobaseCommand):
    help = "Copy a database of the original Memobase server. It is only read, and a second run adds only what is new."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("source", metavar="SOURCE_DATABASE_URL", help="the old server's DATABASE_URL")
        parser.add_argument("--dry-run", action="store_true", help="count and check, but store nothing")

    def handle(self, source: str, dry_run: bool, **options: Any) -> None:
        with memobase_source.opened(source) as database:
            totals = memobase_source.count_rows(database)
            with tqdm(total=sum(totals.values()), unit=" rows", mininterval=1, leave=False, disable=None) as bar:
                copy = MemobaseImport(database, dry_run, bar.update, partial(bar.write, file=self.stderr))
                copy.run()
        self.report(copy, totals)

    def report(self, copy: MemobaseImport, totals: dict[str, int]) -> None:
        outcomes = (IMPORTED, PRESENT, LEFT_OUT)
        rows = {name: [copy.counts[name, outcome] for outcome in outcomes] for name in totals}
        header = ["table", "in source", "to import" if copy.dry_run else IMPORTED, PRESENT, LEFT_OUT]
        self.stdout.write(table(header, ([name, totals[name], *counts] for name, counts in rows.items())))
        self.stdout.write(f"New project keys: {copy.keys:,}. Blobs queued to be distilled: {copy.queued:,}.")
        if any(sum(counts) != totals[name] for name, counts in rows.items()):
            raise CommandError("The counts do not add up to the source's.")
        if copy.dry_run:
            self.stdout.write("This was a dry run: nothing was stored.")
        else:
            self.stdout.write("Search finds all of it by its words now. The rest is done while `memobase serve` runs.")
