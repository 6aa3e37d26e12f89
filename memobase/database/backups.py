"""Backups: PostgreSQL's own dump, which reads one snapshot and so is consistent while the service writes."""

import os
import subprocess
import tempfile
from pathlib import Path

from psycopg.conninfo import conninfo_to_dict, make_conninfo

from memobase.database import installation, programs
from memobase.errors import SetupError

MAGIC = b"PGDMP"


def back_up(url: str, target: Path) -> None:
    """Write the whole database to a new 0600 file, which gets its name only when it is complete and on disk."""
    if target.exists():
        raise SetupError(f"{target} exists already. Choose another name.")
    with installation.connect(url) as connection:
        if not installation.has_table(connection, "memobase_installation"):
            raise SetupError("This database holds no Memobase data. Check --data-dir or DATABASE_URL.")
    try:
        with tempfile.NamedTemporaryFile(dir=target.parent, prefix=f".{target.name}.") as draft:
            _run("pg_dump", url, "--format=custom", "--compress=zstd", f"--file={draft.name}")
            os.link(draft.name, target)
    except OSError as error:
        raise SetupError(f"{target} cannot be written: {error.strerror}.") from error


def check(source: Path) -> None:
    try:
        with source.open("rb") as file:
            start = file.read(len(MAGIC))
    except OSError as error:
        raise SetupError(f"{source} cannot be read: {error.strerror}.") from error
    if start != MAGIC or " memobase_installation " not in _run("pg_restore", "", "--list", str(source.resolve())):
        raise SetupError(f"{source} was not made by `memobase backup`.")


def restore(url: str, source: Path) -> None:
    """Fill an empty database from a backup, wholly or not at all."""
    with installation.connect(url) as connection, installation.setup_lock(connection):
        tables = "SELECT count(*) FROM pg_tables WHERE schemaname = current_schema() AND tablename <> %s"
        if installation.value(connection, tables, "memobase_installation"):
            raise SetupError(
                "This database is not empty, and a restore never overwrites. Choose a new folder with --data-dir, "
                "or a new database in DATABASE_URL."
            )
        installation.enable_pgvector(connection)
        connection.execute("DROP TABLE IF EXISTS memobase_installation")
        options = ["--single-transaction", "--no-owner", "--no-privileges", "--no-comments"]
        _run("pg_restore", url, *options, str(source.resolve()))
        # Transaction numbers order the project feed, and those of another cluster would lie in this one's future.
        connection.execute("UPDATE memobase_change SET transaction_id = 0")
        connection.execute("ANALYZE")


def _run(program: str, url: str, *arguments: str) -> str:
    parts = conninfo_to_dict(url)
    # Other users can read a command line, but not the environment.
    password = {"PGPASSWORD": str(parts.pop("password"))} if "password" in parts else {}
    database = [f"--dbname={make_conninfo('', **parts)}"] if url else []
    command = [str(programs.folder() / program), "--no-password", *database, *arguments]
    result = subprocess.run(command, env=os.environ | password, capture_output=True, text=True, check=False)
    if result.returncode:
        # Later lines may quote rows.
        raise SetupError(result.stderr.partition("\n")[0] or f"{program} ended with status {result.returncode}.")
    return result.stdout
