"""For benchmarks that call the services in this process, on a database of their own and with no worker running."""

import os
from contextlib import contextmanager

import django

from tests.harness import Server, scratch_folder


@contextmanager
def services(**settings):
    """Import the project's apps only inside this block: the settings are read once, on the first import."""
    with scratch_folder() as folder, Server(folder, "--only", "web", **settings) as server:
        os.environ.update(server.environment, DJANGO_SETTINGS_MODULE="memobase.settings")
        django.setup()
        yield server
