"""Speed and peak memory of `memobase import-chats`: python -m tests.benchmarks.imports [--megabytes 500]"""

import argparse
import json
import os
import random
import subprocess
import sys
import time
from itertools import accumulate, count

from tests.chat_files import START, chatgpt, chatgpt_node
from tests.harness import clean_environment, scratch_folder

MEMOBASE = [sys.executable, "-m", "memobase.cli"]
TURNS = 20


def write_export(path, *, messages, answer_words, megabytes=0):
    """A ChatGPT export in made-up words. Tool output, which is read but not stored, fills it up to its size."""
    rng = random.Random(1)
    words = ["".join(rng.choices("etaoinshrdlucm", k=rng.randint(2, 8))) for _ in range(20_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    conversations = messages // TURNS
    with path.open("w") as file:
        for number in range(conversations):
            lengths = [answer_words if turn % 2 else 25 for turn in range(TURNS)]
            chat = chatgpt(
                f"chat-{number}", [" ".join(rng.choices(words, cum_weights=weights, k=k)) + "." for k in lengths]
            )
            for extra in range(int(megabytes * 1e6 / conversations - len(json.dumps(chat))) // 1000 + 1):
                chat["mapping"][f"tool{extra}"] = chatgpt_node("node0", "tool", "page " * 170, START)
            file.write(("," if number else "[") + json.dumps(chat))
        file.write("]")


def measure(label, path, messages, user, environment):
    started = time.perf_counter()
    process = subprocess.Popen(
        [*MEMOBASE, "import-chats", path, "--user", user], env=environment, stdout=subprocess.DEVNULL
    )
    _, status, used = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    if status:
        sys.exit("The import failed.")
    peak = used.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    cells = [
        label,
        f"{path.stat().st_size / 1e6:.0f}",
        f"{messages:,}",
        f"{seconds:.1f}",
        f"{used.ru_utime + used.ru_stime:.1f}",
    ]
    print("| " + " | ".join([*cells, f"{messages / seconds:,.0f}", f"{peak:.0f}"]) + " |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=20_000)
    parser.add_argument("--megabytes", type=int, default=500, help="size of the largest export")
    options = parser.parse_args()
    with scratch_folder() as folder:
        environment = clean_environment() | {"MEMOBASE_DATA_DIR": str(folder / "data")}
        subprocess.run([*MEMOBASE, "project", "list"], env=environment, check=True, capture_output=True)
        print("The whole command is timed, from start-up. No worker runs, so nothing is embedded.\n")
        print("| Export | MB | Messages | Seconds | CPU seconds | Messages a second | Peak MB |\n" + "|---" * 7 + "|")
        path, users = folder / "conversations.json", map(str, count())
        for label, answer_words, megabytes in [
            ("25-word messages", 25, 0),
            ("250-word answers", 250, 0),
            ("250-word answers and tool output", 250, options.megabytes),
        ]:
            write_export(path, messages=options.messages, answer_words=answer_words, megabytes=megabytes)
            measure(label, path, options.messages, user := next(users), environment)
        measure("The same again", path, options.messages, user, environment)


if __name__ == "__main__":
    main()
