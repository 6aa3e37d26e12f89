"""The same requests to each system, from one client, one request at a time.

All systems run throughout and take short turns, in an order that rotates, so that the machine's drift hits them alike.
"""

import json
import time
from collections import defaultdict
from contextlib import ExitStack
from datetime import UTC, datetime
from itertools import islice
from statistics import fmean

from memobase.tokens import count_tokens
from tests.benchmarks import locomo
from tests.benchmarks.large_users import corpus
from tests.benchmarks.measuring import Timing, megabytes, milliseconds
from tests.benchmarks.peers.loading import send
from tests.benchmarks.peers.system import DEPTH
from tests.model_server import ModelServer

SEARCH, WRITE, RECALL = "Search", "Write", f"LoCoMo evidence R@{DEPTH}"
SEARCHES_A_TURN, WRITES_A_TURN = 25, 20
# Untimed: searches before the first round of a size, and calls that open each turn, as caches cool between turns.
WARM_UP, OPENING = 50, 2
COMPARED_QUERIES, INGESTED_TURNS, CHAT_SESSIONS = 50, 400, 5


def in_rounds(systems, rounds, call):
    """Each system gets `call(system, input)` for every input of every round. Returns the Timing of each column."""
    times = defaultdict(list)
    for number, inputs in enumerate(rounds):
        first = number % len(systems)
        for system in systems[first:] + systems[:first]:
            system.times.clear()
            for each in inputs:
                call(system, each)
            for column, taken in system.times.items():
                times[column] += taken[OPENING:]
            # Work that it has put off must not fall into another's turn.
            system.wait_until_embedded()
    return {column: Timing(taken) for column, taken in times.items()}


def searches(systems, figures, size, options, questions, untimed):
    """Each size has new questions, so that no cache of embeddings or answers helps."""

    def search(system, query):
        counts[system.name].append(min(len(system.search(system.loaded[str(size)], query)), DEPTH))

    counts = defaultdict(list)
    in_rounds(systems, [list(islice(untimed, WARM_UP))], search)
    counts.clear()
    rounds = [[*islice(untimed, OPENING), *islice(questions, SEARCHES_A_TURN)] for _ in range(options.rounds)]
    assert len(rounds[-1]) == OPENING + SEARCHES_A_TURN, "The data has too few questions for so many sizes and rounds."
    figures[SEARCH, size] = in_rounds(systems, rounds, search)
    figures[f"Results a search, of {DEPTH}, at {size:,}"] = {name: fmean(each) for name, each in counts.items()}


def writes(systems, figures, size, options, messages):
    def write(system, message):
        system.add(system.loaded[str(size)], [message | {"at": datetime.now(UTC).isoformat()}], "timed")

    def write_and_wait(system, message):
        write(system, message)
        system.wait_until_embedded()

    rounds = [list(islice(messages, OPENING + WRITES_A_TURN)) for _ in range(options.rounds)]
    figures[WRITE, size] = in_rounds(systems, rounds, write)
    for message in islice(messages, options.rounds):
        for system in systems:
            awaited = figures["Write, until embedded", size].setdefault(system.name, Timing([]))
            awaited.times.append(milliseconds(write_and_wait, system, message))


def kept_of_exact_scan(system, figures, sizes, queries):
    def results(**how):
        with system.serving(**how):
            return [[set(system.search(system.loaded[str(size)], query)) for query in queries] for size in sizes]

    for size, found, exact in zip(sizes, results(), results(variables=system.exact_scan), strict=True):
        shares = [len(one & best) / len(best) for one, best in zip(found, exact, strict=True) if best]
        figures[f"Top {DEPTH} of its own exact scan kept, at {size:,}"][system.name] = fmean(shares)


def evidence_recall(system, conversations):
    shares = []
    for conversation in conversations:
        user, turn_ids = system.loaded[conversation["id"]]
        for question in conversation["questions"]:
            if evidence := set(question["evidence"]):
                found = {turn_ids[found] for found in system.search(user, question["question"])[:DEPTH]}
                shares.append(len(found & evidence) / len(evidence))
    return fmean(shares)


def speed_and_recall(systems, options, sentences):
    """{row: {column: figure}}. A latency's row is (what, size), and its figure is a Timing."""
    figures = defaultdict(dict)
    conversations, questions = options.data, iter(locomo.questions_of(options.data))
    untimed = (text for _, text, _ in sentences)
    # Seeded by the clock, as the users keep what earlier runs wrote.
    needed = len(options.sizes) * options.rounds * (OPENING + WRITES_A_TURN + 1)
    messages = iter(corpus(needed, sentences, seed=time.time_ns())[0])
    with ExitStack() as stack:
        for system in systems:
            started = time.perf_counter()
            stack.enter_context(system.serving())
            system.search(system.loaded[conversations[0]["id"]][0], "Is anybody there?")
            figures["Start to first search, s"][system.name] = time.perf_counter() - started
            time.sleep(3)  # What it still does at start-up must not slow the next.
        for size in options.sizes:
            searches(systems, figures, size, options, questions, untimed)
        for size in options.sizes:
            writes(systems, figures, size, options, messages)
        for system in systems:
            figures[RECALL][system.name] = evidence_recall(system, conversations)
            turns = conversations[-1]["turns"][:INGESTED_TURNS]
            seconds = milliseconds(send, system, turns) / 1000
            figures["Ingest until embedded, messages/s"][system.name] = len(turns) / seconds
            processes = [system.process, *system.process.children(recursive=True)]
            figures["Memory without PostgreSQL (PSS), MB"][system.name] = megabytes(processes)
            figures["Installed, MB"][system.name] = system.installed_megabytes()
    return figures


def prompt_tokens(call):
    return count_tokens(call.text) + count_tokens(json.dumps(call.body.get("response_format", "")))


def model_use(system, figures, conversations):
    """The first speaker is the user. Sending whole sessions is the peers' cheapest way; exchanges are a live chat's."""
    turns = conversations[0]["turns"]
    sessions = {
        session: [m | {"role": "user" if m["name"] == turns[0]["speaker"] else "assistant"} for m in messages]
        for session, _, messages in islice(locomo.sessions_of(turns), CHAT_SESSIONS)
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


def accuracy_and_model_use(systems, options):
    """These need no quiet machine."""
    figures = defaultdict(dict)
    for system in systems:
        if system.exact_scan:
            kept_of_exact_scan(system, figures, options.sizes, locomo.questions_of(options.data)[:COMPARED_QUERIES])
        model_use(system, figures, options.data)
    return figures
