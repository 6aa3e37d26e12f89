"""Routes for blobs, the buffer and profile import."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from pydantic import BaseModel, ValidationError

from blobs.v1 import shown_data
from buffer.forgetting import discard_blobs
from buffer.v1 import blobs
from buffer.v1.blobs import FlushResult
from memobase import usage
from memobase.api.v1.views import V1View, route
from memobase.api.v1.wire import BlobTypeName, Id, Limit
from memobase.errors import NotFound, Problem


class Waiting(BaseModel):
    wait_process: bool = False


class BlobData(BaseModel):
    blob_type: BlobTypeName
    blob_data: dict[str, Any]
    fields: dict[str, Any] | None = None
    created_at: datetime | None = None
    updated_at: datetime | None = None


class Inserted(BaseModel):
    id: UUID
    chat_results: list[FlushResult]


class Ids(BaseModel):
    ids: list[UUID]


class InsertView(V1View):
    @route
    def post(self, query: Waiting, body: BlobData) -> Inserted:
        """`wait_process` waits for a flush if this blob fills the buffer. It does not force one."""
        try:
            inserted = blobs.insert(self.access, self.written_user, body.blob_type, body.blob_data, body.fields)
        except (Problem, ValidationError):
            usage.count(self.access.project, refused_inserts=1)
            raise
        results = blobs.await_insert(self.user, inserted) if query.wait_process else []
        return Inserted(id=inserted.blob.pk, chat_results=results)


class BlobView(V1View):
    @route
    def get(self, blob_id: Id) -> BlobData:
        blob = blobs.blobs_of(self.access, self.user).filter(pk=blob_id).first()
        if blob is None:
            raise NotFound("There is no such blob.")
        times = {"created_at": blob.created_at, "updated_at": blob.created_at}
        return BlobData(blob_type=blob.blob_type, blob_data=shown_data(blob), fields=blob.meta, **times)

    @route
    def delete(self, blob_id: Id) -> None:
        """Drop its text. What was learnt from it stays. A missing blob is no error."""
        if blobs.blobs_of(self.access, self.user).filter(pk=blob_id).exists():
            discard_blobs(self.user, [blob_id])


class BlobPage(BaseModel):
    page: Limit = 0
    page_size: Limit = 10


class BlobListView(V1View):
    @route
    def get(self, blob_type: BlobTypeName, query: BlobPage) -> Ids:
        """Oldest first."""
        rows = blobs.blobs_of(self.access, self.user).filter(blob_type=blob_type).order_by("created_at", "pk")
        start = query.page * query.page_size
        return Ids(ids=list(rows.values_list("pk", flat=True)[start : start + query.page_size]))


class BufferFlushView(V1View):
    @route
    def post(self, blob_type: BlobTypeName, query: Waiting) -> list[FlushResult] | None:
        """Empty if nothing is idle. Otherwise a result for each event, or null when not waiting."""
        return blobs.flush(self.access, self.user, blob_type, wait=query.wait_process)


class CapacityQuery(BaseModel):
    status: Literal["idle", "processing", "failed", "done"] = "processing"


class BufferCapacityView(V1View):
    @route
    def get(self, blob_type: BlobTypeName, query: CapacityQuery) -> Ids:
        """The ids of buffer entries, not of their blobs."""
        entries = blobs.entries_of(self.access, self.user, blob_type, query.status)
        return Ids(ids=list(entries.values_list("pk", flat=True)))


class ProfileText(BaseModel):
    context: str


class ProfileImportView(V1View):
    @route
    def post(self, body: ProfileText) -> None:
        """Distil a text about the user, and wait for it."""
        usage.require_quota(self.access.project)
        blobs.import_profile(self.access, self.written_user, body.context)
