"""Counting inserts and model tokens by project and day, and holding a project to its monthly quota."""

import threading
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple

from django.db.models import BigIntegerField, F, OuterRef, QuerySet, Subquery, Sum
from django.db.models.functions import Coalesce
from django.utils.timezone import localdate, localtime

from memobase import sql
from memobase.errors import QuotaSpent
from memobase.models import Project, Usage

SHARDS = 16
TOKENS = F("input_tokens") + F("output_tokens")
_ADD = """
    INSERT INTO memobase_usage AS u
        (project_id, day, shard, inserts, refused_inserts, flushes, calls, input_tokens, output_tokens)
    VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s)
    ON CONFLICT (project_id, day, shard) DO UPDATE SET
        inserts = u.inserts + excluded.inserts, refused_inserts = u.refused_inserts + excluded.refused_inserts,
        flushes = u.flushes + excluded.flushes, calls = u.calls + excluded.calls,
        input_tokens = u.input_tokens + excluded.input_tokens, output_tokens = u.output_tokens + excluded.output_tokens
"""


class Day(NamedTuple):
    day: date
    inserts: int = 0
    refused_inserts: int = 0
    input_tokens: int = 0
    output_tokens: int = 0


def count(
    project: Project,
    *,
    inserts: int = 0,
    refused_inserts: int = 0,
    flushes: int = 0,
    calls: int = 0,
    input_tokens: int = 0,
    output_tokens: int = 0,
) -> None:
    """Call it last in a transaction: the row stays locked until the commit."""
    shard = threading.get_native_id() % SHARDS
    counts = [inserts, refused_inserts, flushes, calls, input_tokens, output_tokens]
    sql.change(_ADD, [project.pk, localdate(), shard, *counts])


def by_day(project: Project, days: int) -> list[Day]:
    """Today first, with zeros for the days on which nothing happened."""
    dates = [localdate() - timedelta(days=back) for back in range(days)]
    sums = project.usage.filter(day__in=dates).values_list("day").annotate(*(Sum(name) for name in Day._fields[1:]))
    counted = {row[0]: Day(*row) for row in sums}
    return [counted.get(day, Day(day)) for day in dates]


def _this_month() -> QuerySet[Usage]:
    return Usage.objects.filter(day__gte=localdate().replace(day=1))


def tokens_this_month(project: Project) -> int:
    return int(_this_month().filter(project=project).aggregate(total=Sum(TOKENS, default=0))["total"])


def with_tokens(projects: QuerySet[Project]) -> QuerySet[Any]:
    """Adds `spent`, which is `tokens_this_month`."""
    spent = _this_month().filter(project=OuterRef("pk")).values("project").annotate(total=Sum(TOKENS)).values("total")
    return projects.annotate(spent=Coalesce(Subquery(spent), 0, output_field=BigIntegerField()))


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
