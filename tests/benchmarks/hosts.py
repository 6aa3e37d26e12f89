"""Two web and two worker hosts behind nginx, in network namespaces of their own, sharing only PostgreSQL.

Needs root, nginx and iproute2. The database, nginx and the clients are in a fifth namespace, so nothing is opened on
the machine's own network. No language model is set: flushes write events of excerpts.
"""

import itertools
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import psycopg
from websockets.sync.client import connect

from memobase.database import cluster, programs
from tests.benchmarks.measuring import print_table
from tests.harness import KEY, MEMOBASE, ROOT, Server, eventually

HUB = "10.19.0.1"
HOSTS = {"web-a": "10.19.0.11", "web-b": "10.19.0.12", "worker-a": "10.19.0.21", "worker-b": "10.19.0.22"}
DATABASE_URL = f"postgresql://{cluster.NAME}@{HUB}/{cluster.NAME}"
BALANCER = f"http://{HUB}:8080"
AUTHORIZATION = {"Authorization": f"Bearer {KEY}"}
WRITERS = 4


def ip(command):
    subprocess.run(["ip", *command.split()], check=True)


@contextmanager
def network(prefix):
    with ExitStack() as stack:
        for name in ("hub", *HOSTS):
            ip(f"netns add {prefix}-{name}")
            stack.callback(ip, f"netns delete {prefix}-{name}")
            ip(f"-n {prefix}-{name} link set lo up")
        ip(f"-n {prefix}-hub link add switch up type bridge")
        ip(f"-n {prefix}-hub address add {HUB}/24 dev switch")
        for name, address in HOSTS.items():
            ip(f"-n {prefix}-hub link add {name} type veth peer name eth0 netns {prefix}-{name}")
            ip(f"-n {prefix}-hub link set {name} master switch up")
            ip(f"-n {prefix}-{name} address add {address}/24 dev eth0")
            ip(f"-n {prefix}-{name} link set eth0 up")
        yield


@contextmanager
def daemon(command, stop, **options):
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, **options) as process:
        try:
            yield
        finally:
            process.send_signal(stop)


def postgresql(folder):
    cluster.create(folder, programs.folder())
    with (folder / "pg_hba.conf").open("a") as rules:
        rules.write(f"host all all {HUB}/24 trust\n")
    command = [*cluster.server_command(programs.folder()), f"--listen_addresses={HUB}"]
    return daemon(command, signal.SIGINT, **cluster.process_options(folder))


def nginx(folder):
    documented = ROOT / "docs/nginx.conf"
    (folder / "nginx.conf").write_text(f"daemon off; pid nginx.pid; events {{}} http {{ include {documented}; }}")
    return daemon(["nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"], signal.SIGTERM)


def client(url):
    return httpx.Client(base_url=url, headers=AUTHORIZATION, timeout=60, trust_env=False)


def say(writer, text, user):
    answer = writer.post(f"/api/v2/users/{user}/messages", json={"messages": [{"role": "user", "content": text}]})
    return answer.raise_for_status().json()


def push_milliseconds(write_to, listen_at, user):
    """From sending a write to one address until its frame arrives from another."""
    writer, times = client(write_to), []
    say(writer, "Hello.", user)
    stream = f"{listen_at.replace('http', 'ws')}/api/v2/users/{user}/stream?after=0"
    with connect(stream, additional_headers=AUTHORIZATION, proxy=None) as socket:
        for number in range(50):
            started = time.perf_counter()
            (message_id,) = say(writer, f"Message {number}.", user)["message_ids"]
            while json.loads(socket.recv(30)).get("id") != message_id:
                pass
            times.append((time.perf_counter() - started) * 1000)
    return statistics.median(times)


def write_until(done, user):
    """Write through the balancer as a careful client does, repeating a failed request under the same key."""
    writer, acknowledged, retries = client(BALANCER), [], 0
    for number in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
        body = {"messages": [{"role": "user", "content": f"Note {number}."}], "request_id": str(uuid.uuid4())}
        while (answer := writer.post(f"/api/v2/users/{user}/messages", json=body)).status_code == 502:
            retries += 1
        acknowledged.append(answer.raise_for_status().json()["id"])
        if number % 10 == 0:
            writer.post(f"/api/v2/users/{user}/flush", json={"wait": False})
        time.sleep(0.05)
    return acknowledged, retries


def blobs_in_events(user):
    reader, counts, page = client(BALANCER), Counter(), f"/api/v2/users/{user}/events"
    reader.post(f"/api/v2/users/{user}/flush", json={"wait": False}).raise_for_status()

    def is_settled():
        status = reader.get(f"/api/v2/users/{user}/status").json()
        return status["buffer"]["idle"] + status["buffer"]["processing"] + status["unembedded"] == 0

    eventually(is_settled)
    while page:
        events = reader.get(page).raise_for_status().json()
        counts.update(blob_id for event in events["results"] for blob_id in event["blob_ids"])
        page = events["next"]
    return counts


def demonstrate(prefix, folder, stack):
    def host_named(name):
        where = {"host": HOSTS[name], "port": 8019, "prefix": ("ip", "netns", "exec", f"{prefix}-{name}")}
        return Server(folder / name, "--only", name.partition("-")[0], **where, database_url=DATABASE_URL)

    stack.enter_context(postgresql(folder / "postgres"))
    stack.enter_context(nginx(folder))
    eventually(lambda: psycopg.pq.PGconn.ping(DATABASE_URL.encode()) == psycopg.pq.Ping.OK)
    hosts = {name: stack.push(host_named(name).launch()) for name in HOSTS}
    migrated = sum("database migrations" in host.wait_until_ready().log for host in hosts.values())
    across = push_milliseconds(hosts["web-a"].url, hosts["web-b"].url, "ada")
    balanced = push_milliseconds(BALANCER, BALANCER, "grace")

    done, users = threading.Event(), [f"writer-{number}" for number in range(WRITERS)]
    with ThreadPoolExecutor(WRITERS) as pool:
        writers = [pool.submit(write_until, done, user) for user in users]
        try:
            for host in hosts.values():
                time.sleep(2)
                host.stop()
                host.start()
        finally:
            done.set()
    acknowledged = [blob_id for writer in writers for blob_id in writer.result()[0]]
    events = sum(map(blobs_in_events, users), Counter())

    rows = {
        f"Hosts that migrated, of {len(HOSTS)} started together": migrated,
        "Write to one web host until its push from the other, p50 ms": across,
        "The same through nginx": balanced,
        f"Writes acknowledged while all {len(HOSTS)} hosts restarted in turn": len(acknowledged),
        "Of those, in exactly one event": sum(events[blob_id] == 1 for blob_id in acknowledged),
        "Requests that a client had to repeat": sum(writer.result()[1] for writer in writers),
    }
    print_table(["Measure", "Result"], rows.items(), digits=1)
    return migrated == 1 and events == Counter(acknowledged)


def inside_the_hub(prefix):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        sys.exit(not demonstrate(prefix, Path(folder), stack))


def run(options):
    subprocess.run([*MEMOBASE, "download"], check=True, stdout=subprocess.DEVNULL)
    prefix = f"memobase-{os.getpid()}"
    code = f"from {__name__} import inside_the_hub; inside_the_hub({prefix!r})"
    with network(prefix):
        sys.exit(subprocess.call(["ip", "netns", "exec", f"{prefix}-hub", sys.executable, "-c", code], cwd=ROOT))
