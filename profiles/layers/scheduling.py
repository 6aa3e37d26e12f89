"""Asking for the layers' jobs, inside the write that gives them something to do."""

from collections.abc import Iterable

from memobase import jobs
from memobase.changes import Write
from memobase.conf import config
from profiles.models import Kind, Memory

SCENES, PERSONA, TIDY = "scenes", "persona", "tidy"


def schedule(kind: str, user_id: int, namespace: str) -> None:
    """The job decides for itself whether enough has changed to be worth a call."""
    if config.has_llm:
        jobs.schedule(kind, user_id, namespace, delay=config.layers_delay)


def note_change(write: Write, memory: Memory, *, by_model: bool) -> None:
    """The scenes job passes the news on to the persona's."""
    if memory.kind in (Kind.NOTE, Kind.PROFILE, Kind.SCENE) and not memory.audience:
        schedule(SCENES, write.user.pk, memory.namespace)
    if memory.kind == Kind.PROFILE and by_model:
        schedule(TIDY, write.user.pk, memory.namespace)


def schedule_rebuild(write: Write, memories: Iterable[Memory]) -> None:
    """Have the hidden scenes and personas among these written again at once, from the sources that they have left."""
    job_of: dict[str, str] = {Kind.SCENE: SCENES, Kind.PERSONA: PERSONA}
    for kind, namespace in {(memory.kind, memory.namespace) for memory in memories if memory.kind in job_of}:
        jobs.schedule(job_of[kind], write.user.pk, namespace)
