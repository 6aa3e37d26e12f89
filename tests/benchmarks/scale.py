"""A million messages over 10,000 users: latency, throughput at 16 connections, index use, and flushes a second."""

import argparse
import random
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from itertools import cycle, islice

from tests.benchmarks import locomo
from tests.benchmarks.interfaces import post
from tests.benchmarks.search import milliseconds, percentiles
from tests.benchmarks.startup import megabytes
from tests.harness import KEY, Server, eventually, scratch_folder
from tests.model_server import ModelServer, op, reply

ITEMS_PER_USER = 100
TEMPLATES = 10
BIG_TABLES = ["blobs_message", "blobs_generalblob", "profiles_indexentry", "buffer_bufferzone", "memobase_change"]
# How each table's rows change in a copy. `t` is the template's row, and `u` the user who gets the copy.
NEW_ID = "md5(u.id || t.{}::text)::uuid"
COPIES = {
    "blobs_generalblob": {"id": NEW_ID.format("id")},
    "blobs_message": {"id": NEW_ID.format("id"), "blob_id": NEW_ID.format("blob_id")},
    "buffer_bufferzone": {"id": NEW_ID.format("id"), "blob_id": NEW_ID.format("blob_id")},
    "profiles_indexentry": {"id": "nextval('profiles_indexentry_id_seq')", "message_id": NEW_ID.format("message_id")},
    "memobase_change": {"id": "nextval('memobase_change_id_seq')", "item_id": NEW_ID.format("item_id")},
}


def populate(server, turns, users):
    """Ten users are recorded and embedded through the API. The others are copies of them, made in SQL."""
    for number in range(TEMPLATES):
        template = server.user(f"u{number}")
        locomo.send(template, turns[number * ITEMS_PER_USER :][:ITEMS_PER_USER])
        template.flush()
        template.wait_until_embedded()
    server.sql(
        f"""INSERT INTO memobase_enduser SELECT (jsonb_populate_record(t, jsonb_build_object(
                'id', nextval('memobase_enduser_id_seq'), 'external_id', 'u' || n, 'data', t.id))).*
            FROM generate_series({TEMPLATES}, {users - 1}) n
            JOIN memobase_enduser t ON t.external_id = 'u' || mod(n, {TEMPLATES})"""
    )
    for table, changed in COPIES.items():
        listing = "SELECT column_name FROM information_schema.columns WHERE table_name = %s ORDER BY ordinal_position"
        values = [(changed | {"user_id": "u.id"}).get(name, f't."{name}"') for (name,) in server.sql(listing, [table])]
        server.sql(
            f"""SET session_replication_role = replica; INSERT INTO {table} SELECT {", ".join(values)}
                FROM memobase_enduser u JOIN {table} t ON t.user_id = u.data::bigint ORDER BY u.id, t.id"""
        )
    server.sql("VACUUM ANALYZE")
    server.sql("CHECKPOINT")


def drive(server, requests, connections):
    """Milliseconds of each (user, route, body), and requests a second."""

    def run(share):
        connection, times = HTTPConnection("127.0.0.1", server.port), []
        for user, route, body in share:
            started = time.perf_counter()
            response = post(connection, f"/api/v2/users/{user}/{route}", KEY, body).getresponse()
            answer = response.read()
            times.append((time.perf_counter() - started) * 1000)
            assert response.status < 300, answer
        return times

    started = time.perf_counter()
    with ThreadPoolExecutor(connections) as threads:
        shares = list(threads.map(run, [requests[first::connections] for first in range(connections)]))
    return [value for share in shares for value in share], round(len(requests) / (time.perf_counter() - started))


def said(text):
    return {"messages": [{"role": "user", "content": text}]}


def measure_reads_and_writes(data, users):
    turns = [turn for conversation in data for turn in conversation["turns"]]
    questions = cycle(question["question"] for conversation in data for question in conversation["questions"])
    texts, chance = cycle(turn["text"] for turn in turns), random.Random(0)
    makers = {
        "search": lambda: {"query": next(questions)},
        "context": lambda: {"query": next(questions)},
        "messages": lambda: said(next(texts)),
        "memories": lambda: {"content": next(texts)},
    }
    scanned = "SELECT sum(seq_tup_read)::bigint FROM pg_stat_user_tables WHERE relname = ANY(%s)"
    with scratch_folder() as folder, Server(folder) as server:
        populate(server, turns, users)
        # Plans made while the tables were tiny, and statistics not yet reported, go with their connections.
        server.stop()
        server.start()
        [(scanned_before,)], rows = server.sql(scanned, [BIG_TABLES]), []
        for route, make in makers.items():
            requests = [(f"u{chance.randrange(users)}", route, make()) for _ in range(1300)]
            times, _ = drive(server, requests[:300], 1)
            rows.append([f"POST /{route}", percentiles(times), drive(server, requests[300:], 16)[1]])
        locomo.print_table(["A random user each time", "p50 / p95 ms", "A second at 16 connections"], rows)
        eventually(lambda: not server.sql("SELECT FROM profiles_indexentry WHERE embedder = '' LIMIT 1"), 300, 1)

        ada, bodies = server.user("u0"), [{"query": question} for question in islice(questions, 600)]
        quiet = percentiles(milliseconds(ada, "search", bodies[:300]))
        locomo.send(importer := server.user(), turns)
        busy = percentiles(milliseconds(ada, "search", bodies[300:]))
        assert importer.status()["unembedded"], "the import was embedded before the searches ended"
        print(f"Search p50 / p95 ms: {quiet} quiet, {busy} while an import is embedded")
        [(size,)] = server.sql("SELECT pg_size_pretty(pg_database_size(current_database()))")
        print(f"Database: {size}. Memory of all processes: {megabytes(server.processes()):.0f} MB")
        server.stop()
        server.start()
        print(
            f"Rows of large tables read without an index: {server.sql(scanned, [BIG_TABLES])[0][0] - scanned_before}\n"
        )


def flushes_a_second(workers, threads):
    """With a model that takes one second. Embedding, scenes and persona are left out."""
    count, settings = 8 * workers * threads, {"llm_concurrency": threads, "enable_event_embedding": False}
    settings["layers_delay"] = 3600
    with ModelServer() as model, scratch_folder() as folder, Server(folder, "--only", "web", **settings) as web:
        model.default = lambda call: time.sleep(1) or reply(op("add", 1, call.lines[0][2]))
        drive(web, [(f"u{n}", "messages", said(f"I own {n} bees.")) for n in range(count)], 4)
        drive(web, [(f"u{n}", "flush", {}) for n in range(count)], 4)
        settings |= {"database_url": web.database_url, "llm_base_url": model.url, "data_dir": folder / "worker"}
        with Server(folder, "--only", "worker", "--workers", str(workers), **settings):
            eventually(lambda: web.sql("SELECT count(*) FROM profiles_userevent") == [(count,)], 300, 0.5)
        ends = [end.timestamp() for (end,) in web.sql("SELECT created_at FROM profiles_userevent ORDER BY 1")]
    # The first and last quarters include starting up and running dry.
    return round(count / 2 / (ends[3 * count // 4] - ends[count // 4]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    locomo.add_data_argument(parser)
    parser.add_argument("--users", type=int, default=10_000)
    options = parser.parse_args()
    measure_reads_and_writes(options.data, options.users)
    rows = [
        [workers, threads, flushes_a_second(workers, threads)]
        for workers, threads in ((1, 16), (2, 16), (4, 16), (4, 32))
    ]
    locomo.print_table(["Workers", "Threads each", "Flushes a second"], rows)


if __name__ == "__main__":
    main()
