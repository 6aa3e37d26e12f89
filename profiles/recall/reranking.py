"""A second opinion on the best results, from a cross-encoder that reads the query and each text together."""

from collections.abc import Mapping

from memobase.embeddings import get_reranker
from memobase.errors import SetupError, Unavailable
from profiles.recall.found import Found, Match
from profiles.recall.ranking import WEIGHTS, Ranked

RERANKED = 24
# The cross-encoder's time grows with what it reads.
_QUERY_CHARACTERS, _TEXT_CHARACTERS, _LEAD_IN_CHARACTERS, _SELF_CONTAINED_CHARACTERS = 300, 600, 160, 300
# Read only in context, any message that follows the answer would do as well as the answer.
_ALONE_SHARE = 0.3
# It judges a text's own words and meaning better than these signals do, but knows nothing of the others.
_REPLACED = ("words", "meaning")


def reranked(query: str, matches: list[Match], lead_ins: Mapping[int, Found]) -> list[Match]:
    """`lead_ins` holds the messages that came before these, without which a short reply means nothing."""
    best = matches[:RERANKED]
    try:
        if not best or not get_reranker().reads(query):
            return matches
        logits = [_judge(query, item, lead_ins.get(ranked.previous_id)) for item, ranked in best]
    except SetupError as error:
        raise Unavailable(f"rerank: {error}") from None
    verdicts = [(match, WEIGHTS["reranker"] * logit) for match, logit in zip(best, logits, strict=True)]
    # All are lifted alike, so that none falls below a result that was not reranked.
    lift = best[-1].ranked.score - min(_rescored(match.ranked, verdict).score for match, verdict in verdicts)
    rescored = [Match(match.item, _rescored(match.ranked, verdict + lift)) for match, verdict in verdicts]
    return sorted(rescored, key=lambda match: -match.ranked.score) + matches[RERANKED:]


def _judge(query: str, item: Found, lead_in: Found | None) -> float:
    text = _spoken(item.speaker, item.content)
    alone = _logit(query, text)
    if lead_in is None or len(text) > _SELF_CONTAINED_CHARACTERS:
        return alone
    in_context = _logit(query, f"{_spoken(lead_in.speaker, lead_in.content[-_LEAD_IN_CHARACTERS:])} {text}")
    return _ALONE_SHARE * alone + (1 - _ALONE_SHARE) * in_context


def _logit(query: str, text: str) -> float:
    return float(get_reranker().run((query[:_QUERY_CHARACTERS], text[:_TEXT_CHARACTERS]))[0])


def _spoken(speaker: str | None, text: str) -> str:
    return f"{speaker}: {text}" if speaker else text


def _rescored(ranked: Ranked, verdict: float) -> Ranked:
    shares = dict(zip(WEIGHTS, ranked.shares, strict=True)) | dict.fromkeys(_REPLACED, 0.0) | {"reranker": verdict}
    return ranked._replace(score=sum(shares.values()), shares=list(shares.values()))
