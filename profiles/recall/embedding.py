"""The jobs that give index entries their vectors."""

import secrets
from collections.abc import Sequence
from contextlib import suppress

from django.db.models import Q, QuerySet

from memobase import jobs, sql
from memobase.changes import writing
from memobase.embeddings import Embedder, EmbeddingError, ServerFault, Vector, get_embedder
from memobase.errors import NotFound
from memobase.models import EndUser
from profiles.models import IndexEntry
from profiles.models.index import VECTOR_WIDTH
from profiles.recall import vectors
from profiles.recall.indexing import EMBED_JOB
from profiles.recall.mirror import Mirror
from profiles.recall.mirrors import ENTRIES_WITH_ITEMS, id_array

# A turn of about 0.2 s for a local model, after which other users go first.
BATCH = 96
_SWEEP_PAGE = 5000
# Most outages are over sooner. After this many failures in a row, one of the texts may be the cause.
SUSPECT_AFTER_FAILURES = 5
# An overloaded endpoint lets some calls through, so one failure beside one good answer proves nothing.
_TRIES_ALONE = 4
# Marks entries that were passed over while embeddings were switched off.
_SWITCHED_OFF = "off"

_PENDING = f"""
    SELECT e.id, substr(coalesce(s.text, v.content, m.content), e.start + 1, e."end" - e.start)
    FROM {ENTRIES_WITH_ITEMS}
    WHERE e.id = ANY(ARRAY(
        SELECT id FROM profiles_indexentry WHERE user_id = %s AND embedder = '' ORDER BY id DESC LIMIT {BATCH}
    ))
"""  # noqa: S608
_STORE = """
    UPDATE profiles_indexentry SET embedder = %(embedder)s, revision = %(revision)s,
        vector = (%(vectors)b::text[])[array_position(%(ids)s::bigint[], id)]::halfvec
    WHERE id = ANY(%(ids)s::bigint[])
"""


def embed_pending(lease: jobs.Lease) -> float | None:
    """Queues up again behind other users if more are waiting."""
    return 0 if embed_newest(lease.user, is_suspect=lease.failures >= SUSPECT_AFTER_FAILURES) else None


def embed_newest(user: EndUser, *, is_suspect: bool = False) -> bool:
    """Embed one batch, and say whether more may be waiting. Two callers at once only store the same vectors twice."""
    pending = sql.run(_PENDING, [user.pk])
    if not pending:
        return False
    embedder = get_embedder()
    made = _embed(embedder, [text for _, text in pending], is_suspect) if embedder else [None] * len(pending)
    store_vectors(user, [entry_id for entry_id, _ in pending], made, embedder.name if embedder else _SWITCHED_OFF)
    return len(pending) == BATCH


def store_vectors(user: EndUser, entry_ids: list[int], made: Sequence[Vector | None], embedder_name: str) -> None:
    literals = [None if vector is None else vectors.as_literal(vector) for vector in made]
    params = {"vectors": literals, "ids": id_array(entry_ids), "embedder": embedder_name}
    with writing(user) as write:
        sql.run(_STORE, params | {"revision": write.revision})


def requeue_outdated(lease: jobs.Lease) -> None:
    """Queue every entry whose vector came from another embedder, or has another width. Runs when a worker starts."""
    embedder = get_embedder()
    if embedder is None:
        return
    _requeue(_other_than(embedder.name, "embedder"))
    its_own = Q(embedder=embedder.name)
    if _embedded(its_own & Q(width__gt=0)).exists() and (sample := _embed(embedder, ["test"])[0]) is not None:
        _requeue(its_own & _other_than(len(sample), "width"))


def note_other_width(mirror: Mirror) -> None:
    """An endpoint can swap the model behind a name while we run. The width of its vectors gives that away."""
    if mirror.has_vectors_of_another_width:
        mirror.has_vectors_of_another_width = False
        jobs.schedule("reembed")


def _embed(embedder: Embedder, texts: list[str], is_suspect: bool = False) -> list[Vector | None]:
    try:
        return _sift(embedder, texts) if is_suspect else embedder.embed_passages(texts)
    except EmbeddingError as error:
        raise jobs.Postponed(str(error)) from None


def _sift(embedder: Embedder, texts: list[str]) -> list[Vector | None]:
    """Halve the texts until one keeps failing alone while harmless ones pass. That one goes without a vector."""
    for _ in range(_TRIES_ALONE if len(texts) == 1 else 1):
        with suppress(ServerFault):
            return embedder.embed_passages(texts)
        # Raises in an outage. It is new each time, or a gateway's cache could answer it.
        embedder.embed_passages([f"Check {secrets.randbelow(10**6)}"])
    half = len(texts) // 2
    return _sift(embedder, texts[:half]) + _sift(embedder, texts[half:]) if half else [None]


def _other_than(value: object, field: str) -> Q:
    """As two ranges, which an index can find."""
    return Q((f"{field}__lt", value)) | Q((f"{field}__gt", value))


def _embedded(condition: Q) -> QuerySet[IndexEntry]:
    return IndexEntry.objects.alias(width=VECTOR_WIDTH).filter(condition, embedder__gt="")


def _requeue(outdated: Q) -> None:
    entries = _embedded(outdated)
    for user in EndUser.objects.filter(pk__in=entries.values("user"), deleted_at=None).iterator():
        # Under the user's lock like every write to entries, and a page at a time so that it is not held for long.
        with suppress(NotFound):
            while page := list(entries.filter(user=user).values_list("pk", flat=True)[:_SWEEP_PAGE]):
                with writing(user) as write:
                    IndexEntry.objects.filter(pk__in=page).update(embedder="", vector=None, revision=write.revision)
                    jobs.schedule(EMBED_JOB, user.pk)
