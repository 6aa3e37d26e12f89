"""Times of /api/v1 over HTTP, for a user with 30 profile rows and 200 gists. The model is scripted and instant."""

import http.client
import itertools
import json
import random
import statistics
import time
from urllib.parse import urlencode

from memobase.embeddings import get_embedder
from tests.harness import KEY, Server, scratch_folder
from tests.model_server import ModelServer, op, reply
from tests.v1 import V1, chat

REQUESTS, WARM_UP, FLUSHES = 500, 50, 40
WORDS = "garden piano recipe marathon invoice harbour museum kitten lecture bicycle orchard glacier novel".split()  # noqa: SIM905
chance = random.Random(1)


def sentence():
    return "We talked about the {}, the {} and the {} for {} minutes.".format(
        *chance.sample(WORDS, 3), chance.randrange(1000)
    )


def turn():
    messages = chat(sentence(), {"role": "assistant", "content": sentence()})
    return json.dumps({"blob_type": "chat", "blob_data": {"messages": messages}})


def distil(call):
    said = [(number, text) for number, role, text in call.lines if role == "user"]
    slot = f"interest::{chance.choice(WORDS)}"
    return reply(*(op("add", number, text) for number, text in said[:3]), op("add", *said[0], slot=slot))


class Timer:
    """Uses http.client on one connection, which adds less of its own than httpx."""

    def __init__(self, server):
        self.connection = http.client.HTTPConnection("127.0.0.1", server.port)

    def __call__(self, method, path, body=None):
        started = time.perf_counter()
        self.connection.request(method, f"/api/v1/{path}", body, {"Authorization": f"Bearer {KEY}"})
        answer = self.connection.getresponse().read()
        elapsed = time.perf_counter() - started
        assert json.loads(answer)["errno"] == 0, answer
        return elapsed * 1000


def report(name, target, measure, count=REQUESTS, warm_up=WARM_UP):
    times = [measure() for _ in range(warm_up + count)][warm_up:]
    p95 = statistics.quantiles(times, n=20)[-1]
    print(f"| {name} | {statistics.median(times):.1f} | {p95:.1f} | {target} |", flush=True)


def stocked_user(server):
    user = V1(server)
    for number in range(30):
        user.add_row(f"topic_{number // 5}", f"slot_{number}", sentence())
    with user.v2 as v2:
        for _ in range(200):
            v2.remember(sentence())
        v2.wait_until_embedded()
    return user


def embedding_time():
    text, started = sentence(), time.perf_counter()
    get_embedder().embed_query(text)
    return (time.perf_counter() - started) * 1000


def measure(server):
    timed, reader, flusher = Timer(server), stocked_user(server), stocked_user(server)
    # In turn, so that no buffer fills and the inserts are timed alone.
    writers = itertools.cycle([V1(server).id for _ in range(30)])
    context = f"users/context/{reader.id}"

    def context_for_a_chat():
        return timed("GET", f"{context}?{urlencode({'chats_str': json.dumps(chat(sentence()))})}")

    def context_after_a_write():
        timed("PUT", f"users/profile/{reader.id}/{row}", json.dumps({"content": "Unchanged.", "attributes": None}))
        return timed("GET", context)

    def waiting_flush():
        for _ in range(3):
            timed("POST", f"blobs/insert/{flusher.id}", turn())
        return timed("POST", f"users/buffer/{flusher.id}/chat?wait_process=true")

    print("| Request | p50 ms | p95 ms | Target ms |\n|---|---|---|---|")
    report("Profile, 30 rows", 1.5, lambda: timed("GET", f"users/profile/{reader.id}?max_token_size=1000"))
    report("Context", 3, lambda: timed("GET", context))
    report("Context with a new `chats_str`, embedding included", "6 + the embedding", context_for_a_chat)
    report("That embedding alone, in process", "", embedding_time)
    row = reader.rows()[0]["id"]
    report("Context, first read after a write", 3, context_after_a_write, 200)
    report("Insert, two messages", 3, lambda: timed("POST", f"blobs/insert/{next(writers)}", turn()))
    time.sleep(3)  # The worker is still embedding those.
    report("Waiting flush of three blobs, embedding included", 100, waiting_flush, FLUSHES, 3)


def main():
    with ModelServer() as model, scratch_folder() as folder, Server(folder, llm_base_url=model.url) as server:
        scripted = model.default
        model.default = lambda call: distil(call) if call.is_flush else scripted(call)
        measure(server)


if __name__ == "__main__":
    main()
