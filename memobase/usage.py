"""Counting inserts and model tokens by project and day, and holding a project to its monthly quota."""

import threading
from datetime import date, datetime, timedelta
from typing import NamedTuple

from django.db.models import F, Sum
from django.utils.timezone import localdate, localtime

from memobase import sql
from memobase.errors import QuotaSpent
from memobase.models import Project

SHARDS = 16

_ADD = """
    INSERT INTO memobase_usage AS u (project_id, day, shard, inserts, flushes, calls, input_tokens, output_tokens)
    VALUES (%s, %s, %s, %s, %s, %s, %s, %s)
    ON CONFLICT (project_id, day, shard) DO UPDATE SET
        inserts = u.inserts + excluded.inserts, flushes = u.flushes + excluded.flushes,
        calls = u.calls + excluded.calls,
        input_tokens = u.input_tokens + excluded.input_tokens, output_tokens = u.output_tokens + excluded.output_tokens
"""
_ADD_REFUSAL = """
    INSERT INTO memobase_usage AS u
        (project_id, day, shard, refused_inserts, inserts, calls, input_tokens, output_tokens)
    VALUES (%s, %s, 0, 1, 0, 0, 0, 0)
    ON CONFLICT (project_id, day, shard) DO UPDATE SET refused_inserts = u.refused_inserts + 1
"""


class Day(NamedTuple):
    day: date
    inserts: int = 0
    refused_inserts: int = 0
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0


def count(
    project: Project,
    *,
    inserts: int = 0,
    flushes: int = 0,
    calls: int = 0,
    input_tokens: int = 0,
    output_tokens: int = 0,
) -> None:
    """Call it last in a transaction: the row stays locked until the commit."""
    shard = threading.get_native_id() % SHARDS
    sql.change(_ADD, [project.pk, localdate(), shard, inserts, flushes, calls, input_tokens, output_tokens])


def count_refused_insert(project: Project) -> None:
    sql.run(_ADD_REFUSAL, [project.pk, localdate()])


def by_day(project: Project, days: int) -> list[Day]:
    """Today first, with zeros for the days on which nothing happened."""
    dates = [localdate() - timedelta(days=back) for back in range(days)]
    sums = project.usage.filter(day__in=dates).values_list("day").annotate(*(Sum(name) for name in Day._fields[1:]))
    counted = {row[0]: Day(*row) for row in sums}
    return [counted.get(day, Day(day)) for day in dates]


def tokens_this_month(project: Project) -> int:
    rows = project.usage.filter(day__gte=localdate().replace(day=1))
    return int(rows.aggregate(total=Sum(F("input_tokens") + F("output_tokens"), default=0))["total"])


def tokens_left(project: Project) -> int | None:
    quota = project.token_quota
    return None if quota is None else quota - tokens_this_month(project)


def next_refill() -> datetime:
    first = localtime().replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    return (first + timedelta(days=32)).replace(day=1)


def require_quota(project: Project) -> None:
    left = tokens_left(project)
    if left is not None and left <= 0:
        raise QuotaSpent(f"The project's monthly token quota is spent. It is refilled on {next_refill():%Y-%m-%d}.")
