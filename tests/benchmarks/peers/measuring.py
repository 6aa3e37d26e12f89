"""The same requests to each system, from one client, one request at a time."""

import json
import random
import sys
import time
from collections import defaultdict
from datetime import UTC, datetime
from itertools import islice
from statistics import fmean, quantiles

from memobase.tokens import count_tokens
from tests.benchmarks.peers.loading import send, sessions_of
from tests.benchmarks.peers.system import DEPTH
from tests.benchmarks.search import corpus
from tests.benchmarks.startup import megabytes
from tests.model_server import ModelServer

WARM_UP, SEARCHES, WRITES, AWAITED_WRITES = 10, 200, 100, 15
INGESTED_TURNS, CHAT_SESSIONS = 400, 5


def milliseconds(seconds):
    cuts = quantiles(seconds, n=20, method="inclusive")
    return cuts[9] * 1000, cuts[18] * 1000


def time_calls(system, call, inputs):
    """Over HTTP, and for a library also in process."""
    system.seconds, system.inner_seconds = [], []
    for each in inputs:
        call(each)
    times = {system.name: system.seconds, f"{system.name} in process": system.inner_seconds}
    return {column: milliseconds(seconds[WARM_UP:]) for column, seconds in times.items() if seconds}


def latency(system, figures, size, questions, sentences):
    user, now = system.loaded[str(size)], datetime.now(UTC).isoformat()
    # Each size has new questions, so that no cache of embeddings or answers helps.
    queries = list(islice(questions, WARM_UP + SEARCHES))
    assert len(queries) > 2 * WARM_UP, "The data has too few questions for this many sizes."
    figures["Search", size] |= time_calls(system, lambda query: system.search(user, query), queries)

    messages = [[message | {"at": now}] for message in corpus(AWAITED_WRITES + WARM_UP + WRITES, sentences)[0]]
    figures["Write", size] |= time_calls(system, lambda one: system.add(user, one, "timed"), messages[AWAITED_WRITES:])
    system.wait_until_embedded()

    seconds = []
    for one in messages[:AWAITED_WRITES]:
        started = time.perf_counter()
        system.add(user, one, "timed")
        system.wait_until_embedded()
        seconds.append(time.perf_counter() - started)
    figures["Write, until embedded", size][system.name] = milliseconds(seconds)


def evidence_recall(system, conversations):
    shares = []
    for conversation in conversations:
        user, turn_ids = system.loaded[conversation["id"]]
        for question in conversation["questions"]:
            if evidence := set(question["evidence"]):
                found = {turn_ids[found] for found in system.search(user, question["question"])[:DEPTH]}
                shares.append(len(found & evidence) / len(evidence))
    return fmean(shares)


def speed_and_recall(system, figures, conversations, sizes, sentences):
    questions = list(dict.fromkeys(q["question"] for conversation in conversations for q in conversation["questions"]))
    random.Random(0).shuffle(questions)
    unasked, started = iter(questions), time.perf_counter()
    with system.serving():
        system.search(system.loaded[conversations[0]["id"]][0], "Is anybody there?")
        figures["Start to first search, s"][system.name] = time.perf_counter() - started
        for size in sizes:
            if str(size) in system.loaded:
                latency(system, figures, size, unasked, sentences)
        figures[f"LoCoMo evidence R@{DEPTH}"][system.name] = evidence_recall(system, conversations)

        turns, started = conversations[-1]["turns"][:INGESTED_TURNS], time.perf_counter()
        send(system, turns)
        figures["Ingest until embedded, messages/s"][system.name] = len(turns) / (time.perf_counter() - started)
        processes = [system.process, *system.process.children(recursive=True)]
        figures["Memory without PostgreSQL (PSS), MB"][system.name] = megabytes(processes)
    figures["Installed, MB"][system.name] = system.installed_megabytes()


def prompt_tokens(call):
    return count_tokens(call.text) + count_tokens(json.dumps(call.body.get("response_format", "")))


def model_use(system, figures, conversations):
    """The first speaker is the user. Sending whole sessions is the peers' cheapest way; exchanges are a live chat's."""
    turns = conversations[0]["turns"]
    sessions = {
        session: [m | {"role": "user" if m["name"] == turns[0]["speaker"] else "assistant"} for m in messages]
        for session, _, messages in islice(sessions_of(turns), CHAT_SESSIONS)
    }
    total = sum(map(len, sessions.values()))
    # Given a model, a server's background work would start on the loaded users too.
    system.database_name += "_chat"
    system.create_database()
    with ModelServer() as model, system.serving(model_url=model.url):
        model.default = system.script
        for pace, step in (("exchange", 2), ("session", total)):
            user, model.calls = system.new_user(), []
            for session, messages in sessions.items():
                for first in range(0, len(messages), step):
                    system.converse(user, messages[first : first + step], session)
                    system.settle(user)
            system.end_chat(user)
            assert system.count_memories(user), f"{system.name} took no memory from the scripted model"
            figures[f"Model calls, {total} messages sent by {pace}"][system.name] = len(model.calls)
            figures[f"Prompt tokens, {total} messages sent by {pace}"][system.name] = sum(
                map(prompt_tokens, model.calls)
            )


def measure(systems, conversations, sizes, sentences):
    """{row: {column: figure}}. A latency's row is (what, size), and its figure is (p50, p95)."""
    figures = defaultdict(dict)
    for system in systems:
        started = time.monotonic()
        speed_and_recall(system, figures, conversations, sizes, sentences)
        model_use(system, figures, conversations)
        print(f"{system.name}: measured in {time.monotonic() - started:.0f} s", file=sys.stderr)
    return figures
