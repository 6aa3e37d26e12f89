"""Push latency, the memory that open sockets take, and the time to replay what was missed."""

import argparse
import asyncio
import json
import statistics
import time

import psutil
from websockets.asyncio.client import connect

from memobase.cli.web import allow_open_files
from tests.following import Follower, stream_url
from tests.harness import Server, scratch_folder

SOCKETS_PER_USER = 10


def push_milliseconds(writer, reader, writes):
    """From the acknowledgement, and from the start of the write, to the frame at another client."""
    after_ack, in_all = [], []
    with Follower(reader) as follower:
        for number in range(writes):
            started = time.perf_counter()
            memory = writer.remember(f"Fact number {number}.")
            acknowledged = time.perf_counter()
            while follower.next()["id"] != memory["id"]:
                pass
            heard = time.perf_counter()
            after_ack.append((heard - acknowledged) * 1000)
            in_all.append((heard - started) * 1000)
    return after_ack, in_all


def percentiles(values):
    cuts = statistics.quantiles(values, n=100)
    return f"p50 {cuts[49]:.1f} ms, p99 {cuts[98]:.1f} ms"


async def open_socket(user, **query):
    return await connect(stream_url(user, **query), subprotocols=["bearer", user.key], proxy=None, max_queue=None)


async def with_sockets_open(server, count, measure):
    [web] = [
        process for process in psutil.Process(server.process.pid).children() if "memobase.cli.web" in process.cmdline()
    ]
    users = [server.user().as_client("phone") for _ in range(count // SOCKETS_PER_USER)]
    before, sockets = web.memory_info().rss, []
    for user in users:
        sockets += await asyncio.gather(*(open_socket(user) for _ in range(SOCKETS_PER_USER)))
    for socket in sockets:
        assert json.loads(await socket.recv())["type"] == "ready"
    megabytes = (web.memory_info().rss - before) / 1e6
    measured = await asyncio.to_thread(measure)
    await asyncio.gather(*(socket.close() for socket in sockets))
    return megabytes, measured


async def replay_seconds(user, count):
    started = time.perf_counter()
    async with await open_socket(user, after=0, layers="message") as socket:
        for number in range(count):
            assert json.loads(await socket.recv())["content"].startswith(f"Message {number},")
        return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--writes", type=int, default=500)
    parser.add_argument("--sockets", type=int, default=2000)
    parser.add_argument("--missed", type=int, default=10_000)
    options = parser.parse_args()
    allow_open_files(options.sockets + 1024)
    rows = {}
    with scratch_folder() as folder, Server(folder) as server:
        ada = server.user()
        ide, phone = ada.as_client("ide"), ada.as_client("phone")
        push_milliseconds(ide, phone, 30)
        after_ack, in_all = push_milliseconds(ide, phone, options.writes)
        rows["From a write's acknowledgement to the frame"] = percentiles(after_ack)
        rows["From the start of the write to the frame"] = percentiles(in_all)

        megabytes, (after_ack, _) = asyncio.run(
            with_sockets_open(server, options.sockets, lambda: push_milliseconds(ide, phone, options.writes))
        )
        rows[f"Memory that {options.sockets:,} open sockets add"] = f"{megabytes:.0f} MB"
        rows["From acknowledgement to frame, with those open"] = percentiles(after_ack)

        away = server.user().as_client("phone")
        for first in range(0, options.missed, 1000):
            away.say(
                *(f"Message {n}, of about the usual length." for n in range(first, min(first + 1000, options.missed)))
            )
        rows[f"Replay of {options.missed:,} changes, by websocket"] = (
            f"{asyncio.run(replay_seconds(away, options.missed)):.2f} s"
        )
        started = time.perf_counter()
        assert len(away.all("changes")) >= options.missed
        rows["The same from `/changes`"] = f"{time.perf_counter() - started:.2f} s"

    print("| Measure | Result |\n|---|---|")
    print("\n".join(f"| {name} | {value} |" for name, value in rows.items()))


if __name__ == "__main__":
    main()
