"""How long `memobase serve` takes to start and stop, and the memory that it holds when idle."""

import time
from statistics import median

from tests.benchmarks.measuring import memory_of, milliseconds, print_table
from tests.harness import Server, scratch_folder

SMALL = {"starts": 1}


def add_arguments(parser):
    parser.add_argument("--starts", type=int, default=3, help="after the first")


def start_once(folder):
    started = time.perf_counter()
    with Server(folder) as server:
        seconds, ada = time.perf_counter() - started, server.user()
        # Memory is read with the embedding model loaded in both the web and the worker.
        ada.say("I live in Lisbon.")
        ada.wait_until_embedded()
        ada.search("Where do I live?")
        time.sleep(1)
        return seconds, memory_of(server), milliseconds(server.stop) / 1000


def run(options):
    with scratch_folder() as folder:
        starts, memory, stops = zip(*(start_once(folder) for _ in range(options.starts + 1)), strict=True)
    rows = {
        "First start on a new data folder, downloads cached, s": starts[0],
        f"Later starts, median of {options.starts}, s": median(starts[1:]),
        "Stop, s": median(stops),
        "Idle memory (PSS) after a write and a search": memory[-1],
    }
    print_table(["Measure", "Result"], rows.items(), digits=1)
