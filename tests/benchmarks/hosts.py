"""Two web and two worker hosts behind nginx, in network namespaces of their own, sharing only PostgreSQL.

Needs root, nginx and iproute2. The database, nginx and the clients are in a fifth namespace, so nothing is opened on
the machine's own network. No language model is set: flushes write events of excerpts.
"""

import itertools
import os
import signal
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

import psycopg

from memobase.database import cluster, programs
from tests.benchmarks.feed import push_timings
from tests.benchmarks.measuring import print_table
from tests.harness import MEMOBASE, ROOT, Server, eventually

HUB = "10.19.0.1"
HOSTS = {"web-a": "10.19.0.11", "web-b": "10.19.0.12", "worker-a": "10.19.0.21", "worker-b": "10.19.0.22"}
DATABASE_URL = f"postgresql://{cluster.NAME}@{HUB}/{cluster.NAME}"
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


def write_until(done, user):
    """Write as a careful client does, repeating a failed request under the same key."""
    acknowledged, retries = [], 0
    for number in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
        body = {"messages": [{"role": "user", "content": f"Note {number}."}], "request_id": str(uuid.uuid4())}
        while (answer := user.post("messages", json=body)).status_code == 502:
            retries += 1
        acknowledged.append(answer.raise_for_status().json()["id"])
        if number % 10 == 0:
            user.post("flush", json={"wait": False})
        time.sleep(0.05)
    return acknowledged, retries


def blobs_in_events(user):
    user.flush(wait=False)
    eventually(lambda: not any(user.status()["buffer"][state] for state in ("idle", "processing")))
    user.wait_until_embedded()
    return Counter(blob_id for event in user.all("events") for blob_id in event["blob_ids"])


def demonstrate(prefix, folder, stack):
    def host_named(name):
        where = {"host": HOSTS[name], "port": 8019, "prefix": ("ip", "netns", "exec", f"{prefix}-{name}")}
        return Server(folder / name, "--only", name.partition("-")[0], **where, database_url=DATABASE_URL)

    stack.enter_context(postgresql(folder / "postgres"))
    stack.enter_context(nginx(folder))
    eventually(lambda: psycopg.pq.PGconn.ping(DATABASE_URL.encode()) == psycopg.pq.Ping.OK)
    hosts = {name: stack.push(host_named(name).launch()) for name in HOSTS}
    migrated = sum("database migrations" in host.wait_until_ready().log for host in hosts.values())
    balancer, facts = Server(folder, host=HUB, port=8080), [f"Fact number {number}." for number in range(60)]
    across, _ = push_timings(hosts["web-a"].user(), facts, listen_at=hosts["web-b"])
    balanced, _ = push_timings(balancer.user(), facts)

    done, users = threading.Event(), [balancer.user() for _ in range(WRITERS)]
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
        "Write to one web host until its push from the other, p50 / p95 ms": across,
        "The same through nginx": balanced,
        f"Writes acknowledged while all {len(HOSTS)} hosts restarted in turn": len(acknowledged),
        "Of those, in exactly one event": sum(events[blob_id] == 1 for blob_id in acknowledged),
        "Requests that a client had to repeat": sum(writer.result()[1] for writer in writers),
    }
    print_table(["Measure", "Result"], rows.items())
    return migrated == 1 and events == Counter(acknowledged)


def inside_the_hub(prefix):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        sys.exit(not demonstrate(prefix, Path(folder), stack))


def run(options):
    subprocess.run([*MEMOBASE, "download"], check=True, stdout=subprocess.DEVNULL)
    prefix = f"memobase-{os.getpid()}"
    code = f"from {__name__} import inside_the_hub; inside_the_hub({prefix!r})"
    os.environ["no_proxy"] = "*"  # None can be reached from inside.
    with network(prefix):
        sys.exit(subprocess.call(["ip", "netns", "exec", f"{prefix}-hub", sys.executable, "-c", code], cwd=ROOT))
