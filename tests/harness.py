"""A real `memobase serve`, and clients that use it as a user would."""

import hashlib
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import httpx2
import psutil
import psycopg
import pytest

from memobase.database import embedded

ROOT = Path(__file__).resolve().parent.parent
KEY = "test-" + secrets.token_hex(16)
ADMIN_PASSWORD = secrets.token_hex(16)
MEMOBASE = (sys.executable, "-m", "memobase.cli")
READY = "Memobase is running"


def eventually(probe, timeout=30, interval=0.05):
    """The first true value that `probe` returns."""
    deadline = time.monotonic() + timeout
    while not (value := probe()):
        assert time.monotonic() < deadline, f"still {value!r} after {timeout} s"
        time.sleep(interval)
    return value


def program(name):
    """The path of a program that only some tests need. Without it they are skipped, but never in CI."""
    path = shutil.which(name)
    if not path and not os.environ.get("CI"):
        pytest.skip(f"needs `{name}` on PATH")
    assert path, f"`{name}` is not on PATH"
    return path


def run(*command, check=True, **options):
    """Run a program to its end. Its output is kept, and shown if it fails."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def scratch_folder():
    """Unlike pytest's, a folder that PostgreSQL can enter when it runs as `nobody`."""
    folder = Path(tempfile.mkdtemp(prefix="memobase-test-"))
    folder.chmod(0o755)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def clean_environment():
    ours = ("MEMOBASE_", "DATABASE_URL", "ACCESS_TOKEN", "DJANGO_")
    return {name: value for name, value in os.environ.items() if not name.startswith(ours)}


def _variables(settings):
    given = {name: str(value) for name, value in settings.items() if value is not None}
    return {name if name.isupper() else f"MEMOBASE_{name.upper()}": value for name, value in given.items()}


class Server:
    """`memobase serve` in a folder, and other commands on its data. Those need no running server.

    Keyword arguments are settings: `llm_base_url=...` sets MEMOBASE_LLM_BASE_URL, and a name in capitals sets that very
    variable. None leaves one unset, so with `ACCESS_TOKEN=None` the server generates its key.
    """

    def __init__(self, folder, *arguments, host="127.0.0.1", port=None, prefix=(), **settings):
        self.folder, self.port = Path(folder), free_port() if port is None else port
        self.folder.mkdir(exist_ok=True)
        self.data_dir = self.folder / "data"
        self.url = f"http://{host}:{self.port}"
        self.database_url = settings.get("database_url") or embedded.url(self.data_dir)
        self.log_path = self.folder / f"serve-{self.port}.log"
        self.log_path.touch()
        defaults = {"data_dir": self.data_dir, "ACCESS_TOKEN": KEY, "admin_password": ADMIN_PASSWORD}
        self.environment = clean_environment() | {"PYTHONPATH": str(ROOT)} | _variables(defaults | settings)
        self._serve = [*prefix, *MEMOBASE, "serve", "--host", host, "--port", self.port, *arguments]
        self.process, self._earlier_starts = None, 0

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def launch(self):
        """Start without waiting, so that several can start together."""
        self._earlier_starts = self.log.count(READY)
        with self.log_path.open("ab") as log:
            command = list(map(str, self._serve))
            self.process = subprocess.Popen(command, cwd=self.folder, env=self.environment, stdout=log, stderr=log)
        return self

    def start(self):
        return self.launch().wait_until_ready()

    def wait_until_ready(self):
        try:
            eventually(lambda: self.log.count(READY) > self._earlier_starts or self.process.poll() is not None, 300)
            assert self.process.poll() is None, self.log
        except BaseException:
            self.process.kill()
            raise
        return self

    def stop(self):
        self.process.terminate()
        self.process.wait(60)

    def processes(self, words=""):
        """The supervisor, all that it started and the embedded database, oldest first, if their command has `words`."""
        family = set()
        for pid in (self.process.pid, *self._database_pid()):
            with suppress(psutil.NoSuchProcess):
                family |= {root := psutil.Process(pid), *root.children(recursive=True)}
        found = []
        for process in family:
            with suppress(psutil.NoSuchProcess):
                if words in " ".join(process.cmdline()):
                    found.append((process.create_time(), process.pid, process))
        return [process for *_, process in sorted(found)]

    def _database_pid(self):
        with suppress(FileNotFoundError):
            return [int(pid) for pid in (self.data_dir / "postgres/postmaster.pid").read_text().split()[:1]]
        return []

    def kill(self):
        """`kill -9` of every process."""
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()

    @property
    def log(self):
        return self.log_path.read_text()

    def shown(self, label):
        """What the banner says after a label, such as `API key`."""
        return re.search(rf"^ *{label} +(.+)", self.log, re.MULTILINE)[1]

    def command(self, *arguments, settings=None, **options):
        """Run `memobase ...` against this server's data, perhaps with further settings."""
        environment = self.environment | _variables(settings or {})
        return run(*MEMOBASE, *arguments, cwd=self.folder, env=environment, **options)

    def sql(self, statement, params=None):
        with psycopg.connect(self.database_url, autocommit=True) as connection:
            cursor = connection.execute(statement, params)
            return cursor.fetchall() if cursor.description else []

    def is_idle(self):
        """No user's job is running or due within a minute. Work that is put off for longer is not waited for."""
        soon = "claim IS NOT NULL OR ready_at < now() + interval '1 minute'"
        return not self.sql(f"SELECT 1 FROM memobase_job WHERE user_id IS NOT NULL AND ({soon}) LIMIT 1")

    def new_project(self, **columns):
        """The key of a new project, made without the second or two that a command takes to start."""
        project, key = "p" + secrets.token_hex(6), "sk-" + secrets.token_hex(16)
        self.sql(
            """INSERT INTO memobase_project SELECT (jsonb_populate_record(p, %s)).*
               FROM memobase_project p WHERE id = '__root__'""",
            [psycopg.types.json.Jsonb({"id": project, "profile_config": "", **columns})],
        )
        self.sql(
            """INSERT INTO memobase_credential SELECT (jsonb_populate_record(c, jsonb_build_object(
                   'id', gen_random_uuid(), 'project_id', %s::text, 'secret_hash', %s::text))).*
               FROM memobase_credential c WHERE secret_hash = %s""",
            [project, *(hashlib.sha256(secret.encode()).hexdigest() for secret in (key, KEY))],
        )
        return key

    def user(self, user_id=None, key=KEY):
        return User(self, user_id or "user-" + secrets.token_hex(6), key)


