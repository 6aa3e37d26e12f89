"""One turn of a proxied chat: the context that goes in, and what is recorded of it."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from pydantic import BaseModel, Field

from blobs.messages import ChatMessage, text_of
from buffer.recording import record
from memobase import idempotency, usage
from memobase.access import Access, Namespace
from memobase.credentials import authenticate
from memobase.errors import Problem
from memobase.idempotency import Outcome, digest
from memobase.models import EndUser
from memobase.text import ShortText, storable_json
from memobase.tokens import count_tokens
from profiles.recall.context import build_context
from profiles.recall.schemas import ContextRequest
from sync.proxy.replies import Reply

logger = logging.getLogger(__name__)

INSTRUCTION_ROLES = ("system", "developer")
# Context is chosen from the end of a chat, and leaves out what these messages already say.
RECENT_MESSAGES = 20


class ChatRequest(BaseModel):
    """The fields that we read. The upstream endpoint judges the rest."""

    messages: list[ChatMessage] = Field(min_length=1)
    user: str | None = None


class Options(BaseModel):
    """From the request's X-Memobase-* headers."""

    namespace: Namespace | None = None
    session: ShortText | None = None
    max_tokens: int = Field(1000, ge=1, le=100_000)


@dataclass
class Turn:
    access: Access
    user: EndUser
    history: list[dict[str, Any]]
    # None for a read-only token, which gets context and records nothing.
    namespace: str | None
    session: str
    context: str = ""

    def with_context(self, messages: list[Any]) -> Iterator[list[Any]]:
        """The chat to send, and then another for a template that takes only one system message.

        The context follows the app's instructions, so that the prefix that providers cache stays the same.
        """
        start = next((i for i, m in enumerate(self.history) if m["role"] not in INSTRUCTION_ROLES), len(messages))
        added = [{"role": "system", "content": self.context}] if self.context else []
        yield [*messages[:start], *added, *messages[start:]]
        if added and start:
            own = messages[start - 1].get("content") or ""
            as_part = {"type": "text", "text": self.context}
            content = [*own, as_part] if isinstance(own, list) else f"{own}\n\n{self.context}".lstrip()
            yield [*messages[: start - 1], messages[start - 1] | {"content": content}, *messages[start:]]

    def record_question(self) -> None:
        """What follows the last reply. Apps resend the whole chat, and send the same again to regenerate."""
        spoken = [message for message in self.history if message["role"] not in INSTRUCTION_ROLES]
        while spoken and spoken[-1]["role"] == "assistant":
            spoken.pop()
        start = max((i + 1 for i, message in enumerate(spoken) if message["role"] == "assistant"), default=0)
        keys = self._keys(spoken)
        # A message that got no answer comes again, in front of the next one.
        recorded = idempotency.used(self.access, self.user, keys[start + 1 : -1][-RECENT_MESSAGES:])
        start = max(map(keys.index, recorded), default=start)
        self._record_once(keys[-1], spoken[start:])

    def record_reply(self, reply: Reply) -> None:
        message = ChatMessage.model_validate(storable_json(reply.message)).as_stored()
        if text := text_of(message):
            spoken = [m for m in self.history if m["role"] not in INSTRUCTION_ROLES]
            self._record_once(self._keys([*spoken, message])[-1], [message])
        # A stream reports usage only if the app asked for it.
        prompt_tokens = reply.prompt_tokens or count_tokens("\n".join([self.context, *map(text_of, self.history)]))
        output_tokens = reply.completion_tokens or count_tokens(text)
        usage.count(self.access.project, calls=1, input_tokens=prompt_tokens, output_tokens=output_tokens)

    def _keys(self, spoken: list[dict[str, Any]]) -> list[str]:
        """A name for the chat as it stood before its first message, and after each."""
        unspoken = digest([self.namespace, self.session])
        return list(accumulate(spoken, lambda before, message: digest([before, message]), initial=unspoken))

    def _record_once(self, key: str, new: list[dict[str, Any]]) -> None:
        if self.namespace is None or not new:
            return

        def write() -> Outcome:
            data = {"messages": new}
            record(self.access, self.user, data, namespace=self.namespace, session=self.session, client="proxy")
            return Outcome(201, None)

        idempotency.once(self.access, self.user, key, "", write)


def begin(secret: str, body: Any, options: Options) -> Turn:
    access, user = authenticate(secret)
    request = ChatRequest.model_validate(storable_json(body))
    if access.is_project_key:
        if not request.user:
            raise Problem("user: with a project key, the request has to name whose chat this is.")
        access, user = authenticate(secret, request.user)
    usage.require_quota(access.project)

    history = [message.as_stored() for message in request.messages]
    opening = next((message for message in history if message["role"] not in INSTRUCTION_ROLES), None)
    namespace = None if access.read_only else access.writable(options.namespace)
    turn = Turn(access, user, history, namespace, options.session or f"chat-{digest(opening)[:16]}")
    wanted = ContextRequest(
        messages=request.messages[-RECENT_MESSAGES:],
        max_tokens=options.max_tokens,
        namespaces=[options.namespace, "global"] if options.namespace else None,
        # Two chats may open alike, so only a session that the app named is known to be this one.
        session=options.session,
    )
    try:
        turn.context = build_context(access, user, wanted).context
    except Problem:
        raise
    except Exception:
        logger.exception("Recall failed, so a chat goes through without context")
    return turn
