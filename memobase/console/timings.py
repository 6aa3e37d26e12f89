"""Adding up the search times of all web processes, away from any request."""

import threading
import time
from collections import defaultdict
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import accumulate

from django.db import Error as DatabaseError
from django.db import connection
from django.db.models import QuerySet, Sum
from django.utils.timezone import now

from memobase import latency, sql
from memobase.console.models import SearchTiming

SAVE_EVERY_SECONDS = 10
KEPT = timedelta(days=2)

_ADD = """
    INSERT INTO console_searchtiming AS timing (project_id, hour, under_ms, searches)
    SELECT id, date_trunc('hour', now()), %s, %s FROM memobase_project WHERE id = %s
    ON CONFLICT (hour, project_id, under_ms) DO UPDATE SET searches = timing.searches + excluded.searches
"""


def save() -> None:
    if counts := latency.drain():
        for (project_id, under_ms), searches in counts.items():
            sql.run(_ADD, [under_ms, searches, project_id])
        SearchTiming.objects.filter(hour__lt=now() - KEPT).delete()


def keep_saving() -> None:
    def loop() -> None:
        while True:
            time.sleep(SAVE_EVERY_SECONDS)
            # A plot can spare the samples of an outage.
            with suppress(DatabaseError):
                save()
            connection.close()

    threading.Thread(target=loop, name="timings", daemon=True).start()


def histograms(timings: QuerySet[SearchTiming]) -> dict[datetime, dict[float, int]]:
    by_hour: dict[datetime, dict[float, int]] = defaultdict(dict)
    for hour, under_ms, searches in timings.values_list("hour", "under_ms").annotate(Sum("searches")):
        by_hour[hour][under_ms] = searches
    return by_hour


def percentile(histogram: dict[float, int], share: float) -> float | None:
    bounds, wanted = sorted(histogram), share * sum(histogram.values())
    so_far = accumulate(histogram[bound] for bound in bounds)
    return next((bound for bound, count in zip(bounds, so_far, strict=True) if count >= wanted), None)
