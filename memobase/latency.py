"""How long searches take, by project. Counted in memory, so that the read path writes nothing."""

import threading
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

from memobase.access import Access

Params = ParamSpec("Params")
Result = TypeVar("Result")

# From 1 ms to a minute. Each is 19% above the last, which bounds the error of a percentile.
BOUNDS_MS = [round(2 ** (step / 4), 2) for step in range(65)]

_counts: Counter[tuple[str, float]] = Counter()
_lock = threading.Lock()


def timed(read: Callable[Concatenate[Access, Params], Result]) -> Callable[Concatenate[Access, Params], Result]:
    @wraps(read)
    def counted(access: Access, /, *args: Params.args, **kwargs: Params.kwargs) -> Result:
        started = time.perf_counter()
        result = read(access, *args, **kwargs)
        step = bisect_left(BOUNDS_MS, (time.perf_counter() - started) * 1000, hi=len(BOUNDS_MS) - 1)
        with _lock:
            _counts[access.project.pk, BOUNDS_MS[step]] += 1
        return result

    return counted


def drain() -> dict[tuple[str, float], int]:
    """The searches since the last call, by project id and the bound that they stayed under."""
    with _lock:
        counts = dict(_counts)
        _counts.clear()
    return counts
