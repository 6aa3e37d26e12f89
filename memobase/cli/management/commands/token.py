import json
import sys
from pathlib import Path
from typing import Any

from django.core.management import CommandParser

from memobase.access import DEFAULT, Access
from memobase.api.tokens import NewToken
from memobase.cli.base import UserCommand
from memobase.conf import config
from memobase.credentials import issue_client_token
from memobase.models import EndUser
from memobase.models.tenancy import ROOT_PROJECT

INSTRUCTIONS = """\
A token for {user}, as the client {client}. It is shown only this once:

  {secret}

Claude Code:

  claude mcp add --transport http memobase {url}/mcp --header "Authorization: Bearer {secret}"

Cursor (mcp.json), and other clients that take a URL. In VS Code, the outer key is "servers":

{by_url}

Claude Desktop (claude_desktop_config.json), and other clients that start a program:

{by_program}

Chat apps: use {url}/v1 as the OpenAI base URL, and the token as the API key."""


class Command(UserCommand):
    help = "Issue a client token, and print what to paste into an MCP client."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("user")
        parser.add_argument("--client", required=True, help="the app that will hold it")
        parser.add_argument("--project", default=ROOT_PROJECT)
        parser.add_argument("--namespace", dest="namespaces", action="append", help="repeatable (default: default)")
        parser.add_argument("--read-only", action="store_true")
        parser.add_argument("--url", default=config.public_url or "http://127.0.0.1:8019", help="the server's address")
        parser.add_argument("--quiet", action="store_true", help="print the token alone")

    def act(self, access: Access, user: EndUser, /, **options: Any) -> None:
        new = NewToken(
            client=options["client"], namespaces=options["namespaces"] or [DEFAULT], read_only=options["read_only"]
        )
        _, secret = issue_client_token(user, **dict(new))
        url = options["url"].rstrip("/")
        by_url = {"type": "http", "url": f"{url}/mcp", "headers": {"Authorization": f"Bearer {secret}"}}
        by_program = {
            "command": str(Path(sys.executable).with_name("memobase")),
            "args": ["mcp"],
            "env": {"MEMOBASE_BASE_URL": url, "MEMOBASE_API_KEY": secret},
        }
        snippets = {"by_url": _configuration(by_url), "by_program": _configuration(by_program)}
        told = INSTRUCTIONS.format(user=user, client=new.client, secret=secret, url=url, **snippets)
        self.stdout.write(secret if options["quiet"] else told)


def _configuration(server: dict[str, Any]) -> str:
    return json.dumps({"mcpServers": {"memobase": server}}, indent=2)
