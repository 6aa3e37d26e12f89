"""Times of usual, ten times larger and excessive requests, to a web process under a memory cap.

As root, it also fills the database's disk (a tmpfs of its own) and checks that no false success is answered.
"""

import json
import os
import random
import string
import subprocess
import time
from collections import Counter
from pathlib import Path

import psutil

from tests.benchmarks.measuring import print_table
from tests.harness import Server, eventually, scratch_folder

CAP_BYTES = 2 * 2**30
chance = random.Random(0)
VOCABULARY = ["".join(chance.choices(string.ascii_lowercase, k=chance.randint(2, 9))) for _ in range(5000)]


def prose(words):
    return " ".join(chance.choices(VOCABULARY, k=words))


def chat(*texts, **fields):
    return json.dumps({"messages": [{"role": "user", "content": text} for text in texts], **fields})


CASES = {
    "1,000 messages": ("messages", lambda: chat(*(prose(30) for _ in range(1000)))),
    "10,000 messages": ("messages", lambda: chat(*(prose(30) for _ in range(10_000)))),
    "10,001 messages": ("messages", lambda: chat(*["hello"] * 10_001)),
    "One message of 300 kB": ("messages", lambda: chat(prose(46_000))),
    "One message of 3 MB": ("messages", lambda: chat(prose(460_000))),
    "One unbroken string of 300 kB": ("messages", lambda: chat("a" * 300_000)),
    "One unbroken string of 3 MB": ("messages", lambda: chat("a" * 3_000_000)),
    "One run of 300,000 digits": ("messages", lambda: chat("4" * 300_000)),
    "One run of 3,000,000 digits": ("messages", lambda: chat("4" * 3_000_000)),
    "A body of 33 MB": ("messages", lambda: chat("a" * 33 * 2**20)),
    "Ten million empty objects": ("messages", lambda: '{"messages":[' + "{}," * 10_000_000 + "{}]}"),
    "Nesting of 100,000": ("messages", lambda: "[" * 100_000),
    "A query of 10,000 characters": ("search", lambda: json.dumps({"query": prose(2000)[:10_000]})),
    "A query of 1 MB": ("search", lambda: json.dumps({"query": prose(160_000)})),
}


def peak_megabytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) // 1024


def try_sizes():
    with scratch_folder() as folder, Server(folder, "--only", "web") as server:
        ada = server.user()
        ada.say("Warm up.")
        ada.search("warm")
        [web] = server.processes("cli.web")
        web.rlimit(psutil.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
        rows = []
        for name, (route, make) in CASES.items():
            body = make()
            # Starts the peak afresh.
            Path(f"/proc/{web.pid}/clear_refs").write_text("5")
            started = time.perf_counter()
            status = ada.post(route, content=body).status_code
            rows.append([name, status, round((time.perf_counter() - started) * 1000), peak_megabytes(web)])
    print_table(["Request", "Status", "ms", "Peak MB of the web process"], rows)


def fill_the_disk(folder):
    with Server(folder, "--only", "web") as server:
        ada, statuses, kept = server.user(), Counter(), set()

        def write():
            response = ada.post("messages", content=chat(prose(2000)))
            statuses[response.status_code] += 1
            kept.update(response.json().get("message_ids", ()))
            return response.is_success

        assert write()
        space = os.statvfs(folder)
        with (folder / "ballast").open("wb") as ballast:
            os.posix_fallocate(ballast.fileno(), 0, space.f_bavail * space.f_frsize - 2**20)
        eventually(lambda: not write() and statuses.total() - len(kept) >= 50, timeout=120, interval=0.01)
        (folder / "ballast").unlink()
        eventually(write, timeout=60)
        lost = kept - {message["id"] for message in ada.all("messages")}
    print(f"Full disk: statuses {dict(statuses)}; resumed by itself; acknowledged writes lost: {len(lost)}")


def run(options):
    try_sizes()
    if os.geteuid() == 0:
        with scratch_folder() as folder:
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200m,mode=755", "tmpfs", folder], check=True)
            try:
                fill_the_disk(folder)
            finally:
                subprocess.run(["umount", "--lazy", folder], check=True)
