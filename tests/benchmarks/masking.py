"""Misses, false alarms and speed of masking: python -m tests.benchmarks.masking [--locomo FILE] [--show]"""

import argparse
import json
import random
import sysconfig
import time
from pathlib import Path

from memobase.masking import mask
from tests import sensitive_samples as samples

CASES = 2000


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |")


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def report(name, total, wrong, show):
    row(name, f"{total:,}", len(wrong), f"{len(wrong) / total:.2%}")
    for text in wrong[:show]:
        print(f"    {text[:150]!r} -> {mask(text)[:150]!r}")


def misses(rng, show):
    header("Sensitive values", "Cases", "Not wholly masked", "Rate")
    for name, kind, make, contexts in samples.SENSITIVE + samples.AMBIGUOUS:
        cases = [(rng.choice(contexts), make(rng)) for _ in range(CASES)]
        wrong = [text.format(value) for text, value in cases if mask(text.format(value)) != text.format(f"[{kind}]")]
        report(name, CASES, wrong, show)


def false_alarms(rng, turns, show):
    header("Harmless text", "Cases", "Changed", "Rate")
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
        if texts:
            report(name, len(texts), [text for text in texts if mask(text) != text], show)


def source_lines(paths):
    return [line for path in sorted(paths) for line in path.read_text("utf-8").splitlines() if line.strip()]


def cpu_seconds(texts):
    started = time.process_time()
    for text in texts:
        mask(text)
    return time.process_time() - started


def speed(turns, megabytes):
    if turns:
        print(f"\nA LoCoMo turn takes {cpu_seconds(turns) / len(turns) * 1e6:.0f} µs of CPU on average.")
    header("One string of", f"{megabytes / 10:g} MB, s", f"{megabytes:g} MB, s")
    for unit in samples.REPEATED_UNITS:
        repeats = int(megabytes * 1e6 / len(unit.encode()))
        row(f"`{unit}` repeated", *(f"{cpu_seconds([unit * count]):.2f}" for count in (repeats // 10, repeats)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--locomo", type=Path, default=Path("../shared/data/locomo-half.json"))
    parser.add_argument("--megabytes", type=float, default=5, help="size of the longest string")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--show", type=int, default=0, metavar="N", help="print N wrong results of each row")
    options = parser.parse_args()
    conversations = json.loads(options.locomo.read_bytes()) if options.locomo.exists() else []
    turns = [turn["text"] for conversation in conversations for turn in conversation["turns"]]
    rng = random.Random(options.seed)
    misses(rng, options.show)
    false_alarms(rng, turns, options.show)
    speed(turns, options.megabytes)


if __name__ == "__main__":
    main()
