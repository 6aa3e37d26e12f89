"""What `memobase doctor` looks at. Each finding that is not well says what to do."""

import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from memobase import llm, sql
from memobase.conf import config, ignored_settings
from memobase.embeddings import EmbeddingError, get_embedder
from memobase.errors import SetupError
from memobase.models import Job, Project
from memobase.monitoring import backlog

LOW_DISK_BYTES = 1_000_000_000
LONG_WAIT_SECONDS = 60
BUSY_SHARE_OF_CONNECTIONS = 0.8


@dataclass(frozen=True)
class Finding:
    subject: str
    state: Literal["ok", "note", "FAIL"]
    text: str
    advice: str = ""


def settings() -> Iterator[Finding]:
    if names := ignored_settings():
        yield Finding("settings", "note", f"Ignored: {', '.join(names)}.", "Check their spelling, or remove them.")
    for path in (Path(".env"), Path("config.yaml")):
        if path.exists() and path.stat().st_mode & 0o077:
            yield Finding("settings", "note", f"Other users can read {path}.", f"If it holds keys: chmod 600 {path}")


def database() -> Iterator[Finding]:
    [(version, vector, size, used, allowed, durable)] = sql.run(
        """SELECT split_part(current_setting('server_version'), ' ', 1),
                  (SELECT extversion FROM pg_extension WHERE extname = 'vector'),
                  pg_size_pretty(pg_database_size(current_database())),
                  (SELECT sum(numbackends) FROM pg_stat_database), current_setting('max_connections')::int,
                  current_setting('fsync') = 'on' AND current_setting('synchronous_commit') <> 'off'"""
    )
    yield Finding(
        "database", "ok", f"PostgreSQL {version}, pgvector {vector}, {size}, {used} of {allowed} connections."
    )
    if not durable:
        yield Finding(
            "database", "FAIL", "A crash can lose acknowledged writes.", "Turn on fsync and synchronous_commit."
        )
    if used > BUSY_SHARE_OF_CONNECTIONS * allowed:
        yield Finding("database", "note", "Few connections are left.", "Raise max_connections, or run fewer processes.")
    if not config.database_url and (free := shutil.disk_usage(config.data_dir).free) < LOW_DISK_BYTES:
        yield Finding(
            "database", "FAIL", f"Only {free / 1e6:.0f} MB of disk are free.", f"Make room for {config.data_dir}."
        )


def model(project: Project) -> Iterator[Finding]:
    if not config.has_llm:
        advice = "Set MEMOBASE_LLM_API_KEY or MEMOBASE_LLM_BASE_URL."
        yield Finding("model", "note", "None is set: messages are kept and searched, but not distilled.", advice)
        return
    for name in dict.fromkeys([config.best_llm_model, config.summary_llm_model or config.best_llm_model]):
        started = time.monotonic()
        try:
            llm.check(project, name)
        except llm.ModelUnavailable as error:
            advice = "Check llm_base_url, llm_api_key and the model's name. Waiting blobs resume by themselves."
            yield Finding("model", "FAIL", f"{name}: {error}", advice)
        else:
            yield Finding("model", "ok", f"{name} answered in {time.monotonic() - started:.1f} s.")


def embedder() -> Iterator[Finding]:
    try:
        chosen = get_embedder()
        vector = chosen.embed_query("Is the embedder working?") if chosen else None
    except (EmbeddingError, SetupError) as error:
        yield Finding("embedder", "FAIL", str(error), "Check the embedding settings. Meanwhile search goes by words.")
        return
    if chosen is None:
        yield Finding("embedder", "note", "Switched off: search goes by words alone.", "Unset enable_event_embedding.")
    elif vector is None:
        yield Finding("embedder", "note", f"{chosen.name} gave no vector for English.", "Check embedding_model.")
    else:
        yield Finding("embedder", "ok", f"{chosen.name}, {len(vector)} dimensions.")


def work() -> Iterator[Finding]:
    queues, blobs, workers = backlog.queues(), backlog.unfinished_blobs(), backlog.live_workers()
    if workers:
        yield Finding("workers", "ok", f"{workers} running.")
    else:
        yield Finding(
            "workers", "note", "None is running, so nothing is distilled or embedded.", "Run `memobase serve`."
        )
    waiting = blobs["idle"] + blobs["processing"]
    yield Finding("backlog", "ok", f"{waiting} blobs await a flush, {backlog.unembedded()} passages a vector.")
    for kind, queue in queues.items():
        if workers and queue.wait_seconds > LONG_WAIT_SECONDS:
            text = f"{queue.ready} {kind} jobs are ready; the oldest has waited {queue.wait_seconds:.0f} s."
            yield Finding("backlog", "note", text, "If that keeps growing, raise `serve --workers`.")
        if queue.failing and (job := Job.objects.filter(kind=kind, failures__gt=0).order_by("ready_at").first()):
            text = f"{queue.failing} {kind} jobs are failing: {job.error}"
            yield Finding("backlog", "FAIL", text, "Mend the cause. They are retried by themselves.")
    if blobs["failed"]:
        text = f"{blobs['failed']} blobs are parked as failed."
        yield Finding("backlog", "FAIL", text, "The console's buffer entries show each cause, and can retry them.")
