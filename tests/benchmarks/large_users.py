"""Large users and large tables, made faster than the API would.

A user's item joins two LoCoMo sentences. Embedding them all would take minutes, so its vector is the mean of theirs.
"""

import random
import re
from datetime import UTC, datetime, timedelta

import numpy as np
import psycopg
from pgvector.psycopg import register_vector

from tests.benchmarks.locomo import turns_of

SESSION_MESSAGES = 500


def add_sizes_argument(parser):
    parser.add_argument("--sizes", type=int, nargs="+", default=[5000, 20_000, 80_000], help="items of each user")


def embedded_sentences(conversations, embedder):
    """(speaker, text, vector) of each sentence that is long enough to say something."""
    turns = turns_of(conversations)
    said = [(t["speaker"], s) for t in turns for s in re.split(r"(?<=[.!?]) ", t["text"]) if len(s) > 30]
    made = embedder.embed_passages([text for _, text in said])
    return [(*pair, vector) for pair, vector in zip(said, made, strict=True) if vector is not None]


def corpus(size, sentences, seed=0):
    """Messages spread over two years, and the exact vector of each. One size and seed always give the same."""
    chance, start = random.Random(size + seed), datetime(2022, 1, 1, tzinfo=UTC)
    pairs = [chance.sample(sentences, 2) for _ in range(size)]
    times = [(start + timedelta(days=730 * place / size)).isoformat() for place in range(size)]
    messages = [
        {"role": "user", "name": one[0], "content": f"{one[1]} {other[1]}", "at": at}
        for (one, other), at in zip(pairs, times, strict=True)
    ]
    exact = np.array([one[2] + other[2] for one, other in pairs])
    return messages, exact / np.linalg.norm(exact, axis=1, keepdims=True)


def fill(user, size, sentences, embedder, memories=0):
    """So many of the items are memories, and the rest messages. No worker may be running. Returns their vectors."""
    items, exact = corpus(size, sentences)
    messages = items[: size - memories]
    for first in range(0, len(messages), SESSION_MESSAGES):
        user.say(*messages[first : first + SESSION_MESSAGES], session=str(first))
    for item in items[len(messages) :]:
        user.remember(item["content"])
    with psycopg.connect(user.server.database_url, autocommit=True) as database:
        ids = database.execute("SELECT id FROM profiles_indexentry WHERE embedder = '' ORDER BY id").fetchall()
        database.execute("CREATE TEMPORARY TABLE made (id bigint, vector vector)")
        copy_rows(database, "made", ["int8", "vector"], zip((pk for (pk,) in ids), exact, strict=True))
        update = "UPDATE profiles_indexentry e SET vector = made.vector, embedder = %s FROM made WHERE made.id = e.id"
        database.execute(update, [embedder.name])
        database.execute("VACUUM ANALYZE")
    return exact


def copy_rows(database, table, types, rows):
    register_vector(database)
    with database.cursor().copy(f"COPY {table} FROM STDIN (FORMAT BINARY)") as copy:
        copy.set_types(types)
        for row in rows:
            copy.write_row(row)


def multiply(server, table, source, **values):
    """Insert a row for each of `source`, with these SQL values. Other columns are those of its row `t`.

    A number stands for so many copies of the table's first row, numbered `n` from 0. No foreign key is checked.
    """
    if isinstance(source, int):
        source = f"(SELECT * FROM {table} LIMIT 1) t, generate_series(0, {source - 1}) n"
    listing = """SELECT column_name FROM information_schema.columns
                 WHERE table_name = %s AND is_identity = 'NO' AND is_generated = 'NEVER'"""
    columns = {name: f't."{name}"' for (name,) in server.sql(listing, [table])} | values
    names, chosen = ", ".join(f'"{name}"' for name in columns), ", ".join(map(str, columns.values()))
    server.sql(f"SET session_replication_role = replica; INSERT INTO {table} ({names}) SELECT {chosen} FROM {source}")
