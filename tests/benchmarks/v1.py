"""The profile, context and waiting flush of /api/v1, for a user with 30 profile rows and 200 gists.

The model is scripted and instant.
"""

import random
from itertools import cycle, islice

from tests.benchmarks import locomo
from tests.benchmarks.clients import send_v1, v1_request
from tests.benchmarks.measuring import Timing, print_table
from tests.harness import Server, eventually, scratch_folder
from tests.model_server import ModelServer, echo, op, reply
from tests.v1 import V1, chat

SMALL = {"requests": 40}
SLOTS = ("books", "movies", "music", "foods", "sports", "art", "outdoors")
chance = random.Random(1)


def add_arguments(parser):
    locomo.add_data_argument(parser)
    parser.add_argument("--requests", type=int, default=500)


def distil(call):
    said = [(number, text) for number, role, text in call.lines if role == "user"]
    slot = f"interest::{chance.choice(SLOTS)}"
    return reply(*(op("add", number, text) for number, text in said[:3]), op("add", *said[0], slot=slot))


def stocked_user(server, texts):
    user = V1(server)
    for number in range(30):
        user.add_row(f"topic_{number // 5}", f"slot_{number}", next(texts))
    with user.v2 as v2:
        for text in islice(texts, 200):
            v2.remember(text)
        v2.wait_until_embedded()
    return user


def rows(server, options):
    def last_of(make_steps, count=options.requests):
        """The last request of each round is timed. The first tenth of the rounds warm up."""
        eventually(server.is_idle)
        rounds = [make_steps() for _ in range(count)]
        times, steps = send_v1(server, [step for each in rounds for step in each]).times, len(rounds[0])
        return Timing(times[steps - 1 :: steps][count // 10 :])

    def insert():
        messages = chat(next(texts), {"role": "assistant", "content": next(texts)})
        return "POST", f"/api/v1/blobs/insert/{flusher.id}", {"blob_type": "chat", "blob_data": {"messages": messages}}

    texts = cycle(turn["text"][:100] for turn in locomo.turns_of(options.data))
    queries = locomo.distinct_queries(options.data)
    reader, flusher = stocked_user(server, texts), stocked_user(server, texts)
    profile, context = f"/api/v1/users/profile/{reader.id}", ("GET", f"/api/v1/users/context/{reader.id}")
    edit = "PUT", f"{profile}/{reader.rows()[0]['id']}", {"content": "Unchanged.", "attributes": None}
    flush = "POST", f"/api/v1/users/buffer/{flusher.id}/chat?wait_process=true"

    yield "Profile", last_of(lambda: [("GET", f"{profile}?max_token_size=1000")]), 1.5
    yield "Context", last_of(lambda: [context]), 3
    yield "Context, first read after a write", last_of(lambda: [edit, context]), 3
    with_chat = last_of(lambda: [v1_request(reader.id, "context", next(queries))])
    yield "Context with a new `chats_str`, embedding included", with_chat, "6 + the embedding"
    flushes = last_of(lambda: [insert(), insert(), insert(), flush], options.requests // 10)
    yield "Waiting flush of three blobs, embedding included", flushes, 100


def run(options):
    with ModelServer() as model, scratch_folder() as folder, Server(folder, llm_base_url=model.url) as server:
        model.default = lambda call: distil(call) if call.is_flush else echo(call)
        print_table(["Request", "p50 / p95 ms", "Target for p50"], rows(server, options), digits=1)
