"""Why a memory that shares a query's words was not searched at all."""

from functools import reduce
from operator import or_

from django.db.models import Q

from memobase.access import Access
from memobase.models import EndUser
from profiles import reading
from profiles.models import Memory, State
from profiles.recall.words import telling_words

WORDS, CANDIDATES, SHOWN = 8, 200, 10


def left_out(caller: Access, user: EndUser, query: str, *, with_private: bool) -> list[tuple[Memory, str]]:
    """`caller` is already narrowed to the namespaces of the search."""
    words = [word for word in telling_words(query) if word.isalpha()][:WORDS]
    if not words:
        return []
    # A stem may end in a letter that its word lacks, as "allergi" does.
    alike = reduce(or_, (Q(content__icontains=word[:-1] if len(word) > 4 else word) for word in words))
    rows = reading.memories(Access(user.project), user).filter(alike).order_by("-created_at")
    candidates = (rows if with_private else rows.filter(private=False))[:CANDIDATES]
    return [(memory, reason) for memory in candidates if (reason := _reason(caller, memory))][:SHOWN]


def _reason(caller: Access, memory: Memory) -> str:
    if memory.state == State.ARCHIVED:
        return "It is archived."
    if memory.has_expired:
        return "It has expired."
    if memory.private:
        return "It is private, and private memories are never recalled."
    if not caller.sees(memory.namespace):
        return f"Its namespace, {memory.namespace}, is not among those searched."
    if not caller.sees(memory.namespace, memory.audience):
        return f"It is visible only to {', '.join(memory.visible_to)}."
    return ""
