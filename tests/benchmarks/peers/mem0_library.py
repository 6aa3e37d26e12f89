"""mem0 on pgvector with HNSW, with messages stored as they are, and no spaCy."""

import hashlib
import re
from pathlib import Path
from uuid import uuid4

from tests.benchmarks.large_users import copy_rows, corpus
from tests.benchmarks.peers.system import (
    DEPTH,
    EMBEDDER,
    ONNX_EMBEDDER,
    System,
    facts_in,
    indexes_rebuilt,
    with_speaker,
)

SERVED = ("mem0ai==2.2.1", "psycopg[binary,pool]", "fastapi", "uvicorn[standard]")


def payload(text):
    return {"data": text, "text_lemmatized": text, "hash": hashlib.md5(text.encode()).hexdigest()}


class Mem0(System):
    """Its quickest set-up."""

    name = "mem0"
    requirements = (*SERVED, "fastembed")
    embedder = ("fastembed", ONNX_EMBEDDER)

    # With no index scans it is the same search, over every row. Its words are found by a bitmap scan.
    exact_scan = (("PGOPTIONS", "-c enable_indexscan=off"),)

    def command(self, model_url):
        # With no model, its client points at the wrapper itself, so that no call can leave the machine.
        arguments = [str(self.port), self.database_url, *self.embedder, model_url or f"http://127.0.0.1:{self.port}"]
        settings = {"MEM0_TELEMETRY": "False", "MEM0_DIR": str(self.folder), "OPENROUTER_API_KEY": ""}
        settings["FASTEMBED_CACHE_PATH"] = str(self.folder / "models")
        return [self.venv / "bin/python", "-P", Path(__file__).with_name("mem0_server.py"), *arguments], settings

    def library(self, user, method, **arguments):
        answer = self.call("POST", f"/{user}/{method}", arguments)
        self.times[f"{self.name} in process"].append(answer["seconds"] * 1000)
        return answer.get("results")

    def create_user(self, user):
        self.library(user, "create")

    def add(self, user, messages, session):
        shaped = [{"role": message["role"], "content": with_speaker(message)} for message in messages]
        return [added["id"] for added in self.library(user, "add", messages=shaped, user_id=user, infer=False)]

    def search(self, user, query):
        results = self.library(user, "search", query=query, top_k=DEPTH, filters={"user_id": user})
        assert all(found["user_id"] == user for found in results)
        return [found["id"] for found in results]

    def fill(self, user, size, sentences):
        """The first message goes through `add`. The others copy its row, with their own text and vector."""
        messages, vectors = corpus(size, sentences)
        self.add(user, messages[:1], "first")
        with self.database() as database, database.transaction():
            (template,) = database.execute(f"SELECT payload FROM {user}").fetchone()
            rows = (
                [uuid4(), vector, template | payload(with_speaker(message))]
                for message, vector in zip(messages[1:], vectors[1:], strict=True)
            )
            with indexes_rebuilt(database, f"tablename = '{user}' AND indexdef NOT LIKE '%btree%'"):
                copy_rows(database, user, ["uuid", "vector", "jsonb"], rows)

    def converse(self, user, messages, session):
        shaped = [{"role": message["role"], "content": message["content"]} for message in messages]
        self.library(user, "add", messages=shaped, user_id=user)

    def script(self, call):
        said = re.search(r"^## New Messages\n(.*?)^## ", call.prompt, re.M | re.S)[1]
        return {"memory": [{"text": fact, "attributed_to": "user"} for fact in facts_in(said)]}

    def count_memories(self, user):
        return self.watcher.execute(f"SELECT count(*) FROM {user}").fetchone()[0]


class Mem0OnTorch(Mem0):
    """With `huggingface`, its usual provider for a sentence-transformers model."""

    name = "mem0_torch"
    requirements = (*SERVED, "sentence-transformers", "torch==2.13.0")
    embedder = ("huggingface", EMBEDDER)
    exact_scan = ()
