"""What `serve` prints once it answers."""

import os
import shlex
import shutil
import sys
from pathlib import Path

from memobase.conf import config

EXAMPLE = '{"messages": [{"role": "user", "content": "I live in Lisbon and I am allergic to peanuts."}]}'


def banner(url: str, key: str | None = None, password: str | None = None) -> str:
    """`key` and `password` are given only by the start that generated them: afterwards there are only hashes."""
    variable = "ACCESS_TOKEN" if config.access_token else "KEY"
    password = password or _where_to_find("MEMOBASE_ADMIN_PASSWORD", config.admin_password, "changepassword admin")
    lines = [
        "",
        f"Memobase is running at {url}",
        "",
        f"  API key   {key or _where_to_find('ACCESS_TOKEN', config.access_token, 'key create')}",
        f"  Console   {url}/admin/",
        "  Login     admin",
        f"  Password  {password}",
        f"  Data      {'in DATABASE_URL' if config.database_url else config.data_dir}",
        "",
        "The key is shown only this once. Try it:" if key else f"With your key in ${variable}, try:",
        "",
        f"  curl {url}/api/v2/users/ada/messages \\",
        f"    -H \"Authorization: Bearer {key or f'${variable}'}\" -H 'Content-Type: application/json' \\",
        f"    -d '{EXAMPLE}'",
        "",
    ]
    return "\n".join(lines)


def _where_to_find(setting: str, value: str | None, command: str) -> str:
    if value:
        return f"the value of {setting}"
    folder = f" --data-dir {shlex.quote(str(config.data_dir))}" if "MEMOBASE_DATA_DIR" in os.environ else ""
    return f"as shown on the first start; for a new one: {shlex.quote(_program())} {command}{folder}"


def _program() -> str:
    """After `make run` the command is not on the PATH."""
    beside_python = Path(sys.executable).with_name("memobase")
    return "memobase" if shutil.which("memobase") else str(beside_python)
