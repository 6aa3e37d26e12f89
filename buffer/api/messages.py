"""Routes that record messages, flush them and report on them."""

from typing import Any
from uuid import UUID

from pydantic import BaseModel, Field
from rest_framework.response import Response

from blobs import reading
from blobs.messages import MAX_MESSAGES, ChatMessage
from blobs.reading import MessageOut
from buffer import flushing
from buffer.recording import record
from buffer.status import UserStatus, status_of
from memobase.access import Namespace
from memobase.api.views import UserView, endpoint
from memobase.schemas import Input, NamespaceQuery, Page, PageQuery
from memobase.text import ShortText


class NewMessages(Input):
    messages: list[ChatMessage] = Field(min_length=1, max_length=MAX_MESSAGES)
    namespace: Namespace | None = None
    session: ShortText | None = None
    client: ShortText | None = None
    meta: dict[str, Any] | None = None


class Recorded(BaseModel):
    id: UUID
    message_ids: list[UUID]


class MessageQuery(NamespaceQuery, PageQuery):
    session: str | None = None


class MessagesView(UserView):
    @endpoint(201, writes=True)
    def post(self, body: NewMessages) -> Recorded:
        """Record a conversation. The next search finds it."""
        data = {"messages": [message.as_stored() for message in body.messages]}
        stored = record(
            self.access,
            self.user,
            data,
            namespace=body.namespace,
            session=body.session,
            client=body.client,
            meta=body.meta,
        )
        return Recorded(id=stored.blob.pk, message_ids=[message.pk for message in stored.messages])

    @endpoint()
    def get(self, query: MessageQuery) -> Page[MessageOut]:
        """The record, in the order of arrival. Client tokens see it masked."""
        messages = reading.messages(self.access.narrowed(query.namespace), self.user).prefetch_related("blob")
        if query.session is not None:
            messages = messages.filter(session=query.session)
        page = self.page(messages, query, "seq", lambda message: message)
        shown = [reading.show(self.access, message) for message in page.results if reading.has_text(message)]
        return Page(results=shown, next=page.next)


class FlushRequest(Input):
    wait: bool = False
    namespace: Namespace | None = None


class Flushed(BaseModel):
    pending: int
    failed: int
    error: str | None


class FlushView(UserView):
    @endpoint(returns=Flushed)
    def post(self, body: FlushRequest, query: FlushRequest) -> Response:
        """Distil what is buffered. 200 when nothing is left pending, else 202."""
        namespace = body.namespace or query.namespace
        access = self.access.narrowed([self.access.writable(namespace)] if namespace else None)
        progress = flushing.flush(access, self.user, wait=body.wait or query.wait)
        answer = Flushed(pending=progress.pending, failed=progress.failed, error=progress.error or None)
        return Response(answer, 202 if progress.pending else 200)


class StatusView(UserView):
    @endpoint()
    def get(self) -> UserStatus:
        return status_of(self.access, self.user)
