"""For benchmarks that call the services in their own process. Import the project's apps only after these."""

import os
import sys
from contextlib import contextmanager

import django

from tests.harness import Server, scratch_folder


def set_up_django(server):
    assert "memobase.conf" not in sys.modules, "The settings have been read, and name another database."
    os.environ.update(server.environment, DJANGO_SETTINGS_MODULE="memobase.settings")
    django.setup()


@contextmanager
def services(**settings):
    """On a database of their own, with no worker running."""
    with scratch_folder() as folder, Server(folder, "--only", "web", **settings) as server:
        set_up_django(server)
        yield server
