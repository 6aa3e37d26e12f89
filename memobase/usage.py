"""Counting inserts and model tokens by project and day, and holding a project to its monthly quota."""

import threading
from datetime import datetime, timedelta

from django.db.models import F, Sum
from django.utils.timezone import localdate, localtime

from memobase import sql
from memobase.errors import QuotaSpent
from memobase.models import Project

SHARDS = 16

_ADD = """
    INSERT INTO memobase_usage AS u (project_id, day, shard, inserts, calls, input_tokens, output_tokens)
    VALUES (%s, %s, %s, %s, %s, %s, %s)
    ON CONFLICT (project_id, day, shard) DO UPDATE SET
        inserts = u.inserts + excluded.inserts, calls = u.calls + excluded.calls,
        input_tokens = u.input_tokens + excluded.input_tokens, output_tokens = u.output_tokens + excluded.output_tokens
"""


def count(project: Project, *, inserts: int = 0, calls: int = 0, input_tokens: int = 0, output_tokens: int = 0) -> None:
    """Call it last in a transaction: the row stays locked until the commit."""
    shard = threading.get_native_id() % SHARDS
    sql.run(_ADD, [project.pk, localdate(), shard, inserts, calls, input_tokens, output_tokens])


def tokens_this_month(project: Project) -> int:
    rows = project.usage.filter(day__gte=localdate().replace(day=1))
    return int(rows.aggregate(total=Sum(F("input_tokens") + F("output_tokens"), default=0))["total"])


def tokens_left(project: Project) -> int | None:
    return None if project.monthly_token_quota is None else project.monthly_token_quota - tokens_this_month(project)


def next_refill() -> datetime:
    first = localtime().replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    return (first + timedelta(days=32)).replace(day=1)


def require_quota(project: Project) -> None:
    left = tokens_left(project)
    if left is not None and left <= 0:
        raise QuotaSpent(f"The project's monthly token quota is spent. It is refilled on {next_refill():%Y-%m-%d}.")
