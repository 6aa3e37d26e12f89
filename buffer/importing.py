"""Recording the messages of a chat export or of notes, each only once."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import tzinfo
from itertools import groupby
from pathlib import Path
from uuid import UUID

from django.utils.timezone import now
from pydantic import ValidationError

from blobs.messages import ChatMessage, text_of
from blobs.models import GeneralBlob
from blobs.readers import FileMessage, UnreadableFile, read_messages
from blobs.readers.shapes import fingerprint
from buffer import flushing, recording
from buffer.models import ImportedMessage
from memobase import sql, usage
from memobase.access import Access
from memobase.changes import writing
from memobase.conf import config
from memobase.errors import Invalid, describe
from memobase.models import EndUser
from memobase.text import storable, storable_json
from memobase.tokens import count_tokens
from memobase.users import ensure_user
from profiles.distill.asking import LINE_OVERHEAD_TOKENS

CLIENT = "import"
# One transaction: large enough to be quick, small enough that the user's other writes hardly wait for its lock.
BATCH_MESSAGES, BATCH_CHARS = 500, 300_000
# One blob: a fraction of a model call, so that calls are well filled and a failure parks little.
BLOB_MESSAGES, BLOB_CHARS = 50, 10_000
MAX_SESSION_CHARS = 256

_KNOWN = "SELECT mark FROM buffer_importedmessage WHERE user_id = %s AND mark = ANY(%s)"

Progress = Callable[[int], object]


@dataclass
class Survey:
    messages: int = 0
    # The rest count only what has not been imported yet. Tokens are counted only when a model is set.
    new: int = 0
    undated: int = 0
    tokens: int = 0

    @property
    def model_calls(self) -> int:
        return math.ceil(self.tokens / config.max_chat_blob_buffer_process_token_size)


@dataclass
class _Line:
    mark: UUID
    source: FileMessage
    stored: dict[str, object]
    text: str


class ChatImport:
    """`survey` reads the whole file and stores nothing, so that a fault at its end is known before `run` begins."""

    def __init__(
        self, access: Access, user: EndUser, path: Path, *, namespace: str | None = None, zone: tzinfo | None = None
    ) -> None:
        access.require_user(user)
        self.access, self.user, self.path = access, user, path
        self.namespace = access.writable(namespace)
        self.zone = zone or user.zone

    def survey(self, progress: Progress = int) -> Survey:
        found = Survey()
        for batch in self._batches():
            new = self._unseen(batch)
            found.messages += len(batch)
            found.new += len(new)
            found.undated += sum(line.source.at is None for line in new)
            if config.has_llm:
                found.tokens += sum(count_tokens(line.text) + LINE_OVERHEAD_TOKENS for line in new)
            progress(len(batch))
        return found

    def run(self, progress: Progress = int) -> int:
        """Return how many messages were added. Each batch commits alone, so running again resumes."""
        added = 0
        for batch in self._batches():
            added += self._store(self._unseen(batch))
            progress(len(batch))
        flushing.flush(self.access.narrowed([self.namespace]), self.user)
        return added

    def _store(self, lines: list[_Line]) -> int:
        if not lines:
            return 0
        usage.require_quota(self.access.project)
        records = [recording.prepare(self.user, blob) for blob in self._blobs(lines)]
        self.user = ensure_user(self.user)
        with writing(self.user) as write:
            unseen = self._unseen(lines)
            if len(unseen) < len(lines):  # Another import of the same history got there first.
                return self._store(unseen)
            with flushing.arrival(write, self.namespace):
                recording.store(write, records)
                sql.insert(ImportedMessage(user_id=self.user.pk, mark=line.mark) for line in lines)
            usage.count(self.access.project, inserts=len(records))
        return len(lines)

    def _blobs(self, lines: list[_Line]) -> Iterator[GeneralBlob]:
        for (session, title), conversation in groupby(lines, lambda line: (line.source.session, line.source.title)):
            for part in _packed(conversation, BLOB_MESSAGES, BLOB_CHARS):
                yield GeneralBlob(
                    namespace=self.namespace,
                    client=self.access.writer(CLIENT),
                    session=storable(session if len(session) <= MAX_SESSION_CHARS else fingerprint(session)),
                    data={"messages": [line.stored for line in part]},
                    meta={"title": storable(title)} if title else None,
                )

    def _unseen(self, lines: list[_Line]) -> list[_Line]:
        by_mark = {line.mark: line for line in lines}
        for (mark,) in sql.run(_KNOWN, [self.user.pk, list(by_mark)]):
            del by_mark[mark]
        return list(by_mark.values())

    def _batches(self) -> Iterator[list[_Line]]:
        return _packed(self._lines(), BATCH_MESSAGES, BATCH_CHARS)

    def _lines(self) -> Iterator[_Line]:
        for number, message in enumerate(read_messages(self.path, self.zone), 1):
            # Dating old notes today would let them overrule what the user has said since.
            at = message.at or min(now(), message.saved_at or now())
            try:
                stored = ChatMessage(**storable_json(message.body), at=at).as_stored()
            except (ValidationError, Invalid) as error:
                cause = describe(error) if isinstance(error, ValidationError) else error
                raise UnreadableFile(f"{self.path}: message {number:,} of the file: {cause}") from None
            yield _Line(UUID(fingerprint(self.namespace, message.fingerprint)), message, stored, text_of(stored))


def _packed(lines: Iterable[_Line], most_messages: int, most_chars: int) -> Iterator[list[_Line]]:
    pack: list[_Line] = []
    chars = 0
    for line in lines:
        pack.append(line)
        # Parts may hold inline images, which take memory though they add no text.
        chars += len(line.text) + (len(str(parts)) if isinstance(parts := line.stored["content"], list) else 0)
        if len(pack) == most_messages or chars >= most_chars:
            yield pack
            pack, chars = [], 0
    if pack:
        yield pack
