"""Memobase's context: profile rows, then gists, in a frame or the caller's template."""

from string import Formatter
from uuid import UUID

from pydantic import Field

from blobs.v1 import V1Message
from buffer.v1 import gists
from buffer.v1.gists import Gist
from memobase.access import Access
from memobase.api.v1.wire import Errno
from memobase.conf import config
from memobase.models import EndUser
from memobase.tokens import count_tokens
from profiles.rules import language_of
from profiles.v1 import filters
from profiles.v1.rows import rows_of

FRAMES = {
    "en": """---
# Memory
Bring up these memories only when the user's request calls for them.
## User Current Profile:
{profile_section}

## Past Events:
{event_section}
---
""",
    "zh": """---
# 记忆
仅当用户的请求需要时，才提起以下记忆。
## 用户当前状态：
{profile_section}

## 过去事件：
{event_section}
---
""",
}
PLACEHOLDERS = ("profile_section", "event_section")
# Each one repeats a whole section, so a short template could otherwise ask for gigabytes.
MAX_PLACEHOLDERS = 100
MESSAGES_IN_QUERY = 3


class ContextQuery(filters.TopicFilters):
    max_token_size: int = Field(1000, description="For the two sections. The frame is not counted.")
    profile_event_ratio: float = Field(0.6, description="The profile's share of that.")
    chats_str: str | None = Field(None, description="Messages, as JSON. The last three are searched for.")
    event_similarity_threshold: float = 0.2
    time_range_in_days: int = 180
    full_profile_and_only_search_event: bool = Field(True, description="With false, the model picks profile rows.")
    fill_window_with_events: bool = False
    require_event_summary: bool = Field(False, description="Has no effect.")
    customize_context_prompt: str | None = Field(None, description="May hold {profile_section} and {event_section}.")


def context_of(access: Access, user: EndUser, query: ContextQuery) -> str:
    chats = filters.read_chats(query.chats_str)
    if not 0 < query.profile_event_ratio <= 1:
        raise Errno(500, "profile_event_ratio must be above 0 and at most 1.")
    template = query.customize_context_prompt
    frame = FRAMES[language_of(user.project) or "en"] if template is None else _checked(template)
    total = min(max(query.max_token_size, 0), 2**31)
    profile_budget = int(total * query.profile_event_ratio)

    every_row = rows_of(user)
    rows = [row for row in every_row if not row.private]
    if profile_budget and not query.full_profile_and_only_search_event:
        rows = filters.picked_for(user, rows, chats)
    rows = filters.by_topic(rows, query)
    shown = filters.by_tokens(rows, profile_budget) if profile_budget else []
    profile = "- " + "\n- ".join(row.line for row in shown) if profile_budget else ""

    used = count_tokens(profile)
    budget = total - (used if query.fill_window_with_events else max(used, profile_budget))
    # A row that only the budget kept out may come back as a gist, if the chat is about it.
    settled = {row.id for row in every_row} - {row.id for row in rows[len(shown) :]}
    found = _gists(access, user, query, chats, settled) if budget > 0 else []
    events = "\n".join(gist.line for gist in filters.within(found, (gist.tokens for gist in found), budget))
    return frame.format(profile_section=profile, event_section=events)


def _checked(template: str) -> str:
    """`str.format` could also read attributes and pad to any width. Only substitution is allowed."""
    try:
        fields = [field[1:] for field in Formatter().parse(template) if field[1] is not None]
    except ValueError:
        raise Errno(500, "customize_context_prompt has a lone brace. Write a literal one twice.") from None
    if any(name not in PLACEHOLDERS or spec or conversion for name, spec, conversion in fields):
        raise Errno(500, "customize_context_prompt may hold only {profile_section} and {event_section}.")
    if len(fields) > MAX_PLACEHOLDERS:
        raise Errno(500, f"customize_context_prompt may hold at most {MAX_PLACEHOLDERS} placeholders.")
    return template


def _gists(
    access: Access, user: EndUser, query: ContextQuery, chats: list[V1Message], settled: set[UUID]
) -> list[Gist]:
    since = gists.days_ago(query.time_range_in_days)
    if not chats or not config.enable_event_embedding:
        return gists.newest_gists(user, since)
    text = "\n".join(message.content for message in chats[-MESSAGES_IN_QUERY:])
    found = gists.matching_gists(access, user, text, limit=gists.NEWEST, since=since, threshold=None)
    close = [g for g in found if g.similarity > (query.event_similarity_threshold if g.has_vector else 0)]
    if not any(gist.has_vector for gist in found):
        # The embedder is down or behind, and words alone miss much. The newest are the next best guess.
        close += gists.newest_gists(user, since)
    return list({gist.id: gist for gist in close if gist.id not in settled}.values())[: gists.NEWEST]
