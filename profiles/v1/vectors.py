"""Memobase embeds before it answers, so its callers search by meaning straight after a write that they waited for."""

import time

from memobase import jobs
from memobase.embeddings import get_embedder
from memobase.embeddings.remote import RemoteEmbedder
from memobase.models import EndUser
from profiles.recall.indexing import EMBED_JOB

MAX_WAIT_SECONDS = 3


def await_vectors(user: EndUser) -> None:
    """A slow or failing embedder is not waited for: until it answers, the new rows are found by their words."""
    deadline = time.monotonic() + MAX_WAIT_SECONDS
    # A remote call could outlast the deadline, so it is left to the workers.
    may_embed_here = not isinstance(get_embedder(), RemoteEmbedder)
    while time.monotonic() < deadline and user.index_entries.filter(embedder="").exists():
        if user.jobs.filter(kind=EMBED_JOB, failures__gt=0).exists():
            return
        if may_embed_here and (lease := jobs.claim(EMBED_JOB, user.pk)):
            jobs.run(lease)
        else:
            time.sleep(0.01)
