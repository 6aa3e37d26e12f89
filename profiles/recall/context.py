"""Choosing what an assistant should know for its next reply."""

import re
from collections.abc import Callable
from datetime import tzinfo

import numpy as np
from django.utils.timezone import now

from blobs.messages import text_of
from blobs.returned import without_context
from memobase.access import GLOBAL, Access
from memobase.latency import timed
from memobase.models import EndUser
from memobase.text import one_line
from profiles.distill.wording import is_pleasantry
from profiles.models import Kind, Memory
from profiles.recall import hits
from profiles.recall.feedback import new_search_id
from profiles.recall.found import Found, fetch
from profiles.recall.fragments import fragments_of
from profiles.recall.layout import Material, Section, lay_out
from profiles.recall.mirror import Shelf
from profiles.recall.mirrors import current_mirror
from profiles.recall.periods import mentions
from profiles.recall.query import asks_for_overview
from profiles.recall.ranking import foremost
from profiles.recall.schemas import MAX_RESULTS, Context, ContextItem, ContextRequest
from profiles.recall.scope import Scope
from profiles.recall.search import find, zone_of
from profiles.recall.words import telling_words

# A result this far below the best is left out, even if there is room for it.
SCORE_MARGIN = 7.5
# No line is shorter, which bounds how many are worth fetching.
_LINE_TOKENS = 16
# "And the second one?" says too little to search by, so the messages before it are added.
_ENOUGH_WORDS, _MESSAGES_BACK, _QUERY_CHARACTERS = 3, 4, 2000
_RECENT_MESSAGES = 20
# A short clause at the start of a text, as far as its punctuation.
_OPENING_CLAUSE = re.compile(r"([\w'’ ]{1,40})(?:[,.!?]+(?:\s+|$)|[，。！？]+|\W*$)")


@timed
def build_context(access: Access, user: EndUser, request: ContextRequest, *, is_recall: bool = True) -> Context:
    scope, zone = Scope(access.for_recall(request.namespaces)), zone_of(user, request.timezone)
    chat = [(message.role, text_of(message.as_stored())) for message in request.messages or ()]
    said = (request.query or "").strip() or _query_of(chat)
    query = _without_greeting(said)
    is_open = not said or asks_for_overview(query)
    limit = min(request.max_tokens // _LINE_TOKENS + 1, MAX_RESULTS)

    relevant = _relevant(user, query, scope, zone, limit, request.rerank) if query and not is_open else []
    wishes = [(lambda shelf: shelf.kind == Kind.PERSONA, limit), (_is_standing_fact, limit)]
    if is_open:
        wishes += [(lambda shelf: shelf.kind in (Kind.NOTE, Kind.SCENE), limit), (_is_message, _RECENT_MESSAGES)]
    items = relevant + _foremost(user, scope, wishes) + _summaries(scope.access, user, request.session)

    sections: dict[Section, list[Found]] = {section: [] for section in Section}
    for item in items:
        sections[_section_of(item)].append(item)
    fragments = fragments_of(scope.access, user, relevant)
    material = Material(sections, fragments, frozenset(telling_words(query)), known=[text for _, text in chat])
    text, tokens, shown = lay_out(material, request.max_tokens, zone)
    if is_recall:
        hits.record(user, shown)
    listed = [ContextItem.model_validate(item, from_attributes=True) for item in shown]
    return Context(id=new_search_id(user), context=text, tokens=tokens, items=listed)


def _query_of(chat: list[tuple[str, str]]) -> str:
    spoken = [text for role, text in chat if role in ("user", "assistant")][-_MESSAGES_BACK:]
    query = latest = ""
    while spoken and len(telling_words(query)) < _ENOUGH_WORDS and not asks_for_overview(query):
        latest = one_line(without_context(spoken.pop()[-10 * _QUERY_CHARACTERS :]))
        query = f"{_without_greeting(latest)} {query}".strip()[-_QUERY_CHARACTERS:]
    return query or latest


def _without_greeting(query: str) -> str:
    """A "hi" is near to every other greeting, and to whatever was said after those."""
    start = 0
    while clause := _OPENING_CLAUSE.match(query, start):
        text = clause[1]
        # "Today" is a pleasantry only in "How are you today?".
        if not is_pleasantry(text) or any(found.start == 0 for found in mentions(text, now().date())):
            break
        start = clause.end()
    return query[start:]


def _relevant(user: EndUser, query: str, scope: Scope, zone: tzinfo, limit: int, rerank: bool | None) -> list[Found]:
    matches = find(user, query, scope, zone=zone, limit=limit, rerank=rerank)
    matches = [match for match in matches if match.ranked.is_relevant]
    return [item for item, ranked in matches if ranked.score >= matches[0].ranked.score - SCORE_MARGIN]


def _is_standing_fact(item: Shelf | Found) -> bool:
    return item.kind == Kind.PROFILE or (item.kind == Kind.NOTE and item.namespace == GLOBAL)


def _is_message(shelf: Shelf) -> bool:
    return shelf.kind == "message"


def _section_of(item: Found) -> Section:
    if _is_standing_fact(item):
        return Section.FACTS
    by_kind = {"message": Section.MESSAGES, Kind.PERSONA: Section.PERSONA, Kind.SUMMARY: Section.SESSION}
    return by_kind.get(item.kind, Section.MEMORIES)


def _foremost(user: EndUser, scope: Scope, wishes: list[tuple[Callable[[Shelf], bool], int]]) -> list[Found]:
    """So many rows from the shelves of each wish, the important and the recent first."""
    mirror, moment, entry_ids = current_mirror(user), now(), []
    with mirror.lock:
        wishes = [(only, count) for only, count in wishes if any(map(only, mirror.shelves))]
        if not wishes:
            return []
        visible = scope.visible(mirror, moment)
        for only, count in wishes:
            rows = np.flatnonzero(Scope(scope.access, only=only).wanted(mirror, visible))
            entry_ids += mirror["id"][foremost(mirror, rows, moment, count)].tolist()
    return list(fetch(scope.access, user, list(dict.fromkeys(entry_ids))).values())


def _summaries(access: Access, user: EndUser, session: str | None) -> list[Found]:
    if not session:
        return []
    summaries = Memory.objects.current().filter(user=user, kind=Kind.SUMMARY, key=session, private=False)
    return [
        Found(*row) for row in access.visible(summaries).values_list("id", "kind", "content", "namespace", "said_at")
    ]
