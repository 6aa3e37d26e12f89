"""Batches that are not worth a call: greetings, thanks, and what the user has said before in the very same words.

Similarity never proves a repeat ("3pm" and "4pm" are nearly one vector), so only equal words count.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from uuid import UUID

from django.db.models import Exists, OuterRef

from blobs.models import Message
from memobase import sql
from memobase.models import EndUser
from memobase.text import one_line
from profiles import store
from profiles.distill import wording
from profiles.distill.ended import time_said
from profiles.distill.findings import Distillation, Finding
from profiles.models import Memory, MemoryVersion, Source
from profiles.recall.periods import mentions
from profiles.recall.words import telling_words

# How many of the user's messages are searched for a repeat, and the longest message that may be one.
LOOK_BACK, MAX_TOKENS = 500, 200
# An assistant's reply to a greeting is this short. One that is longer may tell the user something.
COURTESY_TOKENS = 40
# A reply with no more telling words than this means little without its question.
SHORT_ANSWER_WORDS = 4

_BEFORE = f"""
    SELECT id FROM (
        SELECT id, seq, namespace, session FROM blobs_message
        WHERE user_id = %s AND seq < %s AND role IN ('user', 'assistant') ORDER BY seq DESC LIMIT {LOOK_BACK}
    ) recent
    WHERE namespace = %s AND session = %s ORDER BY seq DESC LIMIT 1
"""  # noqa: S608
_READ_BY_A_MODEL = f"""
    SELECT s.id, s.speaker, s.text
    FROM (SELECT * FROM blobs_message WHERE user_id = %s AND role = 'user' ORDER BY seq DESC LIMIT {LOOK_BACK}) s
    JOIN profiles_eventblob l ON l.blob_id = s.blob_id
    JOIN profiles_userevent e ON e.id = l.event_id
    WHERE s.namespace = %s AND s.tokens <= {MAX_TOKENS} AND e.distilled ORDER BY s.seq
"""  # noqa: S608


def message_before(message: Message) -> Message | None:
    for (pk,) in sql.run(_BEFORE, [message.user_id, message.seq, message.namespace, message.session]):
        return Message.objects.filter(pk=pk).select_related("blob").defer("blob__data", "blob__meta").first()
    return None


def with_open_questions(messages: Sequence[Message]) -> list[Message]:
    """A batch that starts with "yes" also gets the question, which ended the batch before."""
    started, completed = set(), []
    for message in messages:
        if message.role in ("user", "assistant") and message.session not in started:
            started.add(message.session)
            question = message_before(message) if _is_short_answer(message) else None
            if question and question.role == "assistant" and not question.muted and _is_open_question(question):
                completed.append(question)
        completed.append(message)
    return completed


def _is_open_question(message: Message) -> bool:
    return message.tokens <= 5 * MAX_TOKENS and wording.asks_something(message.text)


def _is_short_answer(message: Message) -> bool:
    return (
        message.role == "user"
        and message.tokens <= COURTESY_TOKENS
        and len(telling_words(message.text)) <= SHORT_ANSWER_WORDS
        and not (wording.is_pleasantry(message.text) or wording.only_asks(message.text))
    )


def without_a_call(user: EndUser, namespace: str, messages: Sequence[Message]) -> Distillation | None:
    """What the batch amounts to, if it holds no news. Repeats confirm the memories that they gave the first time."""
    judge = _Judge(user, namespace, Distillation())
    before: dict[str, Message] = {}
    for message in messages:
        if message.role in ("system", "developer"):
            continue
        if not judge.is_no_news(message, before.get(message.session)):
            return None
        before[message.session] = message
    return judge.result


def _same_words(text: str) -> str:
    """Signs inside a text stay, because "-5" is not "5"."""
    return one_line(text).casefold().rstrip(".!。！ ")


@dataclass
class _Judge:
    user: EndUser
    namespace: str
    result: Distillation

    @cached_property
    def said_before(self) -> dict[tuple[str, str], UUID]:
        """The latest message with each wording that a model has read."""
        read = sql.run(_READ_BY_A_MODEL, [self.user.pk, self.namespace], binary=True)
        return {(speaker, _same_words(text)): pk for pk, speaker, text in read}

    def is_no_news(self, message: Message, before: Message | None) -> bool:
        if message.role != "user":
            return message.role == "assistant" and _is_courtesy(message, before)
        if message.tokens > MAX_TOKENS:
            return False
        if wording.is_pleasantry(message.text):
            return True
        if wording.is_assent(message.text):
            before = before or message_before(message)
            if before is None or _is_closed(before):
                return True
            return not (wording.affirms(message.text) or wording.awaits_assent(before.text) or not before.text)
        return self._is_repeat(message, before)

    def _is_repeat(self, message: Message, before: Message | None) -> bool:
        first_id = self.said_before.get((message.speaker, _same_words(message.text)), message.pk)
        if first_id == message.pk or (first := Message.objects.filter(pk=first_id).first()) is None:
            return False
        yielded = Memory.objects.filter(user=self.user, kind__in=store.FACT_KINDS, sources__message=first)
        memories = list(yielded)
        if not memories:
            return wording.only_asks(message.text)
        before = (before or message_before(message)) if _is_short_answer(message) else None
        answers = before is not None and wording.asks_something(before.text)
        if answers or _names_another_day(message, first) or len(memories) != self._still_as_said(first, memories):
            return False
        for memory in memories:
            draft = Memory(said_at=time_said(message))
            self.result.findings.append(Finding("confirm", draft, [message], memory.pk))
            self.result.shown[memory.pk] = memory.version
        return True

    def _still_as_said(self, first: Message, memories: list[Memory]) -> int:
        """After Lisbon and then Porto, "I live in Lisbon" is news again."""
        later = Source.objects.filter(memory=OuterRef("pk"), worded=True, message__seq__gt=first.seq)
        edits = MemoryVersion.objects.filter(memory=OuterRef("pk"), reason__in=["edited", "late"])
        rows = Memory.objects.filter(pk__in=[memory.pk for memory in memories], namespace=self.namespace).for_model()
        return rows.exclude(Exists(later)).exclude(Exists(edits)).filter(expiry_is_firm=False).count()


def _names_another_day(message: Message, first: Message) -> bool:
    def days(said: Message) -> list[object]:
        return [mention.readings for mention in mentions(said.text, said.at.astimezone(message.user.zone).date())]

    return days(message) != days(first)


def _is_closed(message: Message) -> bool:
    """Whether it is small talk itself, so that even a "yes" after it agrees to nothing."""
    return message.tokens <= MAX_TOKENS and bool(message.text) and wording.is_assent(message.text)


def _is_courtesy(reply: Message, to: Message | None) -> bool:
    """It answers small talk briefly, or a question that was answered before."""
    if to is None or to.role != "user":
        return _is_closed(reply)
    return wording.only_asks(to.text) or (reply.tokens <= COURTESY_TOKENS and not any(map(str.isdigit, reply.text)))
