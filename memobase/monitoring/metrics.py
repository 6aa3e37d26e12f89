"""Prometheus metrics. No label names a project or a user."""

import os
from collections.abc import Iterator, Mapping

from django.db.models import Sum
from prometheus_client import REGISTRY, CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from memobase.models import Usage
from memobase.monitoring import backlog

USAGE = {
    "inserts": ("memobase_inserts", "Blobs recorded"),
    "calls": ("memobase_model_calls", "Calls to the language model"),
    "input_tokens": ("memobase_model_input_tokens", "Tokens sent to the language model"),
    "output_tokens": ("memobase_model_output_tokens", "Tokens received from the language model"),
}


class DatabaseCollector(Collector):
    def collect(self) -> Iterator[Metric]:
        queues = backlog.queues()
        for field, description in (
            ("ready", "Jobs that wait for a worker"),
            ("failing", "Jobs whose last attempt failed"),
            ("wait_seconds", "How long the oldest ready job has waited"),
        ):
            values = {kind: getattr(queue, field) for kind, queue in queues.items()}
            yield _gauge(f"memobase_jobs_{field}", description, "kind", values)
        yield _gauge("memobase_blobs", "Blobs that are not distilled yet", "status", backlog.unfinished_blobs())
        yield GaugeMetricFamily("memobase_unembedded", "Passages that await a vector", backlog.unembedded())
        yield GaugeMetricFamily("memobase_workers", "Worker clusters seen lately", backlog.live_workers())
        totals = Usage.objects.aggregate(**{name: Sum(field, default=0) for field, (name, _) in USAGE.items()})
        for name, description in USAGE.values():
            yield CounterMetricFamily(name, description, totals[name])


def exposition() -> bytes:
    registry = CollectorRegistry()
    registry.register(DatabaseCollector())
    # `serve` sets the folder through which its web processes add up their counts.
    registry.register(MultiProcessCollector(None) if "PROMETHEUS_MULTIPROC_DIR" in os.environ else REGISTRY)
    return generate_latest(registry)


def _gauge(name: str, description: str, label: str, values: Mapping[str, float]) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(name, description, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge
