"""Counts whose cost does not grow with the table."""

import json
from functools import cached_property
from typing import Any

from django.core.paginator import Paginator
from django.db.models import QuerySet

EXACT_UP_TO = 10_000


class Estimate(int):
    """PostgreSQL's own guess, to two digits."""

    is_estimate = True


def count(rows: QuerySet[Any]) -> int:
    rows = rows.order_by().values("pk")
    exact = rows[: EXACT_UP_TO + 1].count()
    if exact <= EXACT_UP_TO:
        return exact
    planned = json.loads(rows.explain(format="json"))[0]["Plan"]["Plan Rows"]
    return Estimate(float(f"{max(planned, exact):.2g}"))


class BoundedPaginator(Paginator):
    """Pages end where exact counting does. Filters reach what lies beyond."""

    template_name = "console/parts/pagination.html"

    @cached_property
    def count(self) -> int:
        assert isinstance(self.object_list, QuerySet)
        return count(self.object_list)

    @cached_property
    def num_pages(self) -> int:
        return min(super().num_pages, EXACT_UP_TO // self.per_page)
