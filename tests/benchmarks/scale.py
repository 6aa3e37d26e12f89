"""A million messages over 10,000 users: latency, throughput, use of indexes, and flushes a second."""

import random
import time
from itertools import cycle, islice

import numpy as np

from memobase.database import embedded
from tests.benchmarks import locomo
from tests.benchmarks.clients import rest_v2, send_all, v2_request
from tests.benchmarks.large_users import multiply
from tests.benchmarks.measuring import CONNECTIONS, memory_of, print_table
from tests.harness import Server, eventually, scratch_folder
from tests.model_server import ModelServer, op, reply

SMALL = {"users": 300, "requests": 100, "workers": ["1x4"]}
ITEMS_PER_USER = 100
TEMPLATES = 10
# An idle connection reports what it has read within ten seconds.
REPORTING_SECONDS = 11
# How each table's rows change in a copy. `t` is the template's row, and `u` the user who gets the copy.
NEW_ID = "md5(u.id || t.{}::text)::uuid"
COPIES = {
    "blobs_generalblob": {"id": NEW_ID.format("id")},
    "blobs_message": {"id": NEW_ID.format("id"), "blob_id": NEW_ID.format("blob_id")},
    "buffer_bufferzone": {"id": NEW_ID.format("id"), "blob_id": NEW_ID.format("blob_id")},
    "profiles_indexentry": {"message_id": NEW_ID.format("message_id")},
    "memobase_change": {"item_id": NEW_ID.format("item_id")},
}


def add_arguments(parser):
    locomo.add_data_argument(parser)
    parser.add_argument("--users", type=int, default=10_000)
    parser.add_argument("--requests", type=int, default=1000, help="of each kind at 16 connections, and 30%% alone")
    parser.add_argument("--workers", nargs="*", default=["1x16", "2x16", "4x16", "4x32"], help="processes x threads")


def populate(server, turns, users):
    """Ten users are recorded and embedded through the API. The others are copies of them, made in SQL."""
    for number in range(TEMPLATES):
        template = server.user(f"u{number}")
        locomo.send(template, turns[number * ITEMS_PER_USER :][:ITEMS_PER_USER])
        template.flush()
        template.wait_until_embedded()
    template_of_n = f"memobase_enduser t ON t.external_id = 'u' || n % {TEMPLATES}"
    others = f"generate_series({TEMPLATES}, {users - 1}) n JOIN {template_of_n}"
    multiply(server, "memobase_enduser", others, external_id="'u' || n", data="to_jsonb(t.id)")
    for table, changed in COPIES.items():
        rows = f"memobase_enduser u JOIN {table} t ON t.user_id = u.data::bigint ORDER BY u.id, t.id"
        multiply(server, table, rows, user_id="u.id", **changed)
    server.sql("VACUUM ANALYZE")
    server.sql("CHECKPOINT")


def scans(server):
    """The rows of each large table that have been read so far: without an index, and through one."""
    listing = "SELECT relname, seq_tup_read, idx_tup_fetch FROM pg_stat_user_tables WHERE relname = ANY(%s)"
    return {table: np.array(counts) for table, *counts in server.sql(listing, [[*COPIES, "memobase_enduser"]])}


def scanned_between(phase, before, after):
    read = {table: after[table] - before[table] for table in sorted(after)}
    return [[phase, f"`{table}`", *counts.tolist()] for table, counts in read.items() if counts.any()]


def latencies(server, options, queries):
    texts, chance = cycle(turn["text"] for turn in locomo.turns_of(options.data)), random.Random(0)
    makers = {
        "Search": lambda user: v2_request(user, "search", next(queries)),
        "Context": lambda user: v2_request(user, "context", next(queries)),
        "Record a message": lambda user: v2_request(user, "write", next(texts)),
        "Write a memory": lambda user: ("POST", f"/api/v2/users/{user}/memories", {"content": next(texts)}),
    }
    for name, make in makers.items():
        requests = [make(f"u{chance.randrange(options.users)}") for _ in range(options.requests * 13 // 10)]
        alone = send_all(server, requests[options.requests :])
        yield name, alone, send_all(server, requests[: options.requests], CONNECTIONS).rate
        eventually(server.is_idle, 300, 0.5)


def search_during_an_import(server, options, queries):
    def search():
        return rest_v2(server.user("u0"), "search", islice(queries, options.requests * 3 // 10))

    quiet = search()
    locomo.send(importer := server.user(), locomo.turns_of(options.data))
    busy = search()
    assert importer.status()["unembedded"], "the import was embedded before the searches ended"
    print(f"One user's search, p50 / p95 ms: {quiet} quiet, and {busy} while an import is embedded.\n")


def reads_and_writes(options):
    queries = locomo.distinct_queries(options.data)
    # The database outlives each server, whose connections report their scans as they close.
    with scratch_folder() as folder, embedded.running(folder / "data"):
        with Server(folder) as server:
            populate(server, locomo.turns_of(options.data), options.users)
        loaded = scans(server)
        with Server(folder) as server:
            time.sleep(3)  # For the worker to start, and queue its checks.
            eventually(lambda: not server.sql("SELECT FROM memobase_job WHERE claim IS NOT NULL"), 300, 0.5)
            time.sleep(REPORTING_SECONDS)
            started = scans(server)
            header = ["A random user each time", "p50 / p95 ms", f"A second at {CONNECTIONS} connections"]
            print_table(header, latencies(server, options, queries))
            search_during_an_import(server, options, queries)
            [(size,)] = server.sql("SELECT pg_size_pretty(pg_database_size(current_database()))")
            print(f"{options.users * ITEMS_PER_USER:,} messages take {size}. Memory (PSS): {memory_of(server)}.\n")
        rows = scanned_between("Start-up", loaded, started) + scanned_between("Requests", started, scans(server))
        print_table(["Phase", "Table", "Rows read without an index", "Through one"], rows)


def flushes_a_second(workers, threads):
    """With a model that takes one second. Embedding, scenes and persona are left out."""
    count, settings = 8 * workers * threads, {"llm_concurrency": threads, "enable_event_embedding": False}
    settings["layers_delay"] = 3600
    with ModelServer() as model, scratch_folder() as folder, Server(folder, "--only", "web", **settings) as web:
        model.default = lambda call: time.sleep(1) or reply(op("add", 1, call.lines[0][2]))
        send_all(web, [v2_request(f"u{n}", "write", f"I own {n} bees.") for n in range(count)], 4)
        send_all(web, [("POST", f"/api/v2/users/u{n}/flush", {}) for n in range(count)], 4)
        settings |= {"database_url": web.database_url, "llm_base_url": model.url, "data_dir": folder / "worker"}
        with Server(folder, "--only", "worker", "--workers", str(workers), **settings):
            eventually(lambda: web.sql("SELECT count(*) FROM profiles_userevent") == [(count,)], 300, 0.5)
        ends = [end.timestamp() for (end,) in web.sql("SELECT created_at FROM profiles_userevent ORDER BY 1")]
    # The first and last quarters include starting up and running dry.
    return round(count / 2 / (ends[3 * count // 4] - ends[count // 4]))


def run(options):
    reads_and_writes(options)
    rows = ([shape, flushes_a_second(*map(int, shape.split("x")))] for shape in options.workers)
    print_table(["Workers x threads in each", "Flushes a second, with a model that takes 1 s"], rows)
