"""Memobase with its default settings."""

import time
from contextlib import contextmanager

from memobase.embeddings import LocalEmbedder
from tests.benchmarks import cost, large_users
from tests.benchmarks.peers.system import DEPTH, EMBEDDER, System
from tests.benchmarks.real_model import is_settled
from tests.harness import ROOT, Server, eventually

LAYERS = ["tidy", "scenes", "persona"]


class Memobase(System):
    name = "Memobase"
    requirements = (ROOT,)  # Installed only to be weighed: the server runs from the checkout.

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.script = cost.scripted(share=1)

    @contextmanager
    def running(self, model_url=None, loading=False):
        """A worker would embed the messages that `fill` has vectors for."""
        settings = {"database_url": self.database_url} | (
            {"llm_base_url": model_url, "layers_delay": 0.001} if model_url else {}
        )
        with Server(self.folder, *(["--only", "web"] if loading else []), **settings) as self.server:
            self.port = self.server.port
            yield self.server.process.pid

    def add(self, user, messages, session):
        return self.call("POST", f"/api/v2/users/{user}/messages", {"messages": messages, "session": session})[
            "message_ids"
        ]

    def search(self, user, query):
        answer = self.call("POST", f"/api/v2/users/{user}/search", {"query": query, "limit": DEPTH})
        return [found["id"] for found in answer["results"]]

    def wait_until_embedded(self):
        while self.watcher.execute("SELECT 1 FROM profiles_indexentry WHERE embedder = '' LIMIT 1").fetchone():
            time.sleep(0.002)

    def fill(self, user, size, sentences):
        large_users.fill(self.server.user(user), size, sentences, LocalEmbedder(EMBEDDER))

    def converse(self, user, messages, session):
        self.add(user, [{"role": m["role"], "content": m["content"]} for m in messages], session)

    def settle(self, user):
        eventually(self.server.is_idle, timeout=300, interval=0.02)

    def end_chat(self, user):
        """Scenes and the persona put off a little news for days. Ageing it brings those calls into the count."""
        self.server.user(user).flush()
        self.settle(user)
        eventually(lambda: self.hurry(user), timeout=300)

    def hurry(self, user):
        self.watcher.execute("UPDATE profiles_memory SET updated_at = updated_at - interval '8 days'")
        self.watcher.execute("UPDATE memobase_job SET due_at = now() WHERE due_at > now() AND kind = ANY(%s)", [LAYERS])
        self.settle(user)
        return is_settled(self.server.user(user))

    def count_memories(self, user):
        return sum(memory["kind"] != "summary" for memory in self.server.user(user).all("memories"))
