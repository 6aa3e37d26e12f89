"""Search, context and writes through each interface, for users of 5,000, 20,000 and 80,000 items.

One item in twenty is a memory, which is all that v1 searches. Times include embedding the query, and no query is asked
twice. Writes are embedded meanwhile, but not flushed. The proxy's model is scripted and instant.
"""

import threading
import uuid
from functools import partial
from itertools import cycle, islice
from statistics import fmean, median
from urllib.parse import urlencode

import httpx2
import numpy as np

from tests.benchmarks import clients, large_users, locomo
from tests.benchmarks.feed import push_timings
from tests.benchmarks.measuring import (
    CONNECTIONS,
    Connection,
    Timing,
    megabytes,
    memory_of,
    milliseconds,
    print_table,
    run_command,
)
from tests.benchmarks.services import set_up_django
from tests.browser import chromium
from tests.harness import ADMIN_PASSWORD, Server, eventually, scratch_folder
from tests.model_server import ModelServer, stream
from tests.sdk.drivers import JS_MODULES, Node, install_js_sdk, load_sdk
from tests.sdk.relay import Relay
from tests.v1 import chat

SMALL = {"sizes": [500], "requests": 20}
WARM_UP, OPEN_STREAMS, REPEATS, TURNS = 5, 200, 2000, 7
# It has no rate, as a browser opens only six connections.
BROWSER = "TypeScript SDK in Chromium, through a relay"


def add_arguments(parser):
    locomo.add_data_argument(parser)
    large_users.add_sizes_argument(parser)
    parser.add_argument("--requests", type=int, default=120, help="for each figure (default: %(default)s)")


def sdks(server, project):
    yield "Python SDK", clients.python_sdk
    yield "Python SDK, async", clients.async_python_sdk
    with Node(project) as node:
        yield "TypeScript SDK in Node", partial(clients.js_sdk, node.evaluate, server.url)
    with Relay(server, project / JS_MODULES) as relay, chromium() as browser:
        load_sdk(page := browser.new_page(), relay.url)
        yield BROWSER, partial(clients.js_sdk, page.evaluate, relay.url)


def interfaces(server, project):
    yield from [("REST v2", clients.rest_v2), ("REST v1", clients.rest_v1), ("MCP", clients.mcp)]
    yield "MCP, official client", clients.official_mcp
    yield from sdks(server, project)


def begin_chat(port, key, question):
    connection = Connection(port, key)
    connection.send("POST", "/v1/chat/completions", {"model": "m", "stream": True, "messages": chat(question)})
    return connection


def first_token_times(port, key, questions):
    def ask(question):
        opened.append(begin_chat(port, key, question))
        assert opened[-1].read(first_chunk=True).startswith(b"data:")

    opened = []
    for question in questions:
        yield milliseconds(ask, question)
        with opened.pop() as connection:
            connection.read()


def console_headers(server):
    with httpx2.Client(base_url=server.url, trust_env=False) as browser:
        token = browser.get("/admin/login/?next=/admin/").cookies["csrftoken"]
        form = {"username": "admin", "password": ADMIN_PASSWORD, "csrfmiddlewaretoken": token}
        assert browser.post("/admin/login/?next=/admin/", data=form).is_redirect
    cookie = "; ".join(f"{name}={value}" for name, value in browser.cookies.items())
    kind = "application/x-www-form-urlencoded"
    return {"Cookie": cookie, "X-CSRFToken": browser.cookies["csrftoken"], "Content-Type": kind}


