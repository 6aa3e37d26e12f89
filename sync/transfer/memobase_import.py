"""Copying a Memobase database. Each batch commits with marks for its rows, so another run adds only what is missing."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import tzinfo
from itertools import groupby, islice
from operator import itemgetter
from uuid import UUID, uuid5

from django.db import transaction
from psycopg.rows import DictRow
from pydantic import ValidationError

from buffer.models import ImportedMessage, Status
from memobase import profile_config
from memobase.credentials import hash_secret, issue_project_key
from memobase.errors import Invalid, describe
from memobase.models import Credential, EndUser, Project
from memobase.models.tenancy import ROOT_PROJECT, Plan
from memobase.users import find_user
from sync.transfer import memobase_source
from sync.transfer.loading import Refused, adopt, load
from sync.transfer.memobase_source import Source
from sync.transfer.records import BlobRecord, MarkRecord, Owned, UserRecord

BATCH = 200
KEY_NAME = "imported from Memobase"
IMPORTED, PRESENT, LEFT_OUT = "imported", "there already", "left out"

Converter = Callable[[DictRow, tzinfo], Owned]
CONVERTERS: dict[str, Converter] = {
    "user_profiles": memobase_source.profile,
    "user_events": memobase_source.event,
    "user_event_gists": memobase_source.gist,
    "general_blobs": memobase_source.blob,
}


@dataclass
class MemobaseImport:
    source: Source
    dry_run: bool
    advance: Callable[[int], object]
    warn: Callable[[str], object]
    # By table and outcome.
    counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    keys: int = 0
    queued: int = 0
    projects: dict[str, Project] = field(default_factory=dict)

    def run(self) -> None:
        for row in memobase_source.rows(self.source, "projects"):
            self._project(row)
        for row in memobase_source.rows(self.source, "users"):
            self._user(row)
        for table in CONVERTERS:
            for user, batch in self._batches(table):
                self._owned(table, user, batch)

    def _count(self, table: str, outcome: str, rows: int = 1) -> None:
        self.counts[table, outcome] += rows
        self.advance(rows)

    def _leave_out(self, table: str, row_id: UUID, cause: str) -> None:
        self.warn(f"Left out {table} {row_id}: {cause}")
        self._count(table, LEFT_OUT)

    @transaction.atomic
    def _project(self, row: DictRow) -> None:
        """A project that is here already keeps its settings, but takes the topics if it has none."""
        name, secret, status = row["project_id"], row["project_secret"] or "", row["status"]
        stored = Project.objects.filter(pk=name).first()
        plan = status if status in Plan.values else Plan.ACTIVE
        project = stored or Project(name, suspended=status == "suspended", plan=plan, created_at=row["created_at"])
        project.profile_config = project.profile_config or self._usable_config(name, row["profile_config"] or "")
        # Memobase accepts a stored secret only in this form. That of the root project is a public placeholder.
        is_key = name != ROOT_PROJECT and secret.rpartition("-")[0] == f"sk-{name}"
        is_new_key = is_key and not Credential.objects.filter(secret_hash=hash_secret(secret)).exists()
        if not self.dry_run:
            project.save()
            if is_new_key:
                issue_project_key(project, name=KEY_NAME, secret=secret)
        self.projects[name] = project
        self.keys += is_new_key
        self._count("projects", PRESENT if stored else IMPORTED)

    def _usable_config(self, name: str, text: str) -> str:
        try:
            profile_config.parse(text)
        except Invalid as error:
            self.warn(f"The project {name} comes without its profile config, which cannot work. {error.detail}")
            return ""
        return text

    @transaction.atomic
    def _user(self, row: DictRow) -> None:
        user = find_user(self.projects[row["project_id"]], str(row["id"]))
        if not user.pk and not self.dry_run:
            times = {"created_at": row["created_at"], "updated_at": row["updated_at"] or row["created_at"]}
            adopt(user, UserRecord(external_id=user.external_id, data=row["additional_fields"], **times))
        self._count("users", PRESENT if user.pk else IMPORTED)

    def _batches(self, table: str) -> Iterator[tuple[EndUser, list[DictRow]]]:
        everyones = memobase_source.rows(self.source, table)
        for (project_id, user_id), rows in groupby(everyones, itemgetter("project_id", "user_id")):
            user = find_user(self.projects[project_id], str(user_id))
            while batch := list(islice(rows, BATCH)):
                yield user, batch

    def _owned(self, table: str, user: EndUser, batch: list[DictRow]) -> None:
        """The marks outlive their rows, so what has since been merged or forgotten does not come back."""
        marks = {row["id"]: uuid5(row["id"], table) for row in batch}
        known = ImportedMessage.objects.filter(user=user.pk, mark__in=marks.values()).values_list("mark", flat=True)
        done = set(marks.values() if user.deleted_at else known)
        self._count(table, PRESENT, len(done))
        records = {}
        for row in (row for row in batch if marks[row["id"]] not in done):
            try:
                records[marks[row["id"]]] = CONVERTERS[table](row, user.zone)
            except ValidationError as error:
                self._leave_out(table, row["id"], describe(error))
            except Invalid as error:
                self._leave_out(table, row["id"], error.detail)
        if not self.dry_run:
            self._store(table, user, records)
        self._count(table, IMPORTED, len(records))
        entries = [record.buffer for record in records.values() if isinstance(record, BlobRecord)]
        self.queued += sum(entry is not None and entry.status == Status.PROCESSING for entry in entries)

    def _store(self, table: str, user: EndUser, records: dict[UUID, Owned]) -> None:
        """Takes those that are refused out of `records`."""
        while records:
            try:
                with transaction.atomic():
                    load(user, list(records.values()))
                    load(user, [MarkRecord(mark=mark) for mark in records])
                return
            except Refused as refusal:
                del records[next(mark for mark, record in records.items() if record is refusal.record)]
                self._leave_out(table, vars(refusal.record)["id"], refusal.detail)
