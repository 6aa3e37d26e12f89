"""Routes that delete messages, sessions and namespaces."""

from uuid import UUID

from pydantic import TypeAdapter

from buffer import forgetting
from memobase.access import Namespace
from memobase.api.views import UserView, endpoint
from memobase.schemas import NamespaceQuery
from memobase.text import storable


class MessageView(UserView):
    @endpoint(204, writes=True)
    def delete(self, message_id: UUID) -> None:
        """Forget a message, and its words in all that was derived from it."""
        forgetting.forget_message(self.access, self.user, message_id)


class SessionView(UserView):
    @endpoint(204, writes=True)
    def delete(self, session: str, query: NamespaceQuery) -> None:
        """Forget every message of a session."""
        forgetting.forget_session(self.access.narrowed(query.namespace), self.user, storable(session))


class NamespaceView(UserView):
    @endpoint(204, writes=True)
    def delete(self, namespace: str) -> None:
        """Forget all that a namespace holds."""
        forgetting.forget_namespace(self.access, self.user, TypeAdapter(Namespace).validate_python(namespace))
