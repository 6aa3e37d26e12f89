"""The entry point of `memobase` and `manage.py`.

Imports are late on purpose: `--data-dir` has to be in the environment before the settings are read, the secret key
comes out of the database before Django loads, and `serve` never loads Django at all.
"""

import argparse
import gc
import os
import signal
import sys
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import psycopg
from django.db.utils import OperationalError

from memobase.errors import SetupError

PACKAGES_WITH_COMMANDS = ("memobase.cli", "django.core", "django.contrib.auth", "django.contrib.sessions", "django_q")
# `backup` and `restore` open the database themselves, and must find it untouched.
WITHOUT_DATABASE = {"download", "backup", "restore", "check", "diffsettings"}
# These look at the schema, so it is not brought up to date for them.
WITHOUT_MIGRATING = {"migrate", "makemigrations", "showmigrations", "sqlmigrate", "dbshell", "doctor"}


def main() -> None:
    try:
        run(_take_data_dir(sys.argv[1:]) or ["help"])
    except SetupError as error:
        sys.exit(f"memobase: {error}")
    except (psycopg.OperationalError, psycopg.errors.InsufficientPrivilege, OperationalError) as error:
        cause = " ".join(str(error).strip().splitlines()[0].split())
        sys.exit(f"memobase: The database cannot be used ({cause}). Check DATABASE_URL and the server that it names.")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def run(arguments: list[str]) -> None:
    name = arguments[0]
    os.environ["DJANGO_SETTINGS_MODULE"] = "memobase.settings"
    if name in ("version", "--version"):
        print(version("memobase-server"))
    elif name == "serve":
        from memobase.cli.serve import serve

        serve(arguments[1:])
    elif not _needs_database(name) or {"-h", "--help"} & set(arguments):
        _run_django(arguments, migrate=False)
    else:
        from memobase.cli import environment

        if name == "doctor":
            environment.require_existing_data()
        with environment.database() as url:
            environment.export_secret_key(url)
            _run_django(arguments, migrate=name not in WITHOUT_MIGRATING)


def _needs_database(name: str) -> bool:
    """Not so a mistyped command, for which nothing should be downloaded or created."""
    if name == "mcp" and os.environ.get("MEMOBASE_BASE_URL"):
        return False
    origins = [spec.origin for spec in map(find_spec, PACKAGES_WITH_COMMANDS) if spec and spec.origin]
    files = [Path(origin).parent / f"management/commands/{name.replace('-', '_')}.py" for origin in origins]
    return name not in WITHOUT_DATABASE and any(map(Path.exists, files))


def _run_django(arguments: list[str], *, migrate: bool) -> None:
    import django

    from memobase.cli import schema
    from memobase.cli.commands import Commands

    django.setup()
    gc.freeze()  # What is loaded by now stays, so collections need not walk it, nor forked workers copy it.
    if migrate:
        schema.migrate()
    Commands(arguments).execute()


def _take_data_dir(arguments: list[str]) -> list[str]:
    """Move `--data-dir`, wherever it stands, into the environment, and return the other arguments."""
    parser = argparse.ArgumentParser(prog="memobase", add_help=False, allow_abbrev=False)
    parser.add_argument("--data-dir", type=Path)
    options, others = parser.parse_known_args(arguments)
    if options.data_dir:
        os.environ["MEMOBASE_DATA_DIR"] = str(options.data_dir.expanduser().resolve())
    return others
