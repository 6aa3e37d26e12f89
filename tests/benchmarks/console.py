"""Time and queries of each console page, on a database seeded by SQL.

There is a user for every ten blobs, in ten projects. One user holds 2% of all blobs, and 5% of the blobs are not done.
Pages are rendered in this process, each on a new database connection, as the server does it.
"""

import statistics
import sys
import time
from functools import partial

from tests.benchmarks.large_users import multiply
from tests.benchmarks.measuring import print_table
from tests.benchmarks.services import services

SMALL = {"blobs": 2000, "repeats": 1}


def uid(tag, number="n"):
    return f"('{tag:08x}' || lpad(to_hex({number}), 24, '0'))::uuid"


def seed(server, blobs):
    """Columns that are not named here are copied from a row of the sample user."""
    from memobase.console.sample import load_sample
    from memobase.models import Project

    load_sample(Project.objects.get())
    fill, users, flushes = partial(multiply, server), blobs // 10, blobs // 4

    def owner(n="n"):
        return f"1000 + CASE WHEN ({n}) / 4 % 50 = 0 THEN 0 ELSE ({n}) / 4 * 7919::bigint % {users} END"

    def at(n="n"):
        return f"now() - interval '30 days' * (1 - ({n}) / {blobs}.0)"

    user, project, joined = "1000 + n", "'p' || n % 10", at("n * 10")
    fill("memobase_project", 10, id=project, monthly_token_quota=10**6)
    named = {"external_id": "'user-' || n", "data": "NULL"}
    fill("memobase_enduser", users, id=user, project_id=project, updated_at=joined, **named)
    token = {"id": uid(9), "secret_hash": "md5(n::text)"}
    fill("memobase_credential", users, user_id=user, project_id=project, created_at=joined, **token)
    due = "CASE WHEN n % 10 = 3 THEN now() + interval '1 day' END"
    fill("memobase_job", users, user_id=user, kind="'flush'", due_at=due, finished_at=joined)
    fill("blobs_generalblob", blobs, id=uid(1), user_id=owner(), created_at=at())
    of_blob = {"blob_id": uid(1), "user_id": owner(), "seq": "n"}
    fill("blobs_message", blobs, id=uid(2), at=at(), session="'s' || n / 5000", **of_blob)
    state = "coalesce((ARRAY['failed', 'processing', 'idle', 'idle', 'idle'])[n % 101], 'done')"
    fill("buffer_bufferzone", blobs, id=uid(3), status=state, created_at=at(), updated_at=at(), **of_blob)
    unembedded = {"memory_id": "NULL", "past_id": "NULL", "embedder": "'none'"}
    fill("profiles_indexentry", blobs, user_id=owner(), message_id=uid(2), **unembedded)
    fill("memobase_change", blobs, user_id=owner(), project_id=f"'p' || ({owner()}) % 10", seq="n")
    of_flush = {"user_id": owner("n * 4"), "created_at": at("n * 4"), "updated_at": at("n * 4")}
    fill("profiles_userevent", flushes, id=uid(4), reply="''", **of_flush)
    fill("profiles_eventblob", blobs, blob_id=uid(1), event_id=uid(4, "n / 4"))
    kind = "CASE WHEN n % 7 = 0 THEN 'profile' ELSE 'note' END"
    fill("profiles_memory", flushes, id=uid(5), event_id=uid(4), kind=kind, content="'Fact number ' || n", **of_flush)
    fill("profiles_memoryversion", flushes, memory_id=uid(5))
    fill("profiles_source", flushes, memory_id=uid(5), message_id=uid(2, "n * 4"), parent_id="NULL")
    server.sql("VACUUM ANALYZE")


def pages(blobs):
    from django.urls import reverse

    from memobase.console.admin.plain import PlainAdmin
    from memobase.console.site import site

    user, buffers = "/admin/users/1000/", "/admin/buffer/bufferzone/"
    yield "dashboard", "/admin/"
    yield "users", "/admin/memobase/enduser/"
    yield "users, searched", "/admin/memobase/enduser/?q=user-770"
    yield "search box", "/admin/search/?s=user-770&extended=1"
    yield "buffers", buffers
    for query in (
        "state=failed",
        "state=done",
        "project=p0",
        "user=user-10",
        "age=over-week",
        f"p={blobs // 10_000 or 1}",
    ):
        yield f"buffers, {query}", f"{buffers}?{query}"
    yield "a buffer entry", "/admin/buffers/00000003-0000-0000-0000-000000000000/"
    yield "an ordinary user", "/admin/users/1010/"
    yield "the largest user", user
    for tab in ("memories", "timeline", "sessions", "clients", "playground"):
        yield f"their {tab}", f"{user}{tab}/"
    yield "a memory", f"{user}memories/00000005-0000-0000-0000-000000000000/"
    yield "projects", "/admin/memobase/project/"
    for tab in ("", "settings/", "webhooks/", "staff/"):
        yield f"project {tab[:-1] or 'keys'}", f"/admin/projects/p0/{tab}"
    yield "audit log", "/admin/audit/"
    for model, table in site._registry.items():
        if isinstance(table, PlainAdmin) and table.project_path and model.objects.all()[1000:].exists():
            opts = model._meta
            yield (
                f"table of {opts.verbose_name_plural}",
                reverse(f"admin:{opts.app_label}_{opts.model_name}_changelist"),
            )


def measure(client, url, options):
    from django.db import connection

    queries, seconds = [], []

    def note(execute, statement, params, many, context):
        started = time.perf_counter()
        result = execute(statement, params, many, context)
        queries.append((time.perf_counter() - started, statement))
        return result

    for _ in range(options.repeats):
        connection.close()
        queries.clear()
        with connection.execute_wrapper(note):
            started = time.perf_counter()
            assert client.get(url).status_code == 200, url
            seconds.append(time.perf_counter() - started)
    for taken, statement in queries:
        if options.show_over and taken * 1000 > options.show_over:
            print(f"  {taken * 1000:.0f} ms: …{statement[statement.find(' FROM ') :][:400]}", file=sys.stderr)
    return round(statistics.median(seconds) * 1000), len(queries)


def report(options):
    from django.contrib.auth.models import User
    from django.test import Client

    member, _ = User.objects.get_or_create(username="member", is_staff=True)
    member.memberships.get_or_create(project_id="p0", role=3)
    clients = [Client(headers={"host": "localhost"}) for _ in range(2)]
    clients[0].force_login(User.objects.get(username="admin"))
    clients[1].force_login(member)
    rows = (
        [name, *(cell for client in clients for cell in measure(client, url, options))]
        for name, url in pages(options.blobs)
    )
    print_table(["Page", "Superuser, ms", "Queries", "Staff of one project, ms", "Queries"], rows)


def add_arguments(parser):
    parser.add_argument("--blobs", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--show-over", type=float, default=0, metavar="MS", help="print queries slower than this")


def run(options):
    with services() as server:
        seed(server, options.blobs)
        print(f"{options.blobs:,} blobs, {options.blobs // 10:,} users; median of {options.repeats}\n")
        report(options)
