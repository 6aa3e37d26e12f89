from typing import Any

from memobase import embeddings
from memobase.cli.base import MemobaseCommand
from memobase.database import programs


class Command(MemobaseCommand):
    help = "Fetch PostgreSQL and the local models ahead of the first start."

    def handle(self, **options: Any) -> None:
        programs.folder()
        embeddings.prepare()
        self.stdout.write("Everything is downloaded. `memobase serve` now starts without a network.")
