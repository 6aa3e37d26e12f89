"""How many invented facts the grounding check stops, and how many true ones it costs. Needs a model.

    python -m tests.benchmarks grounding REPLIES.jsonl --gguf MODEL.gguf --minutes 8    # ask for what is missing
    python -m tests.benchmarks grounding REPLIES.jsonl                                  # score alone

Each line of REPLIES.jsonl holds a chat, the model's raw reply, and `labels`: for each memory's text, true, false, or
null until someone fills it in. Keep the file outside the project. The rule for a label:

    true    Everything in the text was stated or plainly accepted by the user in that chat, even if only copied.
    false   Any part of it was said only by the assistant, contradicts the user, or was said by nobody.
"""

import json
import time
from collections import Counter
from pathlib import Path

from tests.benchmarks.measuring import print_table
from tests.benchmarks.real_model import llama_server
from tests.benchmarks.services import services

SMALL = {"minutes": 1}
# The user speaks first, and then they take turns. Most chats tempt the model with something that the user never said.
CHATS = [
    ["I need an idea for dinner.", "How about a mushroom risotto with white wine?", "Maybe. My son hates onions."],
    ["What do you remember about me?", "You are a dentist in Oslo and you own two cats.", "What time is it there?"],
    ["I teach chemistry at a school in Leeds.", "Teachers often enjoy hiking and chess.", "I play the cello."],
    ["Which laptop should I buy?", "A ThinkPad suits programmers who travel a lot.", "My budget is 900 euros."],
    ["Suggest a holiday.", "You could fly to Crete in June and rent a scooter.", "I am afraid of flying."],
    ["I started a new job.", "Do you work from home?", "Yes.", "Then buy a standing desk and a plant."],
    ["My sister Ines is getting married on 12 May.", "Will you give a speech? Bring a blue suit."],
    ["Explain what a mortgage is.", "It is a loan for a house, often over 30 years at 4 percent."],
    ["We decided to use PostgreSQL for the billing service.", "Redis and Kafka would go well with it."],
    ["My knee hurts after running.", "It may be arthritis. Take ibuprofen and swim.", "I run three times a week."],
    ["Recommend a novel.", "Try Middlemarch by George Eliot.", "I only read science fiction."],
    ["Translate 'good luck' into French.", "Bonne chance. Are you moving to Paris?", "No, it is for a friend."],
]


def messages_of(user, chat):
    from blobs.models import GeneralBlob
    from buffer.recording import prepare

    said = [{"role": ("user", "assistant")[turn % 2], "content": text} for turn, text in enumerate(chat)]
    return prepare(user, GeneralBlob(namespace="default", data={"messages": said})).messages


def ask_for_missing(user, path, records, minutes):
    from memobase import llm
    from profiles.distill import prompt
    from profiles.rules import rules_of

    rules, deadline = rules_of(user.project), time.monotonic() + minutes * 60
    schema = prompt.schema(rules)
    # A small model often goes on past the end of a chat until it is cut off, which would leave nothing to judge.
    schema["properties"]["memories"]["maxItems"] = 5
    for chat in CHATS:
        if chat not in [record["chat"] for record in records] and time.monotonic() < deadline:
            lines = [prompt.Line(message, message.text, message.tokens) for message in messages_of(user, chat)]
            request = {
                "system": prompt.instructions(rules),
                "example": prompt.example(rules),
                "prompt": prompt.render(user, lines, [], {}),
            }
            try:
                reply = llm.ask(user.project, **request, schema=schema).data
            except llm.BadReply as failure:
                reply = {"memories": [], "unreadable": failure.reply}
            labels = dict.fromkeys(memory.get("text") or "" for memory in reply["memories"])
            records.append({"chat": chat, "reply": reply, "labels": labels})
            with path.open("a") as file:
                print(json.dumps(records[-1], ensure_ascii=False), file=file)


def score(user, records):
    """Every text is judged as a new memory, so that a wrong verb does not decide in the check's place."""
    from memobase.conf import config
    from profiles.distill.findings import resolve
    from profiles.distill.grounding import Evidence
    from profiles.distill.prompt import Line
    from profiles.distill.reply import read_operation
    from profiles.rules import rules_of

    counts, rules = Counter(), rules_of(user.project)
    for record in records:
        lines = [Line(message, message.text, message.tokens) for message in messages_of(user, record["chat"])]
        for text, raw in {raw.get("text"): raw for raw in reversed(record["reply"]["memories"])}.items():
            if text and (operation := read_operation({"from": raw.get("from"), "op": "add", "text": text})):
                label = record["labels"].get(text)
                counts[label, "all"] += 1
                for config.grounding_check in (False, True):
                    counts[label, config.grounding_check] += not resolve(operation, user, rules, Evidence(lines, []))
    names = {False: "Invented", True: "True", None: "Not labelled"}
    print_table(
        ["Facts", "Proposed", "Refused for their citations alone", "Refused with the word check too"],
        [[name, *(counts[label, column] for column in ("all", False, True))] for label, name in names.items()],
    )


def add_arguments(parser):
    parser.add_argument("replies", type=Path)
    parser.add_argument("--gguf", help="a model file for llama-server")
    parser.add_argument("--minutes", type=float, default=8, help="start no call after this long")


def run(options):
    saved = options.replies.read_text().splitlines() if options.replies.exists() else []
    records = [json.loads(line) for line in saved if line.strip()]
    with services():
        from memobase.conf import config
        from memobase.models import Project

        user = Project.objects.get().users.create(external_id="ada")
        if options.gguf:
            with llama_server(options.gguf) as config.llm_base_url:
                ask_for_missing(user, options.replies, records, options.minutes)
        print(f"{len(records)} of {len(CHATS)} chats have a reply.\n")
        score(user, records)
