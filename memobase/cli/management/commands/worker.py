from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand

from memobase.worker import run_cluster


class Command(BaseCommand):
    help = "Run background work without a supervisor. `serve` starts this for you."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--workers", type=int, default=1, help="worker processes (default: 1)")

    def handle(self, *args: Any, workers: int, **options: Any) -> None:
        run_cluster(workers)
