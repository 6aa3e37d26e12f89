"""Search: read the query, rank the user's mirror, then fetch the text of the best."""

from contextlib import suppress
from datetime import datetime, tzinfo
from zoneinfo import ZoneInfo

import numpy as np
from django.utils.timezone import now

from memobase.access import Access
from memobase.conf import config
from memobase.embeddings import EmbeddingError, Vector, get_embedder
from memobase.latency import timed
from memobase.models import EndUser
from profiles.recall import hits
from profiles.recall.embedding import note_other_width
from profiles.recall.feedback import new_search_id
from profiles.recall.found import Found, Match, fetch
from profiles.recall.mirrors import current_mirror
from profiles.recall.query import read_query
from profiles.recall.ranking import WEIGHTS, Ranked, rank
from profiles.recall.reranking import RERANKED, reranked
from profiles.recall.schemas import Result, SearchRequest, SearchResponse
from profiles.recall.scope import Scope

_EMBEDDED_CHARACTERS = 2000


@timed
def search(access: Access, user: EndUser, request: SearchRequest, *, is_recall: bool = True) -> SearchResponse:
    """Unless it `is_recall`, the search does not count as a use of what it finds."""
    zone = zone_of(user, request.timezone)
    scope = Scope(
        access.for_recall(request.namespaces),
        layers=request.layers,
        types=request.types,
        since=_aware(request.since, zone),
        until=_aware(request.until, zone),
        as_of=_aware(request.as_of, zone),
        include_archived=request.include_archived,
    )
    matches = find(user, request.query, scope, zone=zone, limit=request.limit, rerank=request.rerank)
    if is_recall:
        hits.record(user, [match.item for match in matches if match.ranked.is_relevant])
    return SearchResponse(id=new_search_id(user), results=[_result(*match, request.explain) for match in matches])


def find(
    user: EndUser,
    text: str,
    scope: Scope,
    *,
    zone: tzinfo,
    limit: int,
    rerank: bool | None = None,
    min_similarity: float | None = None,
) -> list[Match]:
    """`min_similarity` keeps cosines strictly above it, and matches by words that have no usable vector."""
    rerank = config.rerank if rerank is None else rerank
    ranking = _rank(user, text, scope, zone, max(limit, RERANKED) if rerank else limit, min_similarity)
    items = fetch(scope.access, user, [ranked.entry_id for ranked in ranking])
    matches = [Match(items[ranked.entry_id], ranked) for ranked in ranking if ranked.entry_id in items]
    if rerank:
        lead_ins = fetch(scope.access, user, [match.ranked.previous_id for match in matches[:RERANKED]])
        matches = reranked(text, matches, lead_ins)
    return matches[:limit]


def zone_of(user: EndUser, requested: str | None) -> tzinfo:
    return ZoneInfo(requested) if requested else user.zone


def _rank(
    user: EndUser, text: str, scope: Scope, zone: tzinfo, limit: int, min_similarity: float | None
) -> list[Ranked]:
    moment, mirror = now(), current_mirror(user)
    with mirror.lock:
        visible = scope.visible(mirror, moment)
        query = read_query(
            text,
            (scope.as_of or moment).astimezone(zone),
            mirror.speakers,
            lambda speakers: any(np.any(visible & (mirror["speaker"] == speaker)) for speaker in speakers),
        )
        if not (query.words or query.times) or not visible.any():
            return []
        has_vectors, revision = mirror.width is not None, mirror.revision
    # The embedder may be a network call away, so the mirror is not held meanwhile.
    vector = _embed(query.topic) if has_vectors else None
    if vector is not None and len(vector) != mirror.width:
        mirror, revision = current_mirror(user, len(vector)), -1
    with mirror.lock:
        note_other_width(mirror)
        if mirror.revision != revision:
            visible = scope.visible(mirror, moment)
        wanted = scope.wanted(mirror, visible)
        return rank(mirror, query, vector, visible=visible, wanted=wanted, limit=limit, min_similarity=min_similarity)


def _embed(topic: str) -> Vector | None:
    if embedder := get_embedder():
        # Search then goes by words. The embed job meets the same failure, and reports it.
        with suppress(EmbeddingError):
            return embedder.embed_query(topic[:_EMBEDDED_CHARACTERS])
    return None


def _aware(moment: datetime | None, zone: tzinfo) -> datetime | None:
    return moment.replace(tzinfo=zone) if moment and not moment.tzinfo else moment


def _result(item: Found, ranked: Ranked, explain: bool) -> Result:
    shares = zip(WEIGHTS, ranked.shares, strict=True)
    return Result(
        id=item.id,
        layer=item.layer,
        content=item.content,
        namespace=item.namespace,
        at=item.at,
        score=round(ranked.score, 4),
        similarity=ranked.similarity and round(ranked.similarity, 6),
        matched_words=ranked.word_share > 0,
        speaker=item.speaker,
        session=item.session or None,
        type=item.type,
        explain={name: round(share, 4) for name, share in shares if share} if explain else None,
    )
