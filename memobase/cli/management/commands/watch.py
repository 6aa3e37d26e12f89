import time
from typing import Any

from django.core.management import CommandParser

from memobase.access import Access
from memobase.cli.base import UserCommand
from memobase.cli.terminal import printable
from memobase.models import EndUser
from memobase.text import one_line
from memobase.users import find_user
from sync.feed import changes_after

POLL_SECONDS = 0.1


class Command(UserCommand):
    help = "Print each change to a user's memory as it happens."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--after", type=int, help="replay the changes after this number first")
        super().add_arguments(parser)

    def act(self, access: Access, user: EndUser, /, **options: Any) -> None:
        access = access.narrowed([options["namespace"]] if options["namespace"] else None)
        after = user.seq if options["after"] is None else options["after"]
        self.stderr.write(f"Watching {user}. Stop with Ctrl-C.", str)
        while True:
            batch = changes_after(access, find_user(access.project, user.external_id), after)
            for frame in batch.frames:
                heading = "{seq} {action} {layer} [{namespace}]".format_map(frame)
                self.stdout.write(printable(f"{heading} {one_line(frame['content'] or str(frame['id']))}"))
            self.stdout.flush()
            after = batch.after
            time.sleep(0 if batch.has_more else POLL_SECONDS)
