"""The dashboard's plots, as data for charts.js."""

from collections import Counter
from datetime import date, timedelta
from itertools import accumulate
from typing import Any

from django.db.models import QuerySet, Sum
from django.utils.timezone import localdate, now

from memobase.console import timings
from memobase.console.models import SearchTiming
from memobase.console.staff import Staff
from memobase.models import Project, Usage
from memobase.usage import TOKENS, with_tokens

DAYS, HOURS = 14, 24
QUOTAS_SHOWN = 5


def _plot(title: str, note: str, kind: str, labels: list[str], series: dict[str, Any]) -> dict[str, Any]:
    is_empty = not any(next(iter(series.values())))
    return {
        "title": title,
        "note": note,
        "is_empty": is_empty,
        "data": {"kind": kind, "labels": labels, "series": series},
    }


def plots_of(staff: Staff) -> list[dict[str, Any]]:
    today = localdate()
    days = [today - timedelta(days=back) for back in reversed(range(DAYS))]
    month = [today.replace(day=day) for day in range(1, today.day + 1)]
    usage = staff.scoped(Usage.objects.filter(day__gte=min(days[0], month[0]))).values("day")
    by_day: dict[date, Any] = {
        row["day"]: row for row in usage.annotate(blobs=Sum("inserts"), runs=Sum("flushes"), tokens=Sum(TOKENS))
    }
    blobs, runs = ([by_day.get(day, {}).get(name, 0) for day in days] for name in ("blobs", "runs"))
    spent = list(accumulate(int(by_day.get(day, {}).get("tokens", 0)) for day in month))
    tokens = {"Tokens": spent}
    quotas = [project.token_quota for project in _projects(staff)]
    if quotas and None not in quotas:
        tokens["Quota"] = [sum(filter(None, quotas))] * len(month)
    labels = [f"{day.day} {day:%b}" for day in days]
    return [
        _plot("Ingest", f"{sum(blobs):,} blobs in {DAYS} days", "bar", labels, {"Blobs": blobs}),
        _plot("Flushes", f"{sum(runs):,} in {DAYS} days", "bar", labels, {"Flushes": runs}),
        _plot("Model tokens", f"{spent[-1]:,} this month", "line", [f"{d.day} {d:%b}" for d in month], tokens),
        _latency(staff),
    ]


def _latency(staff: Staff) -> dict[str, Any]:
    latest = now().replace(minute=0, second=0, microsecond=0)
    hours = [latest - timedelta(hours=back) for back in reversed(range(HOURS))]
    by_hour = timings.histograms(staff.scoped(SearchTiming.objects.filter(hour__gte=hours[0])))
    series = {
        name: [timings.percentile(by_hour[hour], share) for hour in hours]
        for name, share in (("Median, ms", 0.5), ("95th percentile, ms", 0.95))
    }
    overall = sum(map(Counter, by_hour.values()), Counter[float]())
    median = f", median {timings.percentile(overall, 0.5):.3g} ms" if overall else ""
    note = f"{overall.total():,} in {HOURS} hours{median}"
    return _plot("Search latency", note, "line", [f"{hour:%H:%M}" for hour in hours], series)


def quotas_of(staff: Staff) -> list[Any]:
    """The projects that are nearest their quota."""
    limited = [project for project in with_tokens(_projects(staff)) if project.token_quota is not None]
    return sorted(limited, key=lambda project: -project.spent / max(project.token_quota, 1))[:QUOTAS_SHOWN]


def _projects(staff: Staff) -> QuerySet[Project]:
    return staff.scoped(Project.objects.defer("profile_config"), "pk")
