from typing import Any

from django.core.management import BaseCommand

from memobase import embeddings
from memobase.database import programs


class Command(BaseCommand):
    help = "Fetch PostgreSQL and the local models ahead of the first start."
    requires_system_checks = []

    def handle(self, **options: Any) -> None:
        programs.folder()
        embeddings.prepare()
        self.stdout.write("Everything is downloaded. `memobase serve` now starts without a network.")
