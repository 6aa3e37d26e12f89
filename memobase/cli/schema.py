"""Migrations, applied once however many processes and hosts start together."""

import sys

from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from memobase.cli.environment import database_url
from memobase.database import installation


def pending_migrations() -> int:
    executor = MigrationExecutor(connection)
    return len(executor.migration_plan(executor.loader.graph.leaf_nodes()))


def migrate() -> None:
    if not pending_migrations():
        return
    with installation.connect(database_url()) as locker, installation.setup_lock(locker):
        if count := pending_migrations():
            print(f"Applying {count} database migrations ...", file=sys.stderr)
            call_command("migrate", interactive=False, verbosity=0, skip_checks=True)