class User(httpx2.Client):
    """One credential's view of one user. Paths are relative to /api/v2/users/{user}/."""

    def __init__(self, server, user_id, key):
        self.server, self.id, self.key = server, user_id, key
        self.url = f"{server.url}/api/v2/users/{quote(user_id, safe='')}"
        # The server is plain HTTP, and loading certificates would take longer than most tests.
        super().__init__(base_url=self.url, headers={"Authorization": f"Bearer {key}"}, timeout=90, verify=False)

    def call(self, method, path, body=None, **params):
        response = self.request(method, path, json=body, params=params or None)
        assert response.is_success, f"{response.status_code} {response.text}"
        return response.json() if response.content else None

    def say(self, *messages, **fields):
        """Each message is a dict, or the text of a user's message."""
        shaped = [{"role": "user", "content": m} if isinstance(m, str) else m for m in messages]
        return self.call("POST", "messages", {"messages": shaped, **fields})

    def flush(self, wait=True):
        return self.call("POST", "flush", {"wait": wait})

    def remember(self, content, **fields):
        return self.call("POST", "memories", {"content": content, **fields})

    def search(self, query, **fields):
        return self.call("POST", "search", {"query": query, **fields})["results"]

    def context(self, query=None, **fields):
        return self.call("POST", "context", {"query": query, **fields})["context"]

    def status(self):
        return self.call("GET", "status")

    def all(self, path, **params):
        """Every result of a list, over all its pages."""
        page = self.call("GET", path, **params)
        results = page["results"]
        while page["next"]:
            page = self.call("GET", page["next"])
            results += page["results"]
        return results

    def contents(self, path="memories", **params):
        return [item["content"] for item in self.all(path, **params)]

    def wait_until_embedded(self, timeout=60):
        eventually(lambda: self.status()["unembedded"] == 0, timeout)

    def skip_backoff(self):
        """Have the workers retry this user's failed jobs now. Returns None, so that it can lead an `or`."""
        ours = "user_id IN (SELECT id FROM memobase_enduser WHERE external_id = %s)"
        self.server.sql(f"UPDATE memobase_job SET held_until = NULL WHERE claim IS NULL AND {ours}", [self.id])

    def as_client(self, client, **fields):
        """The same user through a new client token."""
        return User(self.server, self.id, self.call("POST", "tokens", {"client": client, **fields})["token"])
