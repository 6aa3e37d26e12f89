"""Search and context latency over HTTP for one large user, embedding of the query included.

Each message joins two LoCoMo sentences. Embedding them all would take minutes, so its vector is the mean of theirs.
"""

import argparse
import http.client
import json
import os
import random
import re
import time
from datetime import UTC, datetime, timedelta
from statistics import fmean, quantiles

import django
import numpy as np
import psycopg

from tests.benchmarks import locomo
from tests.harness import KEY, Server, scratch_folder

SESSION_MESSAGES = 500
COMPARED_QUERIES = 60


def embedded_sentences(conversations, embedder):
    """(speaker, text, vector) of each sentence that is long enough to say something."""
    turns = [turn for conversation in conversations for turn in conversation["turns"]]
    said = [(t["speaker"], s) for t in turns for s in re.split(r"(?<=[.!?]) ", t["text"]) if len(s) > 30]
    made = embedder.embed_passages([text for _, text in said])
    return [(*pair, vector) for pair, vector in zip(said, made, strict=True) if vector is not None]


def corpus(size, sentences):
    """Messages spread over two years, and the exact vector of each. One size always gives the same."""
    chance, start = random.Random(size), datetime(2022, 1, 1, tzinfo=UTC)
    pairs = [chance.sample(sentences, 2) for _ in range(size)]
    times = [(start + timedelta(days=730 * place / size)).isoformat() for place in range(size)]
    messages = [
        {"role": "user", "name": one[0], "content": f"{one[1]} {other[1]}", "at": at}
        for (one, other), at in zip(pairs, times, strict=True)
    ]
    exact = np.array([one[2] + other[2] for one, other in pairs])
    return messages, exact / np.linalg.norm(exact, axis=1, keepdims=True)


def fill(server, user, size, sentences, embedder):
    """Returns the exact vector of each message."""
    messages, exact = corpus(size, sentences)
    for first in range(0, size, SESSION_MESSAGES):
        user.say(*messages[first : first + SESSION_MESSAGES], session=str(first))
    with psycopg.connect(server.database_url, autocommit=True) as database:
        ids = database.execute("SELECT id FROM profiles_indexentry WHERE embedder = '' ORDER BY id").fetchall()
        database.execute("CREATE TEMPORARY TABLE made (id bigint, vector halfvec)")
        with database.cursor().copy("COPY made FROM STDIN (FORMAT BINARY)") as copy:
            copy.set_types(["int8", "bytea"])
            for (entry_id,), vector in zip(ids, exact.astype(">f2"), strict=True):
                copy.write_row([entry_id, len(vector).to_bytes(2) + bytes(2) + vector.tobytes()])
        update = "UPDATE profiles_indexentry e SET vector = made.vector, embedder = %s FROM made WHERE made.id = e.id"
        database.execute(update, [embedder.name])
        database.execute("VACUUM ANALYZE")
    return exact


def milliseconds(user, route, bodies):
    """httpx would add half a millisecond of its own."""
    connection, times = http.client.HTTPConnection("127.0.0.1", user.server.port), []
    for body in bodies:
        started = time.perf_counter()
        path, headers = f"/api/v2/users/{user.id}/{route}", {"Authorization": f"Bearer {KEY}"}
        connection.request("POST", path, json.dumps(body).encode(), headers)
        response = connection.getresponse()
        answer = response.read()
        times.append((time.perf_counter() - started) * 1000)
        assert response.status == 200, answer
    connection.close()
    return times


def percentiles(times):
    cuts = quantiles(times, n=20)
    return f"{cuts[9]:.1f} / {cuts[18]:.1f}"


def kept_of_exact_scan(user, exact, queries):
    """The share of the top 10 that is the same when every row is scored in full, with unquantised vectors."""
    from memobase.access import Access
    from memobase.models import EndUser
    from profiles.recall import ranking, vectors
    from profiles.recall.schemas import SearchRequest
    from profiles.recall.search import search

    ranking.SEEDS = len(exact)
    vectors.cosines = lambda query, integers, factors: np.insert(exact @ query, 0, 0) * (factors > 0)
    stored, kept = EndUser.objects.get(external_id=user.id), []
    for query in queries:
        best = {str(result.id) for result in search(Access(stored.project), stored, SearchRequest(query=query)).results}
        kept.append(len(best & {result["id"] for result in user.search(query)}) / len(best))
    return fmean(kept)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    locomo.add_data_argument(parser)
    parser.add_argument("--sizes", type=int, nargs="+", default=[5000, 20_000, 80_000])
    options = parser.parse_args()
    questions = list(dict.fromkeys(q["question"] for conversation in options.data for q in conversation["questions"]))
    random.Random(0).shuffle(questions)
    bodies = [{"query": question} for question in questions]
    with scratch_folder() as folder, Server(folder, "--only", "web") as server:
        os.environ.update(server.environment, DJANGO_SETTINGS_MODULE="memobase.settings")
        django.setup()
        from memobase.embeddings import get_embedder

        embedder = get_embedder()
        sentences, rows = embedded_sentences(options.data, embedder), []
        for size in options.sizes:
            user = server.user()
            exact = fill(server, user, size, sentences, embedder)
            first = milliseconds(user, "search", bodies[:20])[0]
            reranked = milliseconds(user, "search", [body | {"rerank": True} for body in bodies[:21]])[1:]
            times = [milliseconds(user, "search", bodies[20:520]), milliseconds(user, "context", bodies[-200:])]
            kept = kept_of_exact_scan(user, exact, questions[:COMPARED_QUERIES])
            rows.append([size, *map(percentiles, [*times, reranked]), round(first), kept])
    header = ["Items", "Search p50 / p95 ms", "Context", "Reranked", "First search ms", "Exact top 10 kept"]
    locomo.print_table(header, rows)


if __name__ == "__main__":
    main()
