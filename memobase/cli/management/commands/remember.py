from typing import Any

from django.core.management import CommandError, CommandParser

from buffer.recording import record
from memobase.access import Access
from memobase.cli.base import UserCommand
from memobase.models import EndUser
from memobase.text import storable


class Command(UserCommand):
    help = "Record something that a user said."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("words", nargs="+")
        super().add_arguments(parser)

    def act(self, access: Access, user: EndUser, /, **options: Any) -> None:
        text = storable(" ".join(options["words"]))
        if not text.strip():
            raise CommandError("There is nothing to remember.")
        data = {"messages": [{"role": "user", "content": text}]}
        stored = record(access, user, data, namespace=options["namespace"], client="terminal")
        self.stdout.write(f"Remembered for {user} as {stored.messages[0].pk}.")
