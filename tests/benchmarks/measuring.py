"""What all benchmarks measure with: timers, a cheap HTTP client, memory and tables."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from typing import NamedTuple

import numpy as np
import psutil
from httptools import HttpResponseParser

from tests.harness import KEY, MEMOBASE

CONNECTIONS = 16


class Timing(NamedTuple):
    """The milliseconds of each call, and the seconds that they took together."""

    times: list
    seconds: float = 0

    def percentile(self, rank):
        return float(np.percentile(self.times, rank))

    @property
    def rate(self):
        return round(len(self.times) / self.seconds)

    def __str__(self):
        return f"{self.percentile(50):,.1f} / {self.percentile(95):,.1f}"


def milliseconds(call, *arguments):
    started = time.perf_counter()
    call(*arguments)
    return (time.perf_counter() - started) * 1000


def timed(call, inputs, connections=1, client=None):
    """Time `call(input)` in so many threads. With `client`, each opens one, and it is `call(opened, input)`."""

    def work(_):
        with client() if client else nullcontext() as opened:
            return [milliseconds(call, *([opened] if client else []), each) for each in waiting]

    waiting, started = iter(list(inputs)), time.perf_counter()
    with ThreadPoolExecutor(connections) as threads:
        times = [value for share in threads.map(work, range(connections)) for value in share]
    return Timing(times, time.perf_counter() - started)


async def timed_async(call, inputs, connections=1):
    async def work():
        for each in waiting:
            sent = time.perf_counter()
            await call(each)
            times.append((time.perf_counter() - sent) * 1000)

    waiting, times, started = iter(inputs), [], time.perf_counter()
    await asyncio.gather(*(work() for _ in range(connections)))
    return Timing(times, time.perf_counter() - started)


class Connection:
    """HTTP on one kept socket. The client shares its cores with the server, so it must do next to nothing."""

    def __init__(self, port, key=KEY, host="127.0.0.1", **headers):
        self.socket, self.parser = socket.create_connection((host, port), 300), HttpResponseParser(self)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        usual = {"Host": f"{host}:{port}", "Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        self.headers = "".join(f"{name}: {value}\r\n" for name, value in (usual | headers).items())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.socket.close()

    def send(self, method, path, body=b""):
        """The body is bytes, or else is sent as JSON."""
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.chunks, self.is_complete = [], False
        head = f"{method} {path} HTTP/1.1\r\n{self.headers}Content-Length: {len(content)}\r\n\r\n"
        self.socket.sendall(head.encode() + content)

    def read(self, first_chunk=False):
        while not (self.is_complete or (first_chunk and self.chunks)):
            if not (data := self.socket.recv(65536)):
                assert self.chunks and not self.parser.should_keep_alive(), "The server closed the connection."
                break
            self.parser.feed_data(data)
        content, status = b"".join(self.chunks), self.parser.get_status_code()
        assert status < 300, f"{status} {content[:500]}"
        return content

    def call(self, method, path, body=b""):
        self.send(method, path, body)
        return self.read()

    def on_body(self, chunk):
        self.chunks.append(chunk)

    def on_message_complete(self):
        self.is_complete = True


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_megabytes: int
    output: str


def run_command(server, *arguments):
    """`memobase ...` against this server's data, from its start-up. The figures leave PostgreSQL out."""
    command, started = [*MEMOBASE, *arguments], time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, cwd=server.folder, env=server.environment, stdout=log, stderr=log)
        _, status, used = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        log.seek(0)
        output = log.read()
    assert status == 0, output[-3000:]
    peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return Run(round(seconds, 1), round(used.ru_utime + used.ru_stime, 1), round(peak), output)


def megabytes(processes):
    """Their proportional set size (PSS), which counts shared pages once."""
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return round(total / 1e6)


def memory_of(server):
    parts = {"web": "cli.web", "worker": "cli worker", "PostgreSQL": "postgres"}
    shares = ", ".join(f"{name} {megabytes(server.processes(words)):,}" for name, words in parts.items())
    return f"{megabytes(server.processes()):,} MB ({shares})"


def print_table(header, rows, digits=3):
    """Markdown. Rows that come from a generator are printed as they are measured."""

    def shown(cell):
        return f"{cell:,.{digits}f}" if isinstance(cell, float) else f"{cell:,}" if type(cell) is int else str(cell)

    print("|", " | ".join(map(shown, header)), "|\n|---|" + "--:|" * (len(header) - 1))
    for row in rows:
        print("|", " | ".join(map(shown, row)), "|")
    print()
