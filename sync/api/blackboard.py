"""Routes for the blackboard. They live here because watching it waits on the feed."""

from django.utils.timezone import now
from pydantic import Field

from memobase.access import Namespace
from memobase.api.views import endpoint
from memobase.changes import topic_of
from memobase.schemas import Input, Page, PageQuery
from memobase.text import ShortText, storable
from profiles import blackboard
from profiles.api.memories import MemoryWriteView
from profiles.blackboard import EntryWrite
from profiles.schemas import MemoryOut
from sync.polling import MAX_WAIT_SECONDS, Wait, WaitSeconds, hold


class EntryQuery(Input):
    namespace: Namespace | None = None


class DeleteQuery(EntryQuery):
    version: int | None = Field(None, ge=1, description="Delete only at this version.")


class BoardQuery(EntryQuery, PageQuery):
    prefix: ShortText = ""
    seen: str | None = Field(None, description="The last answer's `digest`. With `wait`, waits until it differs.")
    wait: WaitSeconds = 0


class Board(Page[MemoryOut]):
    digest: str = Field(description="Changes whenever a key with this prefix is set, deleted or expires.")


class BoardView(MemoryWriteView):
    @endpoint()
    def get(self, query: BoardQuery) -> Board:
        """List or watch the entries whose keys start with `prefix`, in the order of their keys."""
        entries = blackboard.entries(self.access, self.user, namespace=query.namespace, prefix=query.prefix)
        digest, first_expiry = blackboard.state_of(entries)
        if digest == query.seen:
            again = (first_expiry - now()).total_seconds() if first_expiry else MAX_WAIT_SECONDS
            hold(self.request, Wait(self.access, topic_of(self.user), query.wait, again))
        page = self.page(entries, query, "key", MemoryOut.model_validate)
        return Board(results=page.results, next=page.next, digest=digest)


class EntryView(MemoryWriteView):
    @endpoint()
    def get(self, key: str, query: EntryQuery) -> MemoryOut:
        entry = blackboard.get_entry(self.access, self.user, storable(key), namespace=query.namespace)
        return MemoryOut.model_validate(entry)

    @endpoint(writes=True)
    def put(self, key: str, body: EntryWrite, query: EntryQuery) -> MemoryOut:
        """Set a key. With `version`, compare and set: a mismatch gets 409, with the `current` entry."""
        body.namespace = body.namespace or query.namespace
        return MemoryOut.model_validate(blackboard.set_entry(self.access, self.user, storable(key), body))

    @endpoint(204, writes=True)
    def delete(self, key: str, query: DeleteQuery) -> None:
        blackboard.delete_entry(self.access, self.user, storable(key), **dict(query))
