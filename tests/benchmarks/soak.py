"""Many users write, search, edit and subscribe while processes are killed and the model misbehaves.

Each client keeps its own ledger of what was acknowledged. At the end the ledgers are set against the server.
"""

import json
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2
import psutil
import psycopg
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from tests.benchmarks.measuring import print_table
from tests.following import stream_url
from tests.harness import Server, eventually, is_running, scratch_folder
from tests.model_server import ModelServer, echo, error

SMALL = {"seeds": [1], "seconds": 10, "users": 2}
MODEL_TIMEOUT_SECONDS = 8
REQUEUE = """
from buffer.flushing import requeue
from memobase.models import EndUser
for user in EndUser.objects.all(): requeue(user, user.buffer.all())
"""


class Client:
    """One user's apps, which retry with the same idempotency key as a careful client would."""

    def __init__(self, server, number, seed):
        self.api, self.chance = server.user(f"user-{number}"), random.Random(f"{seed}-{number}")
        self.blobs, self.frames, self.faults, self.statuses = {}, [], Counter(), Counter()
        self.counter = self.api.remember("count 0", key="counter")
        self.edits = 0

    def persist(self, method, path, body, key=None):
        for _ in range(600):
            with suppress(httpx2.TransportError):
                response = self.api.request(method, path, json=body, headers={"Idempotency-Key": key} if key else {})
                self.statuses[response.status_code] += 1
                if response.is_success:
                    return response.json()
                assert response.status_code in (429, 503), response.text
            time.sleep(0.3)
        raise TimeoutError("The server did not come back.")

    def work(self, stop):
        while not stop.wait(self.chance.uniform(0.1, 0.6)):
            self.chance.choices([self.write, self.edit, self.flush], [6, 2, 1])[0]()

    def write(self):
        word = "".join(self.chance.choices("bcdfghjklmnpqrtvw", k=12))
        text = f"My parcel is called {word}."
        recorded = self.persist("POST", "messages", {"messages": [{"role": "user", "content": text}]}, word)
        self.blobs[recorded["id"]] = text
        found = self.persist("POST", "search", {"query": word, "layers": ["message"]})["results"]
        self.faults["not seen at once"] += recorded["message_ids"][0] not in [result["id"] for result in found]

    def edit(self):
        body = {"version": self.edits + 1, "content": f"count {self.edits + 1}"}
        self.persist("PATCH", f"memories/{self.counter['id']}", body, f"edit-{self.edits}")
        self.edits += 1

    def flush(self):
        self.persist("POST", "flush", {"wait": self.chance.random() < 0.2})

    def follow(self, stop):
        headers = {"Authorization": f"Bearer {self.api.key}"}
        while not stop.is_set():
            url = stream_url(self.api, after=self.frames[-1] if self.frames else 0)
            with suppress(OSError, WebSocketException), connect(url, additional_headers=headers) as socket:
                while not stop.is_set():
                    with suppress(TimeoutError):
                        if "seq" in (frame := json.loads(socket.recv(1))):
                            self.frames.append(frame["seq"])
            time.sleep(0.3)

    def is_settled(self):
        status = self.persist("GET", "status", None)
        self.persist("POST", "flush", {})
        return not (status["buffer"]["idle"] or status["buffer"]["processing"] or status["unembedded"])

    def logged(self):
        statement = """SELECT c.seq FROM memobase_change c JOIN memobase_enduser u ON u.id = c.user_id
                       WHERE external_id = %s AND layer IN ('message', 'memory')"""
        return {seq for (seq,) in self.api.server.sql(statement, [self.api.id])}

    def audit(self):
        stored = Counter(self.api.contents("messages", limit=1000))
        events = Counter(blob for event in self.api.all("events", limit=1000) for blob in event["blob_ids"])
        memories = self.api.all("memories", kind="note", limit=1000)
        sources = Counter(source for memory in memories for source in memory["sources"])
        counter = self.api.call("GET", f"memories/{self.counter['id']}")
        return self.faults + Counter(
            {
                "writes lost": sum(text not in stored for text in self.blobs.values()),
                "writes stored twice": stored.total() - len(set(stored) & set(self.blobs.values())),
                "blobs not in exactly one event": sum(events[blob] != 1 for blob in self.blobs),
                "messages not in exactly one memory": len(self.blobs) - sum(n == 1 for n in sources.values()),
                "edits lost or repeated": (counter["version"], counter["content"])
                != (self.edits + 1, f"count {self.edits}"),
                "changes missed": len(self.logged() - set(self.frames)),
                "changes repeated or out of order": self.frames != sorted(set(self.frames)),
            }
        )


