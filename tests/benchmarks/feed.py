"""Websockets: the time of a push, the memory that open sockets take, and replaying what was missed."""

import asyncio
import json
import time

from websockets.asyncio.client import connect

from tests.benchmarks.measuring import Connection, Timing, megabytes, milliseconds, print_table
from tests.following import Follower, stream_url
from tests.harness import Server, scratch_folder

SMALL = {"writes": 50, "sockets": 100, "missed": 1000}
SOCKETS_PER_USER, WARM_UP = 10, 5


def add_arguments(parser):
    parser.add_argument("--writes", type=int, default=500)
    parser.add_argument("--sockets", type=int, default=2000)
    parser.add_argument("--missed", type=int, default=10_000)


def push_timings(user, texts, listen_at=None):
    """Until another client has the frame of a new memory: from sending the write, and from its acknowledgement."""
    after_ack = []

    def hear(memory_id):
        while follower.next()["id"] != memory_id:
            pass

    def write(text):
        memory = json.loads(writer.call("POST", f"/api/v2/users/{user.id}/memories", {"content": text}))
        after_ack.append(milliseconds(hear, memory["id"]))

    listener = (listen_at or user.server).user(user.id).as_client("phone")
    with Follower(listener) as follower, Connection(user.server.port, user.key, user.base_url.host) as writer:
        in_all = [milliseconds(write, text) for text in texts]
    return Timing(in_all[WARM_UP:]), Timing(after_ack[WARM_UP:])


async def open_socket(user, **query):
    return await connect(stream_url(user, **query), subprotocols=["bearer", user.key], proxy=None, max_queue=None)


async def with_sockets_open(server, count, measure):
    users = [server.user().as_client("phone") for _ in range(count // SOCKETS_PER_USER)]
    before, sockets = megabytes(server.processes("cli.web")), []
    for user in users:
        sockets += await asyncio.gather(*(open_socket(user) for _ in range(SOCKETS_PER_USER)))
    for socket in sockets:
        assert json.loads(await socket.recv())["type"] == "ready"
    added = megabytes(server.processes("cli.web")) - before
    measured = await asyncio.to_thread(measure)
    await asyncio.gather(*(socket.close() for socket in sockets))
    return added, measured


async def replay_seconds(user, count):
    started = time.perf_counter()
    async with await open_socket(user, after=0, layers="message") as socket:
        for number in range(count):
            assert json.loads(await socket.recv())["content"].startswith(f"Message {number},")
        return time.perf_counter() - started


def rows(server, options):
    ide, facts = server.user().as_client("ide"), [f"Fact number {number}." for number in range(options.writes)]
    in_all, after_ack = push_timings(ide, facts)
    yield "From sending a write to another client's frame, p50 / p95 ms", in_all
    yield "From its acknowledgement", after_ack
    added, (_, after_ack) = asyncio.run(with_sockets_open(server, options.sockets, lambda: push_timings(ide, facts)))
    yield f"The same, beside {options.sockets:,} open sockets", after_ack
    yield "Memory that they add, MB", added

    away, missed = server.user().as_client("phone"), options.missed
    for first in range(0, missed, 1000):
        away.say(*(f"Message {n}, of about the usual length." for n in range(first, min(first + 1000, missed))))
    yield f"Replay of {missed:,} changes by websocket, s", asyncio.run(replay_seconds(away, missed))
    yield "The same from `/changes`, s", milliseconds(away.all, "changes") / 1000


def run(options):
    # Here, because it reads the settings, and `interfaces` imports this module before it has its own.
    from memobase.cli.web import allow_open_files

    allow_open_files(options.sockets + 1024)
    with scratch_folder() as folder, Server(folder) as server:
        print_table(["Measure", "Result"], rows(server, options), digits=2)
