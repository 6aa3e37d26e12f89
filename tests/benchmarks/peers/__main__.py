"""Memobase beside mem0 and Hindsight, on one PostgreSQL server and the same embedder, data and scripted model.

`load` installs each from PyPI into its own environment and fills its database. It is slow and can be resumed.
`measure` prints the tables. Run it on a quiet machine. A ratio above 1 means that Memobase is ahead.
"""

import argparse
from pathlib import Path

import psycopg

from memobase.database import embedded
from tests.benchmarks import locomo
from tests.benchmarks.peers.hindsight import Hindsight
from tests.benchmarks.peers.loading import load, sentences_of
from tests.benchmarks.peers.measuring import measure
from tests.benchmarks.peers.mem0_library import Mem0
from tests.benchmarks.peers.ours import Memobase
from tests.harness import ROOT

SYSTEMS = {"memobase": Memobase, "mem0": Mem0, "hindsight": Hindsight}
PEERS = (Mem0.name, Hindsight.name)
HIGHER_IS_BETTER = ("LoCoMo", "Ingest")


def ratio(cells, higher_is_better=False):
    """Against the better peer over HTTP."""
    peers = [cells[name] for name in PEERS if name in cells]
    if not peers or Memobase.name not in cells:
        return "-"
    return f"{cells[Memobase.name] / max(peers) if higher_is_better else min(peers) / cells[Memobase.name]:.2f}"


def figure(value):
    return f"{value:.3f}" if value < 1 else f"{value:.1f}" if value < 100 and value % 1 else f"{value:,.0f}"


def print_tables(figures):
    columns, rows = [Memobase.name, *PEERS, f"{Mem0.name} in process"], []
    for what, size in sorted(row for row in figures if isinstance(row, tuple)):
        cells = figures[what, size]
        times = ["{:.1f} / {:.1f}".format(*cells[name]) if name in cells else "-" for name in columns]
        ratios = [ratio({name: pair[place] for name, pair in cells.items()}) for place in (0, 1)]
        rows.append([what, f"{size:,}", *times, " / ".join(ratios)])
    locomo.print_table(["p50 / p95 ms", "Items", *columns, "Ratio to the better peer"], rows)

    columns = columns[:-1]
    rows = [
        [
            row,
            *(figure(cells[name]) if name in cells else "-" for name in columns),
            ratio(cells, row.startswith(HIGHER_IS_BETTER)),
        ]
        for row, cells in figures.items()
        if isinstance(row, str)
    ]
    locomo.print_table(["Measure", *columns, "Ratio to the better peer"], rows)


def enlarge_cache(server_url):
    """It holds from the next start. In the default 128 MB, the peers' vector indexes would not stay cached."""
    with psycopg.connect(server_url, autocommit=True) as server:
        server.execute("ALTER SYSTEM SET shared_buffers = '2GB'")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=["load", "measure"])
    parser.add_argument("--work-dir", type=Path, required=True, help="keeps environments and databases between runs")
    parser.add_argument("--only", nargs="+", choices=SYSTEMS, default=list(SYSTEMS))
    parser.add_argument("--sizes", type=int, nargs="+", default=[5000, 20_000, 80_000])
    parser.add_argument("--afresh", action="store_true", help="load into new databases, as after a change of schema")
    locomo.add_data_argument(parser)
    options = parser.parse_args()
    work_dir = options.work_dir.resolve()
    if work_dir.is_relative_to(ROOT):
        parser.error("--work-dir must be outside the repository")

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
        elif unloaded := [s.name for s in systems if any(each["id"] not in s.loaded for each in options.data)]:
            parser.error(f"run `load` first for {', '.join(unloaded)}")
        else:
            print_tables(measure(systems, options.data, options.sizes, sentences))


if __name__ == "__main__":
    main()