class Saboteur:
    def __init__(self, server, model, seed):
        self.server, self.model, self.chance = server, model, random.Random(seed)
        self.done, self.seen = Counter(), set()

    def kill_one(self, words):
        with suppress(psutil.NoSuchProcess, IndexError, FileNotFoundError):
            self.chance.choice(self.server.processes(words)).kill()
            return True
        return False

    def kill_web(self):
        return self.kill_one("memobase.cli.web")

    def kill_worker(self):
        return self.kill_one("memobase.cli worker")

    def kill_database(self):
        return self.kill_one("bin/postgres")

    def kill_everything(self):
        self.server.kill()
        return self.server.start()

    def cut_connections(self):
        others = "pid <> pg_backend_pid() AND backend_type = 'client backend'"
        with suppress(psycopg.OperationalError):
            return self.server.sql(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}")
        return False

    def run(self, seconds):
        moods = [
            echo,
            echo,
            lambda call: time.sleep(MODEL_TIMEOUT_SECONDS + 2) or echo(call),
            lambda call: error(self.chance.choice([429, 500, 503])),
            lambda call: self.chance.choice(["", "No.", '{"memories": [', echo(call), echo(call)]),
        ]
        deadline, deck = time.monotonic() + seconds, []
        while time.monotonic() < deadline:
            self.model.default = self.chance.choice(moods)
            time.sleep(self.chance.uniform(12, 24))
            acts = [self.kill_web, self.kill_worker, self.kill_database, self.kill_everything, self.cut_connections]
            deck = deck or self.chance.sample(acts, len(acts))
            with suppress(psutil.NoSuchProcess):
                self.seen.update(self.server.processes())
            act = deck.pop()
            self.done[act.__name__] += bool(act())
        self.model.default = echo


def soak(seed, seconds, users):
    with ModelServer() as model, scratch_folder() as folder:
        settings = {"llm_base_url": model.url, "llm_timeout": MODEL_TIMEOUT_SECONDS, "buffer_flush_interval": 20}
        with Server(folder, "--workers", "2", **settings) as server, ThreadPoolExecutor(2 * users) as threads:
            clients = [Client(server, number, seed) for number in range(users)]
            saboteur, stop_work, stop_following = Saboteur(server, model, seed), threading.Event(), threading.Event()
            workers = [threads.submit(client.work, stop_work) for client in clients]
            followers = [threads.submit(client.follow, stop_following) for client in clients]
            try:
                saboteur.run(seconds)
                stop_work.set()
                for worker in workers:
                    worker.result()
                calm = time.monotonic()
                eventually(lambda: all(client.is_settled() for client in clients), timeout=180, interval=1)
                settled_in = time.monotonic() - calm
                # A model that talks nonsense four times running gets a blob parked, for an operator to requeue.
                parked = sum(client.api.status()["buffer"]["failed"] for client in clients)
                server.command("shell", "-c", REQUEUE)
                eventually(lambda: all(client.is_settled() for client in clients), timeout=180, interval=1)
                time.sleep(3)
            finally:
                stop_work.set()
                stop_following.set()
            for follower in followers:
                follower.result()
            faults = sum((client.audit() for client in clients), Counter())
        faults += Counter(orphans=sum(map(is_running, saboteur.seen)))
    writes = sum(len(client.blobs) + client.edits for client in clients)
    frames, refused = sum(len(c.frames) for c in clients), sum(c.statuses[503] for c in clients)
    kills = sum(count for act, count in saboteur.done.items() if act.startswith("kill"))
    figures = [kills, saboteur.done["cut_connections"], writes, frames, refused, parked, round(settled_in)]
    return [seed, *figures, dict(faults) or "none"]


def add_arguments(parser):
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--users", type=int, default=12)


def run(options):
    rows = [soak(seed, options.seconds, options.users) for seed in options.seeds]
    header = ["Seed", "Kills", "Cuts", "Writes", "Frames", "503s", "Parked", "Settled in, s", "Faults"]
    print_table(header, rows)
    raise SystemExit(any(row[-1] != "none" for row in rows))
