"""Speed and peak memory of `memobase import-chats`, from its start-up. No worker runs, so nothing is embedded."""

import json
import random

from tests.benchmarks import locomo
from tests.benchmarks.measuring import print_table, run_command
from tests.chat_files import START, chatgpt, chatgpt_node
from tests.harness import Server, scratch_folder

SMALL = {"messages": 400, "megabytes": 5}
TURNS = 20


def write_export(path, words, *, messages, answer_words, megabytes=0):
    """A ChatGPT export of stretches of `words`. Tool output, which is read but not stored, fills it up to its size."""

    def stretch(length):
        start = rng.randrange(len(words) - length)
        return " ".join(words[start : start + length])

    rng = random.Random(1)
    conversations = messages // TURNS
    with path.open("w") as file:
        for number in range(conversations):
            lengths = [answer_words if turn % 2 else 25 for turn in range(TURNS)]
            chat = chatgpt(f"chat-{number}", [stretch(length) for length in lengths])
            for extra in range(int(megabytes * 1e6 / conversations - len(json.dumps(chat))) // 1000 + 1):
                chat["mapping"][f"tool{extra}"] = chatgpt_node("node0", "tool", "page " * 170, START)
            file.write(("," if number else "[") + json.dumps(chat))
        file.write("]")


def add_arguments(parser):
    locomo.add_data_argument(parser)
    parser.add_argument("--messages", type=int, default=10_000)
    parser.add_argument("--megabytes", type=float, default=200, help="size of the largest export")


def rows(server, options):
    def measure(label, user):
        ran = run_command(server, "import-chats", path, "--user", user)
        return label, round(path.stat().st_size / 1e6), *ran[:3], round(options.messages / ran.seconds)

    path = server.folder / "conversations.json"
    words = [word for turn in locomo.turns_of(options.data) for word in turn["text"].split()]
    for label, answer_words, megabytes in [
        ("25-word messages", 25, 0),
        ("250-word answers", 250, 0),
        ("250-word answers and tool output", 250, options.megabytes),
    ]:
        write_export(path, words, messages=options.messages, answer_words=answer_words, megabytes=megabytes)
        yield measure(label, user=label)
    yield measure("The same again", user=label)


def run(options):
    with scratch_folder() as folder:
        server = Server(folder)
        server.command("project", "list")
        header = [f"{options.messages:,} messages", "MB", "Seconds", "CPU seconds", "Peak MB", "Messages a second"]
        print_table(header, rows(server, options), digits=1)
