"""Speed and peak memory of `memobase import-chats`, from its start-up. No worker runs, so nothing is embedded."""

import json
import random
from itertools import accumulate

from tests.benchmarks.measuring import print_table, run_command
from tests.chat_files import START, chatgpt, chatgpt_node
from tests.harness import Server, scratch_folder

SMALL = {"messages": 400, "megabytes": 5}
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


def add_arguments(parser):
    parser.add_argument("--messages", type=int, default=10_000)
    parser.add_argument("--megabytes", type=float, default=200, help="size of the largest export")


def rows(server, options):
    def measure(label, user):
        ran = run_command(server, "import-chats", path, "--user", user)
        return label, round(path.stat().st_size / 1e6), *ran[:3], round(options.messages / ran.seconds)

    path = server.folder / "conversations.json"
    for label, answer_words, megabytes in [
        ("25-word messages", 25, 0),
        ("250-word answers", 250, 0),
        ("250-word answers and tool output", 250, options.megabytes),
    ]:
        write_export(path, messages=options.messages, answer_words=answer_words, megabytes=megabytes)
        yield measure(label, user=label)
    yield measure("The same again", user=label)


def run(options):
    with scratch_folder() as folder:
        server = Server(folder)
        server.command("project", "list")
        header = [f"{options.messages:,} messages", "MB", "Seconds", "CPU seconds", "Peak MB", "Messages a second"]
        print_table(header, rows(server, options), digits=1)
