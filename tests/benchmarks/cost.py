"""Model calls and prompt tokens of all layers together, schema included.

The model is scripted. It remembers a sentence of most user messages and writes every summary at the length that it is
allowed. Jobs run after each pair of messages, and the clock is moved between pairs, so no debounce is helped by haste.
"""

import json
import random
import re
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from itertools import cycle, islice
from types import SimpleNamespace

import time_machine

from memobase.tokens import clip, count_tokens
from tests.benchmarks import locomo
from tests.benchmarks.measuring import print_table
from tests.benchmarks.services import services
from tests.model_server import ModelServer, op, reply

SMALL = {"pairs": 30, "memories": 1000}
MESSAGES, TOKENS, PAIRS_IN_A_SESSION = 900, 64_000, 30
SLOTS = [
    *(f"interest::{name}" for name in ("books", "movies", "music", "foods", "sports", "art", "outdoors")),
    *(f"psychological::{name}" for name in ("personality", "values", "motivations", "goals")),
    *("work::title", "work::work_skills", "basic_info::name", "demographics::number_of_children"),
]
SMALL_TALK = [
    ("Hi!", "Hello! How can I help you today?"),
    ("Thanks a lot", "You're welcome."),
    ("What can you do?", "I can answer questions and remember what matters to you."),
    ("你好", "你好！有什么可以帮你的吗？"),
    ("好的，谢谢", "不客气。"),
    ("Good night", "Good night, sleep well."),
]
JOBS = ("embed", "flush", "embed", "tidy", "scenes", "persona")


def chat_of(conversations):
    """LoCoMo's turns are short, so each message joins a few of one speaker's."""
    turns = [turn["text"] for turn in locomo.turns_of(conversations)]
    speakers, messages, total = [cycle(turns[0::2]), cycle(turns[1::2])], [], 0
    for number in range(MESSAGES):
        text = next(speakers[number % 2])
        while total + count_tokens(text) + 15 < TOKENS * (number + 1) / MESSAGES:
            text += " " + next(speakers[number % 2])
        total += count_tokens(text)
        messages.append(text)
    return list(zip(messages[0::2], messages[1::2], strict=True))


def words_of(text, count):
    return " ".join(islice(cycle(text.split()), count))


def scripted(share):
    chance = random.Random(1)

    def operation(call, number, text):
        fact, roll = clip(max(re.split(r"(?<=[.!?]) ", text), key=len), 22), chance.random()
        if (known := call.section("KNOWN").splitlines()) and roll < 0.12:
            target = chance.randrange(len(known))
            if roll < 0.04:
                return op("replace", number, fact, known=target + 1)
            return op("update", number, f"{known[target].partition('] ')[2]}; {clip(fact, 10)}", known=target + 1)
        return op("add", number, clip(fact, 12), slot=chance.choice(SLOTS)) if roll > 0.75 else op("add", number, fact)

    def answer(call):
        if call.is_flush:
            said = [(number, text) for number, role, text in call.lines if role == "user" and len(text) > 40]
            operations = [operation(call, *line) for line in said if chance.random() < share]
            return reply(*operations, sessions=[words_of(call.section("MESSAGES"), 79)] * 2)
        length = {"scene": 59, "persona": 350, "tidy": 42}[layer_of(call)]
        sections = re.split(r"^(?:SCENE \d+|SLOT \d+|FACTS)\s", call.prompt, flags=re.M)[1:]
        return {key: words_of(text, length) for key, text in zip(call.schema["properties"], sections, strict=True)}

    return answer


def layer_of(call):
    return {"SCENE": "scene", "FACTS": "persona", "SLOT": "tidy"}.get(call.prompt.split()[0], "memory")


def tokens_of(call):
    """Each message costs a few tokens besides its text."""
    return (
        count_tokens(call.text)
        + count_tokens(json.dumps(call.body["response_format"]))
        + 4 * len(call.body["messages"])
        + 3
    )


