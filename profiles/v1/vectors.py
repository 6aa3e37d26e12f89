"""Memobase embeds before it answers, so its callers search by meaning straight after a write that they waited for."""

import time
from contextlib import suppress

from memobase import jobs
from memobase.embeddings import get_embedder
from memobase.embeddings.remote import RemoteEmbedder
from memobase.models import EndUser
from profiles.recall.embedding import embed_newest
from profiles.recall.indexing import EMBED_JOB

MAX_WAIT_SECONDS = 3


def await_vectors(user: EndUser) -> None:
    """A slow or failing embedder is not waited for: until it answers, the new rows are found by their words."""
    deadline = time.monotonic() + MAX_WAIT_SECONDS
    # A remote call could outlast the deadline, so it is left to the workers.
    step = _wait_for_workers if isinstance(get_embedder(), RemoteEmbedder) else embed_newest
    with suppress(jobs.Postponed):
        while step(user) and time.monotonic() < deadline:
            pass


def _wait_for_workers(user: EndUser) -> bool:
    """Whether it is worth waiting on."""
    time.sleep(0.01)
    is_failing = user.jobs.filter(kind=EMBED_JOB, failures__gt=0).exists()
    return not is_failing and user.index_entries.filter(embedder="").exists()