class Bench:
    """One server and its large users, each of whom is a column."""

    def __init__(self, server, model, users, options):
        self.server, self.model, self.users, self.requests = server, model, users, options.requests
        self.columns = [f"{size:,} items" for size in options.sizes]
        self.queries = locomo.distinct_queries(options.data)
        self.sayings = cycle(turn["text"] for turn in locomo.turns_of(options.data))

    def texts(self, action="search", fraction=1):
        return list(islice(self.sayings if action == "write" else self.queries, max(self.requests // fraction, 2)))

    def settle(self):
        """So that no figure pays for the writes of the one before it."""
        eventually(self.server.is_idle, 300)
        self.server.sql("UPDATE buffer_bufferzone SET status = 'done' WHERE status = 'idle'")

    def table(self, title, rows):
        """Each row is its name, and what measures it for one user."""

        def cell(measure, user):
            self.settle()
            return measure(user)

        print_table([title, *self.columns], ([name, *map(partial(cell, how), self.users)] for name, how in rows))

    def latency_and_rate(self, name, drive, action, user):
        alone = Timing(drive(user, action, self.texts(action)).times[WARM_UP:])
        if name == BROWSER:
            return alone
        self.settle()
        return f"{alone}; {drive(user, action, self.texts(action), CONNECTIONS).rate:,}"

    def added_to_rest(self, project):
        """In turns, because the machine drifts by more than these differences."""

        def p50(drive):
            return Timing(drive(self.users[0], "search", self.texts(fraction=2)).times[WARM_UP:]).percentile(50)

        for name, drive in islice(interfaces(self.server, project), 1, None):
            yield [name, median(p50(drive) - p50(clients.rest_v2) for _ in range(TURNS))]

    def through_each(self, action, project):
        each = interfaces(self.server, project)
        rows = ((name, partial(self.latency_and_rate, name, drive, action)) for name, drive in each)
        self.table(f"{action.title()}: p50 / p95 ms; a second at {CONNECTIONS} connections", rows)

    def search(self, user, fraction=1, **fields):
        return clients.rest_v2(user, "search", self.texts(fraction=fraction), **fields)

    def first_search(self, user):
        before = megabytes(self.server.processes("cli.web"))
        first = self.search(user, fraction=self.requests).times[0]
        return f"{first:,.0f} ms; {megabytes(self.server.processes('cli.web')) - before} MB"

    def reranked(self, user):
        return Timing(self.search(user, fraction=8, rerank=True).times[1:])

    def cached_recalls(self, project):
        """A mean, as a browser's clock is too coarse for one. The first call fills the cache."""
        for name, drive in sdks(self.server, project):
            yield [name, fmean(drive(self.users[-1], "context", self.texts()[:1] * REPEATS).times[1:]) * 1000]

    def added_by_proxy(self, user):
        alone = Timing(list(first_token_times(self.model.server_port, "none", self.texts()))).percentile(50)
        return Timing([each - alone for each in first_token_times(self.server.port, user.key, self.texts())][WARM_UP:])

    def search_beside_streams(self):
        """Their chats are another user's."""
        finished, other = threading.Event(), self.server.user().as_client("app")
        self.model.on("linger", lambda call: stream("word " for _ in iter(lambda: finished.wait(0.5), True)))
        opened = [begin_chat(self.server.port, other.key, f"linger {number}") for number in range(OPEN_STREAMS)]
        for connection in opened:
            connection.read(first_chunk=True)
        yield f"Search beside {OPEN_STREAMS} open streams of the proxy", self.search
        finished.set()
        for connection in opened:
            with connection:
                connection.read()

    def console(self, headers, page, user):
        [(pk,)] = self.server.sql("SELECT id FROM memobase_enduser WHERE external_id = %s", [user.id])
        path, forms = f"/admin/users/{pk}/{page}", [{"query": q, "max_tokens": 1000} for q in self.texts(fraction=8)]
        requests = [("POST", path, urlencode(form).encode()) if page else ("GET", path) for form in forms]
        return Timing(clients.send_all(self.server, requests, **headers).times[1:])

    def command(self, name, action, user):
        texts = self.texts(action, fraction=40)
        return Timing([milliseconds(run_command, self.server, name, text, "--user", user.id) for text in texts])

    def other_reads(self):
        headers = console_headers(self.server)
        yield "Search, reranked", self.reranked
        yield from self.search_beside_streams()
        yield "Console: the user's page", partial(self.console, headers, "")
        yield "Console: a query in the playground", partial(self.console, headers, "playground/")
        yield "`memobase recall`", partial(self.command, "recall", "context")

    def other_writes(self):
        yield "Added by the proxy before the first token", self.added_by_proxy
        yield "From sending a write to another client's frame", lambda u: push_timings(u, self.texts("write"))[0]
        yield "`memobase remember`", partial(self.command, "remember", "write")

    def kept_of_exact_scan(self, vectors, user):
        """The share of the top 10 that is the same when every row is scored in full, with unquantised vectors."""
        from memobase.access import Access
        from memobase.models import EndUser
        from profiles.recall import ranking
        from profiles.recall import vectors as scanning
        from profiles.recall.schemas import SearchRequest
        from profiles.recall.search import search

        exact, stored, kept = vectors[user.id], EndUser.objects.get(external_id=user.id), []
        ranking.SEEDS = len(exact)
        scanning.cosines = lambda query, integers, factors: np.insert(exact @ query, 0, 0) * (factors > 0)
        for query in self.texts():
            results = search(Access(stored.project), stored, SearchRequest(query=query)).results
            kept.append(len({str(r.id) for r in results} & {r["id"] for r in user.search(query)}) / len(results))
        return f"{fmean(kept):.3f}"


def load(server, options):
    """The vectors of each new user's items."""
    from memobase.embeddings import get_embedder

    sentences = large_users.embedded_sentences(options.data, get_embedder())
    users = {str(uuid.uuid4()): size for size in options.sizes}
    return {
        name: large_users.fill(server.user(name), size, sentences, get_embedder(), memories=size // 20)
        for name, size in users.items()
    }


def run(options):
    settings = {"max_chat_blob_buffer_token_size": 10**9, "buffer_flush_interval": 10**5, "layers_delay": 10**5}
    with ModelServer() as model, scratch_folder() as folder, scratch_folder() as project:
        model.default, settings["llm_base_url"] = lambda call: stream(["Hello."]), model.url
        install_js_sdk(project)
        with Server(folder, "--only", "web", **settings) as server:
            set_up_django(server)
            vectors = load(server, options)
        with Server(folder, **settings) as server:
            bench = Bench(server, model, [server.user(name).as_client("app") for name in vectors], options)
            # The embedder, threads and connections come on first use, which is no cost of a user's size.
            (first := server.user()).say("I live in Lisbon.")
            first.wait_until_embedded()
            clients.rest_v2(first, "search", bench.texts(), CONNECTIONS)
            print(f"Memory (PSS) before a large user is searched: {memory_of(server)}.\n")
            bench.table("Once in a process", [("First search; memory that it adds", bench.first_search)])
            bench.through_each("search", project)
            bench.through_each("context", project)
            print(f"Memory (PSS) after those: {memory_of(server)}.\n")
            print_table(["Added to a search by REST v2", "ms"], bench.added_to_rest(project), digits=1)
            print_table(["A cached recall", "µs"], bench.cached_recalls(project), digits=0)
            bench.table("Other reads: p50 / p95 ms", bench.other_reads())
            bench.table("Accuracy", [("Top 10 of an exact scan kept", partial(bench.kept_of_exact_scan, vectors))])
            bench.table("Other writes: p50 / p95 ms", bench.other_writes())
            bench.through_each("write", project)
            print(f"Memory (PSS) at the end, with the reranker loaded: {memory_of(server)}.\n")
