from typing import Any

from django.core.management import CommandParser

from memobase.access import Access
from memobase.cli.base import UserCommand
from memobase.cli.terminal import printable
from memobase.models import EndUser
from memobase.text import storable
from profiles.recall.context import build_context
from profiles.recall.schemas import ContextRequest


class Command(UserCommand):
    help = "Print the context that an assistant would get for a question."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("words", nargs="*", help="the question; with none, an overview")
        parser.add_argument("--max-tokens", type=int, default=1000)
        super().add_arguments(parser)

    def act(self, access: Access, user: EndUser, /, **options: Any) -> None:
        request = ContextRequest(
            query=storable(" ".join(options["words"])),
            max_tokens=options["max_tokens"],
            namespaces=[options["namespace"]] if options["namespace"] else None,
        )
        if context := build_context(access, user, request).context:
            self.stdout.write(printable(context))
        else:
            self.stderr.write(f"Nothing relevant is known about {user}.", str)
