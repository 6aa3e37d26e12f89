"""A real `memobase serve`, and clients that use it as a user would."""

import hashlib
import os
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

import httpx
import psutil
import psycopg
import pytest

from memobase.database import embedded

ROOT = Path(__file__).resolve().parent.parent
KEY = "test-" + secrets.token_hex(16)
ADMIN_PASSWORD = secrets.token_hex(16)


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


class Server:
    """Keyword arguments are settings: `Server(folder, llm_base_url=...)` sets MEMOBASE_LLM_BASE_URL."""

    def __init__(self, folder, *arguments, **settings):
        self.folder, self.arguments, self.port = Path(folder), arguments, free_port()
        self.data_dir = self.folder / "data"
        self.url = f"http://127.0.0.1:{self.port}"
        self.database_url = settings.get("database_url") or embedded.url(self.data_dir)
        self.log_path = self.folder / f"serve-{self.port}.log"
        settings = {"data_dir": self.data_dir, "access_token": KEY, "admin_password": ADMIN_PASSWORD, **settings}
        self.environment = clean_environment() | {f"MEMOBASE_{k.upper()}": str(v) for k, v in settings.items()}
        self.environment["PYTHONPATH"] = str(ROOT)
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        command = [sys.executable, "-m", "memobase.cli", "serve", "--port", str(self.port), *self.arguments]
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, env=self.environment, stdout=log, stderr=log)
        if "worker" not in self.arguments:
            eventually(self.is_healthy, timeout=300)
        return self

    def is_healthy(self):
        assert self.process.poll() is None, self.log
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/api/v1/healthcheck", verify=False).is_success
        return False

    def stop(self):
        self.process.terminate()
        self.process.wait(60)

    def processes(self):
        """The supervisor and all that it started, the embedded database included."""
        roots = [psutil.Process(self.process.pid)]
        pid_file = self.data_dir / "postgres" / "postmaster.pid"
        if pid_file.exists():
            roots.append(psutil.Process(int(pid_file.read_text().split()[0])))
        return list({*roots, *(child for root in roots for child in root.children(recursive=True))})

    def kill(self):
        """`kill -9` of every process."""
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()

    @property
    def log(self):
        return self.log_path.read_text()

    def command(self, *arguments, check=True, **options):
        """Run `memobase ...` against this server's data."""
        command = [sys.executable, "-m", "memobase.cli", *map(str, arguments)]
        done = subprocess.run(
            command, cwd=self.folder, env=self.environment, capture_output=True, text=True, check=False, **options
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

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


class User(httpx.Client):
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

    def as_client(self, client, **fields):
        """The same user through a new client token."""
        return User(self.server, self.id, self.call("POST", "tokens", {"client": client, **fields})["token"])
