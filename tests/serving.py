"""The `memobase` command as an operator runs it: with its output, exit status and processes in view."""

import re
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

from tests.harness import clean_environment, eventually

COMMAND = [sys.executable, "-m", "memobase.cli"]


def _options(data_dir, settings):
    """Only the given settings apply: neither the caller's variables nor a checkout's config.yaml."""
    return {"env": clean_environment() | settings, "cwd": Path(data_dir).parent, "text": True}


def memobase(data_dir, *arguments, **settings):
    command = [*COMMAND, *map(str, arguments), "--data-dir", data_dir]
    return subprocess.run(command, capture_output=True, timeout=120, check=False, **_options(data_dir, settings))


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Serve:
    def __init__(self, data_dir, *arguments, prefix=(), **settings):
        self.data_dir = data_dir
        self._log = tempfile.NamedTemporaryFile("a")  # noqa: SIM115
        command = [*prefix, *COMMAND, "serve", "--port", "0", "--data-dir", data_dir, *map(str, arguments)]
        self.process = subprocess.Popen(command, stdout=self._log, stderr=self._log, **_options(data_dir, settings))

    def __enter__(self):
        try:
            eventually(lambda: "Memobase is running" in self.output or self.process.poll() is not None, 300)
            assert self.process.poll() is None, self.output
        except BaseException:
            self.process.kill()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        self._log.close()

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    @property
    def output(self):
        return Path(self._log.name).read_text()

    @property
    def url(self):
        return self.shown("Memobase is running at")

    def shown(self, label):
        return re.search(rf"^ *{label} +(.+)", self.output, re.MULTILINE)[1]

    def client(self, key=None, **options):
        headers = {"Authorization": f"Bearer {key or self.shown('API key')}"}
        return httpx.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False, **options)

    def processes(self, words=""):
        """Its descendants whose command line holds `words`, oldest first."""
        found = []
        for process in psutil.Process(self.process.pid).children(recursive=True):
            with suppress(psutil.Error):
                if words in " ".join(process.cmdline()):
                    found.append((process.create_time(), process.pid, process))
        return [process for *_, process in sorted(found)]


def say(client, text, user="ada"):
    return client.post(f"/api/v2/users/{user}/messages", json={"messages": [{"role": "user", "content": text}]})


def search(client, query, user="ada"):
    results = client.post(f"/api/v2/users/{user}/search", json={"query": query}).raise_for_status().json()["results"]
    return [(result["id"], result["content"]) for result in results]


def is_embedded(client, user="ada"):
    answer = client.get(f"/api/v2/users/{user}/status")
    return answer.is_success and answer.json()["unembedded"] == 0
