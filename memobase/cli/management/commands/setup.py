import json
from typing import Any

from django.core.management import CommandParser

from memobase import embeddings
from memobase.cli import bootstrap
from memobase.cli.base import MemobaseCommand


class Command(MemobaseCommand):
    help = "The step of `serve` that needs Django. Migrations have run by now, as before any command."
    internal = True

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--logins", action="store_true", help="make sure of a key and a console login")

    def handle(self, *, logins: bool, **options: Any) -> None:
        # First, so that a failed download cannot lose a generated key.
        embeddings.prepare()
        self.stdout.write(json.dumps(bootstrap.ensure_logins() if logins else {}))
