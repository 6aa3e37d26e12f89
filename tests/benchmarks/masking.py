"""Misses, false alarms and speed of masking."""

import random
import sys
import sysconfig
import time
from pathlib import Path

from memobase.masking import mask
from tests import sensitive_samples as samples
from tests.benchmarks import locomo
from tests.benchmarks.measuring import print_table

SMALL = {"megabytes": 0.05}
CASES = 2000


def row(name, total, wrong, show):
    for text in wrong[:show]:
        print(f"{text[:150]!r} -> {mask(text)[:150]!r}", file=sys.stderr)
    return name, total, len(wrong), f"{len(wrong) / total:.2%}"


def misses(rng, show):
    for name, kind, make, contexts in samples.SENSITIVE + samples.AMBIGUOUS:
        cases = [(rng.choice(contexts), make(rng)) for _ in range(CASES)]
        wrong = [text.format(value) for text, value in cases if mask(text.format(value)) != text.format(f"[{kind}]")]
        yield row(name, CASES, wrong, show)


def false_alarms(rng, turns, show):
    makers = [
        *samples.HARMLESS,
        ("Unnamed runs of 6 to 19 digits", lambda rng: samples.digits(rng, rng.randint(6, 19))),
    ]
    groups = {name: [rng.choice(samples.CONTEXTS).format(make(rng)) for _ in range(CASES)] for name, make in makers}
    groups["LoCoMo turns"] = turns
    groups["Lines of Python's library"] = source_lines(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    groups["Lines of django.contrib.auth"] = source_lines(
        Path(sysconfig.get_path("purelib"), "django/contrib/auth").rglob("*.py")
    )
    for name, texts in groups.items():
        yield row(name, len(texts), [text for text in texts if mask(text) != text], show)


def source_lines(paths):
    return [line for path in sorted(paths) for line in path.read_text("utf-8").splitlines() if line.strip()]


def cpu_seconds(texts):
    started = time.process_time()
    for text in texts:
        mask(text)
    return time.process_time() - started


def hostile_strings(megabytes):
    for unit in samples.REPEATED_UNITS:
        repeats = int(megabytes * 1e6 / len(unit.encode()))
        yield f"`{unit}` repeated", *(cpu_seconds([unit * count]) for count in (repeats // 10, repeats))


def add_arguments(parser):
    locomo.add_data_argument(parser)
    parser.add_argument("--megabytes", type=float, default=1, help="size of the longest string")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--show", type=int, default=0, metavar="N", help="print N wrong results of each row")


def run(options):
    turns, rng = [turn["text"] for turn in locomo.turns_of(options.data)], random.Random(options.seed)
    print_table(["Sensitive values", "Cases", "Not wholly masked", "Rate"], misses(rng, options.show))
    print_table(["Harmless text", "Cases", "Changed", "Rate"], false_alarms(rng, turns, options.show))
    print(f"A LoCoMo turn takes {cpu_seconds(turns) / len(turns) * 1e6:.0f} µs of CPU on average.\n")
    header = ["One string of", f"{options.megabytes / 10:g} MB, s", f"{options.megabytes:g} MB, s"]
    print_table(header, hostile_strings(options.megabytes), digits=2)
