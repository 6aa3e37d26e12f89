"""Routes for memories, scenes and persona."""

from typing import Any
from uuid import UUID

from memobase.api.views import UserView, endpoint
from memobase.schemas import NamespaceQuery, Output, Page, PageQuery
from profiles import editing, forgetting, reading
from profiles.models import Kind
from profiles.schemas import MemoryEdit, MemoryOut, NewMemory, TypeName, VersionOut

MEMORY_KINDS = (Kind.NOTE, Kind.PROFILE, Kind.BLACKBOARD, Kind.SUMMARY)


class MemoryQuery(NamespaceQuery, PageQuery):
    type: TypeName | None = None
    kind: str | None = None
    topic: str | None = None
    key: str | None = None
    include_archived: bool = False


class Forgotten(Output):
    id: UUID
    message_ids: list[UUID]
    detail: str = "The messages in `message_ids` are kept until you delete them, but never yield this memory again."


class MemoryListView(UserView):
    kinds: tuple[Kind, ...] = MEMORY_KINDS

    @endpoint()
    def get(self, query: MemoryQuery) -> Page[MemoryOut]:
        """Newest first."""
        rows = reading.memories(self.access.narrowed(query.namespace), self.user).filter(
            kind__in=self.kinds, **query.model_dump(include={"type", "kind", "topic", "key"}, exclude_none=True)
        )
        rows = reading.with_sources(self.access, rows if query.include_archived else rows.current())
        return self.page(rows, query, "-created_at", MemoryOut.model_validate)


class MemoryWriteView(UserView):
    def repeat(self, ids: Any) -> Any:
        found = reading.with_sources(self.access, reading.memories(self.access, self.user)).filter(pk=ids["id"]).first()
        return MemoryOut.model_validate(found) if found else ids


class MemoriesView(MemoryListView, MemoryWriteView):
    @endpoint(201, writes=True)
    def post(self, body: NewMemory) -> MemoryOut:
        """Write a memory as given. One that holds a credential, card or ID comes back marked `private`."""
        return MemoryOut.model_validate(editing.create_memory(self.access, self.user, body))


class MemoryView(MemoryWriteView):
    @endpoint()
    def get(self, memory_id: UUID) -> MemoryOut:
        return MemoryOut.model_validate(reading.memory(self.access, self.user, memory_id))

    @endpoint(writes=True)
    def patch(self, memory_id: UUID, body: MemoryEdit) -> MemoryOut:
        """Edit, move, archive or restore. A stale `version` gets 409, with the `current` memory."""
        return MemoryOut.model_validate(editing.edit_memory(self.access, self.user, memory_id, body))

    @endpoint(writes=True)
    def delete(self, memory_id: UUID) -> Forgotten:
        """Forget a memory, and its words in all that was derived from it. The answer names the messages that stay."""
        return Forgotten(id=memory_id, message_ids=forgetting.forget_memory(self.access, self.user, memory_id))


class HistoryView(UserView):
    @endpoint()
    def get(self, memory_id: UUID, query: PageQuery) -> Page[VersionOut]:
        """Oldest first."""
        versions = reading.history(self.access, self.user, memory_id)
        return self.page(versions, query, "created_at", VersionOut.model_validate)
