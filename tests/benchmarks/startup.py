"""How long `memobase serve` takes to start and stop, what it holds when idle, and the size of its environment."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.harness import eventually
from tests.serving import Serve, is_embedded, say, search

KEY = "benchmark"
REPOSITORY = Path(__file__).parents[2]


def megabytes(processes):
    return sum(process.memory_full_info().pss for process in processes) / 1e6


def start_once(data_dir):
    started = time.perf_counter()
    with Serve(data_dir, ACCESS_TOKEN=KEY) as serve:
        seconds = time.perf_counter() - started
        client = serve.client(KEY)
        # Memory is read with the embedding model loaded in both the web and the worker.
        say(client, "I live in Lisbon.").raise_for_status()
        eventually(lambda: is_embedded(client))
        search(client, "Where do I live?")
        time.sleep(1)
        figures = {
            "start": seconds,
            "all": megabytes([psutil.Process(serve.process.pid), *serve.processes()]),
            "web": megabytes(serve.processes("cli.web")),
            "worker": megabytes(serve.processes("cli worker")),
            "database": megabytes(serve.processes("postgres")),
        }
        started = time.perf_counter()
        serve.stop()
        return figures | {"stop": time.perf_counter() - started}


def installed_megabytes(folder):
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "--quiet", "--disable-pip-version-check", REPOSITORY], check=True)
    return sum(path.lstat().st_blocks * 512 for path in folder.rglob("*")) / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--install", action="store_true", help="also install into a new environment, for its size")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        first, *later = [start_once(Path(folder, "data")) for _ in range(options.runs + 1)]
        median = {name: statistics.median(run[name] for run in later) for name in first}
        print("| Measure | Result |\n|---|---|")
        print(f"| First start on a new data folder, downloads cached | {first['start']:.1f} s |")
        print(f"| Later starts, median of {options.runs} | {median['start']:.1f} s |")
        print(f"| Stop | {median['stop']:.1f} s |")
        parts = ", ".join(f"{name} {median[name]:.0f}" for name in ("web", "worker", "database"))
        print(f"| Idle memory (PSS) after a write and a search | {median['all']:.0f} MB ({parts}) |")
        if options.install:
            print(f"| Installed environment | {installed_megabytes(Path(folder, 'venv')):.0f} MB |")


if __name__ == "__main__":
    main()
