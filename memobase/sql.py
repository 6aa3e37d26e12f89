"""Prepared statements for the few hot paths, where building a query in the ORM costs more than running it."""

import select
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from itertools import islice
from typing import Any, TypeVar

import psycopg
from django.db import DEFAULT_DB_ALIAS, connections, models
from django.db.backends.base.base import BaseDatabaseWrapper
from pydantic_core import to_json

Row = TypeVar("Row", bound=models.Model)

MOST_SPARE_CONNECTIONS = 3

_spares: list[BaseDatabaseWrapper] = []
_waiting: ContextVar[list[tuple[str, Sequence[Any]]] | None] = ContextVar("waiting_changes", default=None)


def _connected() -> BaseDatabaseWrapper:
    database = connections[DEFAULT_DB_ALIAS]
    if database.connection is None:
        database.ensure_connection()
    return database


def run(statement: str, params: Sequence[Any] | Mapping[str, Any] = (), *, binary: bool = False) -> list[Any]:
    """Run on Django's connection, inside its transaction if one is open, and return the rows."""
    database = _connected()
    with database.wrap_database_errors, psycopg.Cursor(database.connection) as cursor:
        cursor.execute(statement.encode(), params, prepare=True, binary=binary)
        return cursor.fetchall() if cursor.rownumber is not None else []


class Lookup(threading.local):
    """A small read that most requests make. Each thread keeps its cursor, and so the adapters that psycopg found."""

    def __init__(self, statement: str) -> None:
        self._statement = statement.encode()
        self._cursor: psycopg.Cursor[Any] | None = None

    def __call__(self, *params: Any) -> list[Any]:
        database = _connected()
        with database.wrap_database_errors:
            if self._cursor is None or self._cursor.connection is not database.connection:
                self._cursor = psycopg.Cursor(database.connection)
            return self._cursor.execute(self._statement, params, prepare=True, binary=True).fetchall()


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


@contextmanager
def spare_connection() -> Iterator[None]:
    """For a thread that must not keep a connection. A new one takes longer to warm up than most jobs take to run."""
    with suppress(IndexError):
        connections[DEFAULT_DB_ALIAS] = _spares.pop()
    drop_broken_connection()
    try:
        yield
    finally:
        database = connections[DEFAULT_DB_ALIAS]
        database.close_if_unusable_or_obsolete()
        if database.connection is not None and len(_spares) < MOST_SPARE_CONNECTIONS:
            database.inc_thread_sharing()
            del connections[DEFAULT_DB_ALIAS]
            _spares.append(database)
        else:
            database.close()


@cache
def _fields(model: type[models.Model]) -> list[Any]:
    return list(model._meta.concrete_fields)


def columns(model: type[models.Model], alias: str) -> str:
    """The select list that `instance` reads."""
    return ", ".join(f'{alias}."{field.column}"' for field in _fields(model))


def instance(model: type[Row], values: Iterator[Any]) -> Row:
    """Takes its columns from the values of a `Lookup`'s row, and leaves the rest for the next model."""
    names = [field.attname for field in _fields(model)]
    return model.from_db(DEFAULT_DB_ALIAS, names, list(islice(values, len(names))))


@cache
def _written(model: type[models.Model]) -> list[str]:
    return [field.column for field in _fields(model) if not field.db_returning]


@contextmanager
def together() -> Iterator[None]:
    """Send the block's `change`s and `insert`s as one statement, at its end. No two may touch the same row."""
    if _waiting.get() is not None:
        yield
        return
    waiting: list[tuple[str, Sequence[Any]]] = []
    opened = _waiting.set(waiting)
    try:
        yield
    finally:
        _waiting.reset(opened)
    if waiting:
        steps = ", ".join(f"step{number} AS ({statement})" for number, (statement, _) in enumerate(waiting))
        run(f"WITH {steps} SELECT", [param for _, params in waiting for param in params])


def change(statement: str, params: Sequence[Any]) -> None:
    """Run an INSERT or UPDATE whose result nobody reads."""
    waiting = _waiting.get()
    if waiting is None:
        run(statement, params)
    else:
        waiting.append((statement, params))


@cache
def _insert_statement(model: type[models.Model]) -> str:
    table, names = model._meta.db_table, ", ".join(f'"{column}"' for column in _written(model))
    return f"INSERT INTO {table} ({names}) SELECT {names} FROM json_populate_recordset(NULL::{table}, %s::json)"  # noqa: S608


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
    with together():
        for model, batch in by_table.items():
            change(_insert_statement(model), [to_json(batch).decode()])
