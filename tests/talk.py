"""Talking to the services directly, for tests that use the `cast` fixture."""

import re

from buffer import flushing
from buffer.recording import record
from profiles.models import Memory
from tests.conftest import run_jobs
from tests.model_server import echo


def say(cast, *messages, at=None, **fields):
    shaped = [{"role": "user", "content": m, "at": at} if isinstance(m, str) else m for m in messages]
    return record(cast.access, cast.user, {"messages": shaped}, **fields)


def flush(cast, script=None):
    """Queue what is idle and run the job once. Returns what stopped it."""
    if script:
        cast.model.default = script
    flushing.flush(cast.access, cast.user)
    return run_jobs("flush")


def contents(cast, **filters):
    rows = Memory.objects.filter(user=cast.user, **filters).current()
    return list(rows.order_by("created_at").values_list("content", flat=True))


def states(cast):
    return list(cast.user.buffer.order_by("seq").values_list("status", flat=True))


def retell(call):
    """A script that gives each scene, and the persona, the very facts that it was shown."""
    if call.is_flush:
        return echo(call)
    sections = re.split(r"^(?:SCENE \d+|FACTS)\n", call.prompt, flags=re.M)[1:]
    return dict(zip(call.schema["properties"], sections, strict=True))
