"""The embedded database's files, and how to run a PostgreSQL program on them."""

import os
import pwd
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

NAME = "memobase"  # Of the database and of its owner.
SOCKET = ".s.PGSQL.5432"
SETTINGS = {
    "listen_addresses": "",
    "unix_socket_directories": ".",  # The cluster's own 0700 folder is all the authentication there is.
    "fsync": "on",
    "max_connections": "500",
    "jit": "off",  # Compiling takes longer than any of our queries.
    "random_page_cost": "1.1",
    "timezone": "UTC",
    "log_checkpoints": "off",
    # Statements and error details would quote conversations.
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
}


def create(cluster: Path, programs: Path) -> None:
    """Initialise beside the final place, so that an interrupted start leaves no half-made database."""
    draft = cluster.with_suffix(".new")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(mode=0o700)
    if os.geteuid() == 0:
        nobody = pwd.getpwnam("nobody")
        os.chown(draft, nobody.pw_uid, nobody.pw_gid)
    run = partial(subprocess.run, check=True, capture_output=True, text=True, **process_options(draft))
    locale = ["--encoding=UTF8", "--locale=C", "--locale-provider=builtin", "--builtin-locale=C.UTF-8"]
    run([programs / "initdb", f"--username={NAME}", "--auth=trust", *locale])
    run([programs / "postgres", "--single", "-c", "exit_on_error=on", "postgres"], input=f"CREATE DATABASE {NAME}")
    draft.rename(cluster)


def server_command(programs: Path) -> list[str]:
    return [str(programs / "postgres"), *(f"--{name}={value}" for name, value in SETTINGS.items())]


def process_options(cluster: Path) -> dict[str, Any]:
    """Arguments for `subprocess` that run a program in the cluster, as its owner."""
    environment = {"PATH": os.defpath, "LC_ALL": "C", "PGDATA": str(cluster)}
    if os.geteuid() != 0:
        return {"cwd": cluster, "env": environment}
    if sys.platform == "linux":
        # The process enters the folder while it is still root. By this name it needs no right to the folders above.
        environment["PGDATA"] = "/proc/self/cwd"
    owner = cluster.stat()
    return {"cwd": cluster, "env": environment, "user": owner.st_uid, "group": owner.st_gid, "extra_groups": []}
