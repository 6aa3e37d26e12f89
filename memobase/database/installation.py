"""What every process needs from the database before Django's settings load."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg

from memobase.errors import SetupError

SETUP_LOCK = int.from_bytes(b"memobase", "big")
CONNECT_SECONDS = 10
OLDEST_PGVECTOR = (0, 7)  # The first with halfvec.

Connection = psycopg.Connection[tuple[Any, ...]]


def connect(url: str) -> Connection:
    try:
        return psycopg.connect(url, autocommit=True, connect_timeout=CONNECT_SECONDS)
    except psycopg.ProgrammingError as error:
        # libpq's own message would quote the URL, password and all.
        raise SetupError("DATABASE_URL must look like postgresql://user:password@host:5432/name.") from error


@contextmanager
def setup_lock(connection: Connection) -> Iterator[None]:
    """Let one process at a time, on any host, change the schema."""
    connection.execute("SELECT pg_advisory_lock(%s)", [SETUP_LOCK])
    try:
        yield
    finally:
        connection.execute("SELECT pg_advisory_unlock(%s)", [SETUP_LOCK])


def secret_key(connection: Connection) -> str:
    """Django's SECRET_KEY, made on first use. It lives here because hosts share the database and nothing else."""
    if not has_table(connection, "memobase_installation"):
        _refuse_original_memobase(connection)
        with setup_lock(connection), connection.transaction():
            enable_pgvector(connection)
            connection.execute(
                "CREATE TABLE IF NOT EXISTS memobase_installation (name text PRIMARY KEY, value text NOT NULL)"
            )
            connection.execute(
                "INSERT INTO memobase_installation VALUES ('secret_key', %s) ON CONFLICT DO NOTHING",
                [secrets.token_urlsafe(48)],
            )
    return str(value(connection, "SELECT value FROM memobase_installation WHERE name = 'secret_key'"))


def has_table(connection: Connection, name: str) -> bool:
    return value(connection, "SELECT to_regclass(%s)", name) is not None


def value(connection: Connection, query: str, *parameters: object) -> Any:
    """The first column of the first row, if there is one."""
    row = connection.execute(query, parameters).fetchone()
    return row[0] if row else None


def _refuse_original_memobase(connection: Connection) -> None:
    if all(has_table(connection, name) for name in ("general_blobs", "buffer_zones", "user_profiles")):
        raise SetupError(
            "DATABASE_URL names a database of the original Memobase server, which this one does not run on; nothing "
            "in it was changed. Unset DATABASE_URL or point it at an empty database, then copy the data with "
            "`memobase import-memobase OLD_DATABASE_URL`."
        )


def enable_pgvector(connection: Connection) -> None:
    version = value(
        connection,
        "SELECT coalesce(installed_version, default_version) FROM pg_available_extensions WHERE name = 'vector'",
    )
    if version is None or tuple(map(int, version.split(".")[:2])) < OLDEST_PGVECTOR:
        raise SetupError(
            f"The PostgreSQL in DATABASE_URL has {f'pgvector {version}' if version else 'no pgvector'}. Install "
            "pgvector 0.7 or later on that server, or unset DATABASE_URL to use the embedded database."
        )
    try:
        connection.execute("CREATE EXTENSION IF NOT EXISTS vector")
    except psycopg.errors.InsufficientPrivilege as error:
        raise SetupError(
            "The user in DATABASE_URL may not enable pgvector. Have a superuser run `CREATE EXTENSION vector` in "
            "that database."
        ) from error