def converse(cast, clock, pairs, pause, *, pairs_in_a_session=PAIRS_IN_A_SESSION, break_after=timedelta()):
    """Returns the calls that the chat caused, those that follow in the week after it included."""
    from tests.conftest import run_jobs
    from tests.talk import say

    start = len(cast.model.calls)
    for number, (question, answer) in enumerate(pairs):
        say(cast, question, {"role": "assistant", "content": answer}, session=f"s{number // pairs_in_a_session}")
        clock.shift(pause if (number + 1) % pairs_in_a_session else pause + break_after)
        assert not run_jobs(*JOBS)
    for wait in (timedelta(hours=1), timedelta(days=1), timedelta(days=7)):
        clock.shift(wait)
        assert not run_jobs(*JOBS)
    assert not cast.user.buffer.exclude(status="done").exists()
    return cast.model.calls[start:]


def by_layer(calls):
    sizes = defaultdict(list)
    for call in calls:
        sizes[layer_of(call)].append(tokens_of(call))
    return sizes | {"all": [tokens_of(call) for call in calls]}


def grow(cast, pairs, size):
    """Give the user this many memories, as if the layers had read them long ago. They have words but no vectors."""
    from memobase import sql
    from memobase.changes import writing
    from profiles.models import IndexEntry, Memory
    from profiles.recall.words import pack

    facts = [(text := clip(question, 22), pack(text)) for question, _ in pairs]
    with writing(cast.user) as write:
        rows = []
        for text, terms in islice(cycle(facts), size - cast.user.memories.count()):
            memory = Memory(user=cast.user, namespace="default", content=text, scene_read=1, persona_read=1)
            entry = IndexEntry(user=cast.user, memory=memory, start=0, end=len(text), terms=terms, embedder="off")
            entry.revision = write.revision
            rows += [memory, entry]
        sql.insert(rows)
    sql.run("ANALYZE")


def add_arguments(parser):
    locomo.add_data_argument(parser)
    parser.add_argument("--pairs", type=int, help="only the first so many pairs of messages")
    parser.add_argument("--share", type=float, default=0.8, help="of user messages that yield a memory")
    parser.add_argument("--pause", type=float, default=30, help="seconds from one pair to the next")
    parser.add_argument("--memories", type=int, default=80_000, help="size of the large user; 0 leaves them out")


def run(options):
    pairs, pause = chat_of(options.data)[: options.pairs], timedelta(seconds=options.pause)
    with ModelServer() as model, services(llm_base_url=model.url), time_machine.travel(datetime.now(UTC)) as clock:
        from memobase.access import Access
        from memobase.models import Project

        project, model.default = Project.objects.get(), scripted(options.share)
        ada, ben = (
            SimpleNamespace(access=Access(project), user=project.users.create(external_id=name), model=model)
            for name in ("ada", "ben")
        )
        calls = converse(ada, clock, pairs, pause)
        read = {text for call in calls if call.is_flush for _, _, text in call.lines}
        unread = sum(" ".join(text.split()) not in read for text in ada.user.messages.values_list("text", flat=True))
        kinds = list(ada.user.memories.filter(state="current").values_list("kind", flat=True))
        print(f"{2 * len(pairs)} messages, {sum(map(count_tokens, sum(pairs, ()))):,} tokens, {unread} unread.")
        print(", ".join(f"{kind}: {kinds.count(kind)}" for kind in sorted(set(kinds))), end="\n\n")
        rows = [[layer, len(sizes), f"{sum(sizes):,}"] for layer, sizes in by_layer(calls).items()]
        print_table(["Layer", "Calls", "Prompt tokens"], rows)

        if options.memories:
            grow(ada, pairs, options.memories)
            late = by_layer(converse(ada, clock, [pair[::-1] for pair in pairs[:60]], pause))
            rows = [[layer, max(sizes), max(late.get(layer, ["-"]))] for layer, sizes in by_layer(calls).items()]
            print_table(["Largest prompt", "In that chat", f"At {options.memories:,} memories"], rows[:-1])

        chance = random.Random(2)
        visits = [pair if chance.random() < 0.1 else chance.choice(SMALL_TALK) for pair in pairs[:120]]
        calls = converse(ben, clock, visits, pause, pairs_in_a_session=2, break_after=timedelta(hours=1))
        flushes, asked = ben.user.events.count(), sum(call.is_flush for call in calls)
        print_table(
            ["Short visits, nine pairs in ten small talk", "Batches", "Put to the model", "Calls saved"],
            [[f"{2 * len(visits)} messages", flushes, asked, flushes - asked]],
        )
