"""Facts that stopped being true after a batch was said, which an old chat must not bring back."""

from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

from blobs.models import Message
from memobase import sql
from memobase.models import EndUser
from profiles.models import Memory, MemoryVersion, State
from profiles.models.memories import MemoryQuerySet
from profiles.recall.words import telling_words
from profiles.store import FACT_KINDS

# So many of the latest are compared with a batch, and so many of those are shown to the model.
_COMPARED, _SHOWN = 1000, 5
# The model words most facts as "The user ...".
_SUBJECT = frozenset(telling_words("user 用户"))
_ANY_CHANGED = """
    SELECT FROM profiles_memory
    WHERE user_id = %(user)s AND kind IN ('note', 'profile') AND updated_at > %(since)s AND said_at > %(since)s
        AND version > 1
    LIMIT 1
"""


def time_said(message: Message) -> datetime:
    """A client with a fast clock must not outrank what is said after it."""
    return min(message.at, message.blob.created_at)


def open_facts(user: EndUser, namespace: str) -> MemoryQuerySet:
    """Current or archived."""
    facts = Memory.objects.filter(user=user, namespace=namespace, kind__in=FACT_KINDS, audience=[])
    return facts.exclude(state=State.HIDDEN)


def _is_latest(user: EndUser, moment: datetime) -> bool:
    """Whether nothing was learnt from later words. That is so for a live chat, which is spared the other queries."""
    return not sql.run(_ANY_CHANGED, {"user": user.pk, "since": moment})


def _changed_after(user: EndUser, namespace: str, moment: datetime) -> MemoryQuerySet:
    # The second condition follows from the first, and has an index.
    return open_facts(user, namespace).filter(said_at__gt=moment, updated_at__gt=moment, version__gt=1)


def ended_since(user: EndUser, namespace: str, messages: Sequence[Message]) -> list[Memory]:
    """Those that the messages may speak of, likeliest first. Only the model can tell a fact in other words."""
    if _is_latest(user, since := min(map(time_said, messages))):
        return []
    ended = _changed_after(user, namespace, since).filter(state=State.ARCHIVED)
    memories = list(ended.order_by("-said_at")[:_COMPARED])
    if not memories:
        return []
    said = set(telling_words("\n".join(message.text for message in messages if message.role == "user")))

    def share(memory: Memory) -> float:
        own = set(telling_words(memory.content)) - _SUBJECT
        return len(own & said) / max(len(own), 1)

    return sorted(filter(share, memories), key=share, reverse=True)[:_SHOWN]


def ended_wordings(user: EndUser, namespace: str, since: datetime) -> list[tuple[str, UUID, datetime]]:
    """The words that were retracted or replaced after `since`: whose they were, and when they ended."""
    if _is_latest(user, since):
        return []
    changed = _changed_after(user, namespace, since)
    replaced = MemoryVersion.objects.filter(memory__in=changed, namespace=namespace, audience=[], valid_to__gt=since)
    return [
        *changed.filter(state=State.ARCHIVED).values_list("content", "pk", "said_at"),
        *((words, pk, end) for words, pk, end in replaced.values_list("content", "memory", "valid_to") if end),
    ]
