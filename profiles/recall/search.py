"""Search: read the query, rank the user's mirror, then fetch the text of the best."""

from contextlib import suppress
from datetime import datetime, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from django.utils.timezone import now

from memobase.access import Access
from memobase.conf import config
from memobase.embeddings import EmbeddingError, Vector, get_embedder, get_reranker
from memobase.errors import SetupError, Unavailable
from memobase.latency import timed
from memobase.models import EndUser
from profiles.recall import hits
from profiles.recall.embedding import note_other_width
from profiles.recall.feedback import new_search_id
from profiles.recall.found import Found, fetch
from profiles.recall.mirrors import current_mirror
from profiles.recall.query import read_query
from profiles.recall.ranking import WEIGHTS, Ranked, rank
from profiles.recall.schemas import Result, SearchRequest, SearchResponse
from profiles.recall.scope import Scope

RERANKED = 32
_EMBEDDED_CHARACTERS = 2000
# The cross-encoder's time grows with what it reads.
_RERANKED_QUERY_CHARACTERS, _RERANKED_TEXT_CHARACTERS = 300, 600


class Match(NamedTuple):
    item: Found
    ranked: Ranked


@timed
def search(
    access: Access,
    user: EndUser,
    request: SearchRequest,
    *,
    min_similarity: float | None = None,
    events_only: bool = False,
    created_since: datetime | None = None,
    is_recall: bool = True,
) -> SearchResponse:
    """`min_similarity` keeps cosines strictly above it, and matches by words that have no usable vector.

    `events_only` keeps the memories that came with an event, which v1 calls gists.
    """
    zone = zone_of(user, request.timezone)
    scope = Scope(
        access.for_recall(request.namespaces),
        layers=request.layers,
        types=request.types,
        since=_aware(request.since, zone),
        until=_aware(request.until, zone),
        as_of=_aware(request.as_of, zone),
        include_archived=request.include_archived,
        created_since=created_since,
        only=(lambda shelf: shelf.has_event and shelf.kind == "note") if events_only else None,
    )
    matches = find(
        user, request.query, scope, zone=zone, limit=request.limit, rerank=request.rerank, min_similarity=min_similarity
    )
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
    rerank = config.rerank if rerank is None else rerank
    ranking = _rank(user, text, scope, zone, max(limit, RERANKED) if rerank else limit, min_similarity)
    items = fetch(scope.access, user, [ranked.entry_id for ranked in ranking])
    matches = [Match(items[ranked.entry_id], ranked) for ranked in ranking if ranked.entry_id in items]
    return (_reranked(text, matches[:RERANKED]) + matches[RERANKED:] if rerank else matches)[:limit]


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


def _reranked(text: str, matches: list[Match]) -> list[Match]:
    """The cross-encoder knows nothing of neighbours or dates, so its verdict is added to the score, not put for it."""
    passages = [f"{item.speaker}: {item.content}" if item.speaker else item.content for item, _ in matches]
    try:
        pairs = [(text[:_RERANKED_QUERY_CHARACTERS], passage[:_RERANKED_TEXT_CHARACTERS]) for passage in passages]
        logits = [float(get_reranker().run(pair)[0]) for pair in pairs] if get_reranker().reads(text) else []
    except SetupError as error:
        raise Unavailable(f"rerank: {error}") from None
    if not logits:
        return matches
    # Counted from the lowest, so that none falls below a result that was not reranked.
    gains = [WEIGHTS["reranker"] * (logit - min(logits)) for logit in logits]
    rescored = [
        Match(item, ranked._replace(score=ranked.score + gain, shares=[*ranked.shares[:-1], gain]))
        for (item, ranked), gain in zip(matches, gains, strict=True)
    ]
    return sorted(rescored, key=lambda match: -match.ranked.score)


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
