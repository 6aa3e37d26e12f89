from typing import Any

from django.core.management import CommandParser

from memobase.cli.base import MemobaseCommand
from memobase.worker import run_cluster


class Command(MemobaseCommand):
    help = "Run background work without a supervisor. `serve` starts this for you."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--workers", type=int, default=1, help="worker processes (default: 1)")

    def handle(self, *, workers: int, **options: Any) -> None:
        run_cluster(workers)
