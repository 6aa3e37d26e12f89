import asyncio
import os
from typing import Any
from urllib.parse import urlencode

from django.core.management import CommandError, CommandParser

from memobase.cli.base import MemobaseCommand
from sync.mcp.tools import identify


class Command(MemobaseCommand):
    help = (
        "Serve MCP over stdio. The token is read from MEMOBASE_API_KEY. With MEMOBASE_BASE_URL set, calls go to that "
        "server; otherwise to this machine's data."
    )

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--user", help="whose memory, when the token is a project key")

    def handle(self, *, user: str | None, **options: Any) -> None:
        # Imported late, so that `memobase --help` does not wait for the MCP package.
        from sync.mcp import server

        secret, base_url = os.environ.get("MEMOBASE_API_KEY"), os.environ.get("MEMOBASE_BASE_URL")
        if not secret:
            raise CommandError("Set MEMOBASE_API_KEY to a token from `memobase token USER --client NAME`.")
        if base_url:
            query = f"?{urlencode({'user': user})}" if user else ""
            asyncio.run(server.relay_to(f"{base_url.rstrip('/')}/mcp{query}", secret))
        else:
            identify(secret, user)
            asyncio.run(server.serve_locally(lambda: identify(secret, user)))
