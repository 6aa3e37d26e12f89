"""Importing an export, in one transaction: all of it, or nothing."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from django.db import transaction

from memobase import profile_config
from memobase.access import Access
from memobase.errors import Invalid
from memobase.models import EndUser, Project
from memobase.users import find_user
from profiles.layers import scheduling
from sync.transfer.lines import Line, Readable, damage, read_lines
from sync.transfer.loading import Refused, adopt, load
from sync.transfer.records import Owned, ProjectRecord, UserRecord

BATCH_LINES, BATCH_BYTES = 500, 2 * 1024 * 1024


@dataclass
class Imported:
    """Records by type. `skipped` are those that were there already."""

    added: Counter[str] = field(default_factory=Counter)
    skipped: Counter[str] = field(default_factory=Counter)

    def count(self, name: str, *, added: int, of: int) -> None:
        self.added += {name: added}
        self.skipped += {name: of - added}


def import_user(access: Access, user: EndUser, file: Readable) -> Imported:
    """Into `user`, whoever the file is of."""
    access.require_project_key()
    seen: list[Line] = []

    def the_one_user(line: Line) -> EndUser:
        if seen or isinstance(line.record, ProjectRecord):
            raise damage(line.number, "this is the export of a project, which `memobase import` without --user reads")
        seen.append(line)
        return user

    return _import(file, the_one_user)


def import_project(project: Project, file: Readable) -> Imported:
    """Users keep their ids. The project takes the file's settings if it has no users."""

    def as_named(line: Line) -> EndUser | None:
        record = line.record
        if isinstance(record, UserRecord):
            return find_user(project, record.external_id)
        if isinstance(record, ProjectRecord) and not project.users.filter(deleted_at=None).exists():
            profile_config.parse(record.profile_config)
            vars(project).update(record.model_dump(exclude={"record", "id"}))
            project.save()
        return None

    return _import(file, as_named)


@transaction.atomic
def _import(file: Readable, owner_of: Callable[[Line], EndUser | None]) -> Imported:
    result, user = Imported(), None
    for batch in _batches(read_lines(file)):
        first = batch[0]
        if isinstance(first.record, Owned):
            if user is None:
                raise damage(first.number, "no user's line comes before it")
            result.count(first.record.record, added=_store(user, batch), of=len(batch))
            continue
        try:
            user = owner_of(first)
        except Invalid as error:
            raise damage(first.number, error.detail) from None
        if user and isinstance(first.record, UserRecord):
            result.count("user", added=int(not user.exists), of=1)
            user = adopt(user, first.record)
    return result


def _store(user: EndUser, batch: list[Line]) -> int:
    records = [line.record for line in batch if isinstance(line.record, Owned)]
    try:
        added = load(user, records)
    except Refused as refusal:
        number = next(line.number for line in batch if line.record is refusal.record)
        raise damage(number, refusal.detail, refusal.status) from None
    for namespace in {record.namespace for record in records if added and record.record == "memory"}:
        scheduling.schedule(scheduling.SCENES, user.pk, namespace)
    return added


def _batches(lines: Iterator[Line]) -> Iterator[list[Line]]:
    """Runs of one type. A user's or a project's line is a batch by itself."""
    batch: list[Line] = []
    size = 0
    for line in lines:
        fits = len(batch) < BATCH_LINES and size < BATCH_BYTES and isinstance(line.record, Owned)
        if batch and not (fits and line.record.record == batch[0].record.record):
            yield batch
            batch, size = [], 0
        batch.append(line)
        size += line.size
    if batch:
        yield batch
