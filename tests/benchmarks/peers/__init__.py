"""Memobase beside mem0 and Hindsight, with one PostgreSQL server, embedder, data set and scripted model.

`load` installs each from PyPI into its own environment and fills its database. It is slow and can be resumed.
`measure` prints the tables. The first two need a quiet machine. A ratio above 1 means that Memobase is ahead.
"""

from pathlib import Path

import psycopg

from memobase.database import embedded
from tests.benchmarks import large_users, locomo
from tests.benchmarks.measuring import print_table
from tests.benchmarks.peers.comparing import accuracy_and_model_use, speed_and_recall
from tests.benchmarks.peers.hindsight import Hindsight
from tests.benchmarks.peers.loading import load, sentences_of
from tests.benchmarks.peers.mem0_library import Mem0, Mem0OnTorch
from tests.benchmarks.peers.ours import Memobase
from tests.benchmarks.peers.plotting import plot
from tests.harness import ROOT

SMALL = {"rounds": 1}
SYSTEMS = {"memobase": Memobase, "mem0": Mem0, "mem0_torch": Mem0OnTorch, "hindsight": Hindsight}
PEERS = (Mem0.name, Mem0OnTorch.name, Hindsight.name)
HIGHER_IS_BETTER = ("LoCoMo", "Ingest", "Results")


def ratio(cells, higher_is_better=False):
    """Against the better peer over HTTP."""
    peers = [cells[name] for name in PEERS if name in cells]
    if not peers or Memobase.name not in cells:
        return "-"
    return f"{cells[Memobase.name] / max(peers) if higher_is_better else min(peers) / cells[Memobase.name]:.2f}"


def figure(value):
    return f"{value:.3f}" if value < 1 else f"{value:.1f}" if value < 100 and value % 1 else f"{value:,.0f}"


def print_latencies(figures):
    columns, rows = [Memobase.name, *PEERS, f"{Mem0.name} in process"], []
    for what, size in sorted(row for row in figures if isinstance(row, tuple)):
        cells = figures[what, size]
        times = [cells.get(name, "-") for name in columns]
        ratios = [ratio({name: timing.percentile(rank) for name, timing in cells.items()}) for rank in (50, 95)]
        rows.append([what, size, *times, " / ".join(ratios)])
    print_table(["p50 / p95 ms", "Items", *columns, "Ratio to the better peer"], rows)


def print_others(figures):
    columns = [Memobase.name, *PEERS]
    rows = [
        [
            row,
            *(figure(cells[name]) if name in cells else "-" for name in columns),
            ratio(cells, row.startswith(HIGHER_IS_BETTER)),
        ]
        for row, cells in figures.items()
        if isinstance(row, str)
    ]
    print_table(["Measure", *columns, "Ratio to the better peer"], rows)


def enlarge_cache(server_url):
    """It holds from the next start. In the default 128 MB, the peers' vector indexes would not stay cached."""
    with psycopg.connect(server_url, autocommit=True) as server:
        server.execute("ALTER SYSTEM SET shared_buffers = '2GB'")


def add_arguments(parser):
    parser.add_argument("step", choices=["load", "measure"])
    parser.add_argument("--work-dir", type=Path, required=True, help="keeps environments and databases between runs")
    parser.add_argument("--only", nargs="+", choices=SYSTEMS, default=list(SYSTEMS))
    large_users.add_sizes_argument(parser)
    parser.add_argument("--rounds", type=int, default=10, help="of 25 searches and 20 writes, for each system and size")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw this run's figures, as SVG or PNG")
    parser.add_argument("--afresh", action="store_true", help="load into new databases, as after a change of schema")
    locomo.add_data_argument(parser)


def run(options):
    work_dir = options.work_dir.resolve()
    if work_dir.is_relative_to(ROOT):
        raise SystemExit("--work-dir must be outside the repository")
    if options.plot and not options.plot.parent.is_dir():
        raise SystemExit(f"--plot: there is no folder {options.plot.parent}")

    with embedded.running(work_dir / "database") as server_url:
        systems = [SYSTEMS[name](work_dir, work_dir / "database/postgres") for name in options.only]
        sentences = sentences_of(options.data, work_dir)
        if options.step == "load":
            enlarge_cache(server_url)
            for system in systems:
                system.install()
                if options.afresh or not system.loaded:
                    system.unload()
                load(system, options.data, options.sizes, sentences)
            return
        needed = {*map(str, options.sizes), *(conversation["id"] for conversation in options.data)}
        if unloaded := [system.name for system in systems if needed - system.loaded.keys()]:
            raise SystemExit(f"Run `load` first for {', '.join(unloaded)}.")
        figures = speed_and_recall(systems, options, sentences)
        print_latencies(figures)
        print_others(figures)
        if options.plot:
            plot(figures, options.sizes, options.plot)
        print_others(accuracy_and_model_use(systems, options))
