"""Routes that export and import a user."""

import hashlib
import shutil
from collections.abc import Iterator
from tempfile import TemporaryFile

from django.http import StreamingHttpResponse
from drf_spectacular.types import OpenApiTypes
from pydantic import BaseModel
from rest_framework.response import Response

from memobase import idempotency
from memobase.api.views import UserView, endpoint
from memobase.idempotency import Outcome
from memobase.schemas import NamespaceQuery
from sync.transfer.exporting import export_lines
from sync.transfer.importing import import_user
from sync.transfer.lines import Readable

# Each piece of a streamed answer costs a hop between threads.
PIECE_BYTES = 64 * 1024


class ImportCounts(BaseModel):
    added: dict[str, int] = {}
    skipped: dict[str, int] = {}


def _in_pieces(lines: Iterator[bytes]) -> Iterator[bytes]:
    piece = bytearray()
    for line in lines:
        piece += line
        if len(piece) >= PIECE_BYTES:
            yield bytes(piece)
            piece.clear()
    yield bytes(piece)


class ExportView(UserView):
    @endpoint(returns=OpenApiTypes.BINARY)
    def get(self, query: NamespaceQuery) -> StreamingHttpResponse:
        """The user's data as JSON Lines. A client token gets what it may see, masked."""
        lines = export_lines(self.access.narrowed(query.namespace), self.user)
        headers = {"Content-Disposition": 'attachment; filename="memobase-export.jsonl"'}
        return StreamingHttpResponse(_in_pieces(lines), content_type="application/x-ndjson", headers=headers)


class ImportView(UserView):
    @endpoint(returns=ImportCounts)
    def post(self) -> Response:
        """The body is an export. A damaged one gets 422 with its `line`, and nothing is imported."""
        self.access.require_project_key()
        key = self.request.META.get("HTTP_IDEMPOTENCY_KEY")
        if not key:
            return Response(self._import(self.request._request).body)
        # The key stands for this very file, so it has to be read twice.
        with TemporaryFile() as copy:
            shutil.copyfileobj(self.request._request, copy)
            copy.seek(0)
            identity = ["import", hashlib.file_digest(copy, "sha256").hexdigest()]
            copy.seek(0)
            outcome = idempotency.once(self.access, self.user, key, identity, lambda: self._import(copy))
        return Response(ImportCounts() if outcome.is_repeat else outcome.body)

    def _import(self, file: Readable) -> Outcome:
        return Outcome(200, ImportCounts(**vars(import_user(self.access, self.user, file))))
