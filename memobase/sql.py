"""Prepared statements for the few hot paths, where building a query in the ORM costs more than running it."""

import select
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar

import psycopg
from django.db import DEFAULT_DB_ALIAS, connections, models
from pydantic_core import from_json, to_json

Row = TypeVar("Row", bound=models.Model)


def run(statement: str, params: Sequence[Any] | Mapping[str, Any] = (), *, binary: bool = False) -> list[Any]:
    """Run on Django's connection, inside its transaction if one is open, and return the rows."""
    database = connections[DEFAULT_DB_ALIAS]
    if database.connection is None:
        database.ensure_connection()
    with database.wrap_database_errors, psycopg.Cursor(database.connection) as cursor:
        cursor.execute(statement.encode(), params, prepare=True, binary=binary)
        return cursor.fetchall() if cursor.rownumber is not None else []


def drop_broken_connection() -> None:
    """Call it between units of work. An idle connection has something to read only if the server has closed it."""
    database = connections[DEFAULT_DB_ALIAS]
    if (raw := database.connection) is None:
        return
    if not raw.closed:
        # Unlike Django's health check, this costs no round trip.
        socket = select.poll()
        socket.register(raw, select.POLLIN)
        if not socket.poll(0):
            return
    database.close()


@cache
def _fields(model: type[models.Model]) -> list[Any]:
    return list(model._meta.concrete_fields)


def columns(model: type[models.Model], alias: str) -> str:
    """The select list that `instance` reads."""
    return ", ".join(f'{alias}."{field.column}"' for field in _fields(model))


def instance(model: type[Row], values: Sequence[Any]) -> Row:
    fields = _fields(model)
    decoded = [
        from_json(value) if value is not None and isinstance(field, models.JSONField) else value
        for field, value in zip(fields, values, strict=False)
    ]
    return model.from_db("default", [field.attname for field in fields], decoded)


@cache
def _written(model: type[models.Model]) -> list[str]:
    return [field.column for field in _fields(model) if not field.db_returning]


@cache
def _insert_statement(tables: tuple[type[models.Model], ...]) -> str:
    steps = []
    for number, model in enumerate(tables):
        table, names = model._meta.db_table, ", ".join(f'"{column}"' for column in _written(model))
        source = f"SELECT {names} FROM json_populate_recordset(NULL::{table}, %s::json)"  # noqa: S608
        steps.append(f"step{number} AS (INSERT INTO {table} ({names}) {source})")
    return f"WITH {', '.join(steps)} SELECT"


def insert(rows: Iterable[models.Model]) -> None:
    """Insert new rows of any tables in one statement. Ids that the database generates are not read back."""
    by_table: dict[type[models.Model], list[dict[str, Any]]] = defaultdict(list)
    for row in rows:
        model, values = type(row), row.__dict__
        by_table[model].append(
            {
                name: "\\x" + value.hex() if isinstance(value := values[name], bytes) else value
                for name in _written(model)
            }
        )
        row._state.adding = False
    if by_table:
        run(_insert_statement(tuple(by_table)), [to_json(batch).decode() for batch in by_table.values()])
