"""LoCoMo's conversations, which are not part of this project: their turns, their questions, and sending them."""

import json
import random
from itertools import groupby, permutations
from pathlib import Path

from tests.harness import ROOT

CATEGORIES = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop"}
OPENERS = ("so", "and", "but", "then", "or", "again", "also", "just")


def add_data_argument(parser):
    def conversations(path):
        if not Path(path).is_file():
            parser.error(f"--data: there is no file {path}")
        return json.loads(Path(path).read_text(encoding="utf-8-sig"))

    parser.add_argument(
        "--data",
        type=conversations,
        default=str(ROOT.parent / "shared/data/locomo-half.json"),
        help="JSON: [{id, turns: [{id, session, speaker, at, text}], questions: [{question, evidence, category}]}]",
    )


def turns_of(conversations):
    return [turn for conversation in conversations for turn in conversation["turns"]]


def questions_of(conversations):
    """Each once, in a fixed random order."""
    questions = list(dict.fromkeys(q["question"] for conversation in conversations for q in conversation["questions"]))
    return random.Random(0).sample(questions, len(questions))


def distinct_queries(conversations):
    """Many more than there are questions: each lap opens with other small words, so no cache of queries helps."""
    questions = questions_of(conversations)
    return (f"{one} {other}, {question}" for one, other in permutations(OPENERS, 2) for question in questions)


def sessions_of(turns):
    """(session, its turns, the same as messages) of each session."""
    for session, grouped in groupby(turns, lambda turn: turn["session"]):
        said = list(grouped)
        messages = [{"role": "user", "name": t["speaker"], "content": t["text"], "at": t["at"]} for t in said]
        yield str(session), said, messages


def record(add, turns):
    """Calls `add(messages, session)` for each session. Returns the turn that each id it gave stands for."""
    return {
        message_id: turn["id"]
        for session, said, messages in sessions_of(turns)
        for message_id, turn in zip(add(messages, session), said, strict=True)
    }


def send(user, turns):
    return record(lambda messages, session: user.say(*messages, session=session)["message_ids"], turns)
