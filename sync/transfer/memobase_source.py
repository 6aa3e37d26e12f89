"""Reading a database of the original Memobase server, and putting its rows in our terms. Nothing is written to it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import tzinfo
from typing import Any

import psycopg
from psycopg.rows import DictRow, dict_row

from blobs.v1 import stored_data
from buffer.models import Status
from memobase.access import DEFAULT
from memobase.errors import Invalid, Unavailable
from memobase.text import one_line
from profiles.models import Kind
from profiles.v1.rows import split_attributes
from sync.transfer.records import BlobRecord, EventRecord, MemoryRecord

Source = psycopg.Connection[DictRow]

FETCHED_AT_ONCE = 200
_BY_USER = "ORDER BY t.project_id, t.user_id, t.created_at, t.id"
_OWNED = "t.id, t.project_id, t.user_id, t.created_at, coalesce(t.updated_at, t.created_at) AS updated_at"
# In the order of import. Blobs come last, so that a requeued chat is distilled against the whole profile.
# Vectors are not read: nothing says which model made them.
QUERIES = {
    "projects": "SELECT project_id, project_secret, profile_config, status, created_at FROM projects",
    "users": "SELECT id, project_id, additional_fields, created_at, updated_at FROM users ORDER BY created_at, id",
    "user_profiles": f"SELECT {_OWNED}, content, attributes FROM user_profiles t {_BY_USER}",  # noqa: S608
    "user_events": f"SELECT {_OWNED}, event_data FROM user_events t {_BY_USER}",  # noqa: S608
    "user_event_gists": f"SELECT {_OWNED}, event_id, gist_data FROM user_event_gists t {_BY_USER}",  # noqa: S608
    "general_blobs": f"""
        SELECT {_OWNED}, t.blob_type, t.blob_data, t.additional_fields, z.id AS entry_id, z.status
        FROM general_blobs t LEFT JOIN (
            SELECT DISTINCT ON (blob_id, project_id) id, blob_id, project_id, status FROM buffer_zones
            ORDER BY blob_id, project_id, status = 'done' DESC
        ) z ON z.blob_id = t.id AND z.project_id = t.project_id
        {_BY_USER}
    """,  # noqa: S608
}


@contextmanager
def opened(url: str) -> Iterator[Source]:
    """One read-only snapshot, so that the counts add up while the old server is still running."""
    try:
        # SQLAlchemy's URLs may name a driver.
        source = psycopg.connect(re.sub(r"^(postgres\w*)\+\w+:", r"\1:", url), row_factory=dict_row, connect_timeout=10)
    except psycopg.ProgrammingError:
        # Its message would repeat the password.
        raise Invalid("The source must be a URL such as postgresql://user:password@host:5432/memobase.") from None
    except psycopg.OperationalError as error:
        raise Unavailable(f"The source cannot be reached: {one_line(str(error))}") from None
    with source:
        source.read_only, source.isolation_level = True, psycopg.IsolationLevel.REPEATABLE_READ
        try:
            yield source
        except (psycopg.errors.UndefinedTable, psycopg.errors.UndefinedColumn) as error:
            raise Invalid(f"The source is not a Memobase database: {error.diag.message_primary}.") from None
        except psycopg.Error as error:
            cause = error.diag.message_primary or one_line(str(error))
            raise Unavailable(f"Reading the source failed: {cause}. Run this again to carry on.") from None


def count_rows(source: Source) -> dict[str, int]:
    counts = ", ".join(f"(SELECT count(*) FROM {table}) AS {table}" for table in QUERIES)  # noqa: S608
    return source.execute(f"SELECT {counts}").fetchall()[0]


def rows(source: Source, table: str) -> Iterator[DictRow]:
    with source.cursor(table) as cursor:
        cursor.itersize = FETCHED_AT_ONCE
        yield from cursor.execute(QUERIES[table])


def _object(value: Any) -> dict[str, Any]:
    """An absent value may be SQL's NULL or JSON's null."""
    return value if isinstance(value, dict) else {}


def _shared(row: DictRow) -> dict[str, Any]:
    return {"id": row["id"], "namespace": DEFAULT, "created_at": row["created_at"]}


def _memory(row: DictRow, **fields: Any) -> MemoryRecord:
    # `said_at` keeps a requeued chat from undoing what was learnt or edited after it.
    times = {"updated_at": row["updated_at"], "said_at": row["updated_at"], "valid_from": row["created_at"]}
    return MemoryRecord(**_shared(row), **times, **fields)


def profile(row: DictRow, zone: tzinfo) -> MemoryRecord:
    """Names stay as they were, however odd. The next flush that touches a slot tidies it."""
    slot, meta = split_attributes(_object(row["attributes"]))
    return _memory(row, kind=Kind.PROFILE, content=row["content"], meta=meta, **slot)


def gist(row: DictRow, zone: tzinfo) -> MemoryRecord:
    return _memory(row, kind=Kind.NOTE, content=_object(row["gist_data"]).get("content"), event_id=row["event_id"])


def event(row: DictRow, zone: tzinfo) -> EventRecord:
    data, delta = _object(row["event_data"]), []
    for change in map(_object, data.get("profile_delta") or ()):
        slot, others = split_attributes(_object(change.get("attributes")))
        delta.append({**slot, "content": change.get("content") or "", "attributes": others})
    fields = {"summary": data.get("event_tip") or "", "tags": data.get("event_tags"), "profile_delta": delta}
    return EventRecord.model_validate(_shared(row) | fields | {"updated_at": row["updated_at"]})


def blob(row: DictRow, zone: tzinfo) -> BlobRecord:
    entry = row["entry_id"] and {
        "id": row["entry_id"],
        "status": Status.DONE if row["status"] == Status.DONE else Status.PROCESSING,
        "created_at": row["created_at"],
        "updated_at": row["updated_at"],
    }
    return BlobRecord(
        **_shared(row),
        blob_type=row["blob_type"],
        data=stored_data(row["blob_type"], _object(row["blob_data"]), zone),
        meta=row["additional_fields"],
        buffer=entry,
    )
