"""What the systems under test share: an environment, a database on the one server, and a timed HTTP client."""

import json
import re
import secrets
import socket
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import contextmanager

import psutil
import psycopg

from memobase.tokens import clip
from tests.benchmarks.measuring import Connection
from tests.harness import clean_environment, eventually, free_port

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
ONNX_EMBEDDER = "Xenova/all-MiniLM-L6-v2"  # The same weights. The peers run them faster than through PyTorch.
DEPTH = 10
IDLE_SECONDS = 2  # After a longer pause the server may have dropped the connection.


def with_speaker(message):
    """Neither peer searches a speaker's name unless it is in the text."""
    return f"{message['name']}: {message['content']}"


def facts_in(transcript):
    """What the scripted model remembers from lines of `role: text`, by the rule that it follows for Memobase."""
    return [
        clip(max(re.split(r"(?<=[.!?]) ", text), key=len), 22)
        for text in re.findall(r"^user: (.*)$", transcript, re.M)
        if len(text) > 40
    ]


@contextmanager
def indexes_rebuilt(database, condition):
    """Building an index once is many times faster than growing it. The definitions stay the system's own."""
    indexes = database.execute(f"SELECT indexname, indexdef FROM pg_indexes WHERE {condition}").fetchall()
    for name, _ in indexes:
        database.execute(f'DROP INDEX "{name}"')
    yield
    database.execute("SET LOCAL maintenance_work_mem = '1GB'")
    for _, definition in indexes:
        database.execute(definition)


class System:
    """A subclass starts its server and speaks its API: `add`, `search`, `fill`, `converse` and `script`."""

    name: str
    requirements: tuple
    # Variables that switch its approximate index off, if it has one that we can check.
    exact_scan: tuple = ()

    def __init__(self, work_dir, socket_folder):
        self.folder = work_dir / self.name.lower()
        self.folder.mkdir(exist_ok=True)
        self.venv = self.folder / "venv"
        self.database_name, self.socket_folder = f"peer_{self.name.lower()}", socket_folder
        self.loaded_file = self.folder / "loaded.json"
        self.loaded = json.loads(self.loaded_file.read_text()) if self.loaded_file.exists() else {}
        self.times = defaultdict(list)

    def note_loaded(self, key, value):
        self.loaded[key] = value
        self.loaded_file.write_text(json.dumps(self.loaded))

    def unload(self):
        self.loaded_file.unlink(missing_ok=True)
        self.loaded = {}
        self.create_database()

    def install(self):
        if not (self.venv / "installed").exists():
            subprocess.run([sys.executable, "-m", "venv", self.venv], check=True)
            subprocess.run([self.venv / "bin/pip", "install", "--quiet", *self.requirements], check=True)
            (self.venv / "installed").touch()

    def installed_megabytes(self):
        return sum(path.lstat().st_size for path in self.venv.rglob("*") if path.suffix != ".pyc") / 1e6

    @property
    def database_url(self):
        return f"postgresql://memobase@/{self.database_name}?host={self.socket_folder}"

    def create_database(self):
        with psycopg.connect(self.database_url, dbname="postgres", autocommit=True) as server:
            server.execute(f"DROP DATABASE IF EXISTS {self.database_name} WITH (FORCE)")
            server.execute(f"CREATE DATABASE {self.database_name}")

    def database(self):
        return psycopg.connect(self.database_url, autocommit=True)

    @contextmanager
    def running(self, model_url=None, loading=False, variables=()):
        """Yields the server's process id once it listens."""
        self.port, log_path = free_port(), self.folder / "server.log"
        command, settings = self.command(model_url)

        def is_listening():
            assert process.poll() is None, f"{self.name} stopped: see {log_path}"
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        environment = clean_environment() | settings | dict(variables) | {"HF_HUB_DISABLE_TELEMETRY": "1"}
        with (
            log_path.open("w") as log,
            subprocess.Popen(command, cwd=self.folder, env=environment, stdout=log, stderr=log) as process,
        ):
            try:
                eventually(is_listening, timeout=900)
                yield process.pid
            finally:
                process.terminate()

    @contextmanager
    def serving(self, **options):
        with self.running(**options) as pid, self.database() as self.watcher:
            self.process, self.connection, self.last_call = psutil.Process(pid), Connection(self.port), 0
            yield
            self.connection.close()

    def call(self, method, path, body):
        """Notes the milliseconds from the request to the last byte of its answer in `times`."""
        if time.perf_counter() - self.last_call > IDLE_SECONDS:
            self.connection.close()
            self.connection = Connection(self.port)
        started = time.perf_counter()
        content = self.connection.call(method, path, body)
        self.last_call = time.perf_counter()
        self.times[self.name].append((self.last_call - started) * 1000)
        return json.loads(content)

    def new_user(self):
        user = f"u{secrets.token_hex(5)}"
        self.create_user(user)
        return user

    def create_user(self, user):
        """Most systems make a user on the first write."""

    def wait_until_embedded(self):
        """Most systems embed before they answer a write."""

    def settle(self, user):
        """Wait for the model calls that messages cause in the background, so that haste merges none of them."""

    def end_chat(self, user):
        """Bring on the model calls that are put off until a chat is over, if there are any."""
