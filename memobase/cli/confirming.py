"""Asking before a command spends money."""

import sys

from django.core.management import CommandError


def confirm(otherwise: str) -> None:
    if not sys.stdin.isatty():
        raise CommandError(f"{otherwise} Add --yes to go ahead.")
    print("Go ahead? [y/N] ", end="", flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise CommandError(otherwise)
