"""What a command stands on: a running database, the shared secret key and a current schema."""

import os
from contextlib import AbstractContextManager, nullcontext

from memobase.conf import config
from memobase.database import embedded, installation
from memobase.errors import SetupError


def database_url() -> str:
    return config.database_url or embedded.url(config.data_dir)


def require_existing_data() -> None:
    """For commands to which a mistyped folder must not look like an empty installation."""
    if not config.database_url and not (config.data_dir / "postgres").exists():
        raise SetupError(f"{config.data_dir} holds no Memobase data. Check --data-dir, or run `memobase serve` first.")


def database() -> AbstractContextManager[str]:
    """Keep the database up for a block, which gets its URL."""
    return nullcontext(config.database_url) if config.database_url else embedded.running(config.data_dir)


def export_secret_key(url: str) -> None:
    """Hand Django's settings, here and in child processes, the key that all hosts share."""
    with installation.connect(url) as connection:
        stored = installation.secret_key(connection)
    os.environ["MEMOBASE_SECRET_KEY"] = os.environ.get("MEMOBASE_SECRET_KEY") or stored
