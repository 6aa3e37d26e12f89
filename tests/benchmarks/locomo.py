"""Reading LoCoMo conversations, which are not part of this project, and sending them to a server."""

import json
from itertools import groupby
from pathlib import Path

from tests.harness import ROOT

CATEGORIES = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop"}


def add_data_argument(parser):
    parser.add_argument(
        "--data",
        type=lambda path: json.loads(Path(path).read_text(encoding="utf-8-sig")),
        default=str(ROOT.parent / "shared/data/locomo-half.json"),
        help="JSON: [{id, turns: [{id, session, speaker, at, text}], questions: [{question, evidence, category}]}]",
    )


def send(user, turns):
    """Record each session in one call. Returns the turn that each message id stands for."""
    turn_ids = {}
    for session, grouped in groupby(turns, lambda turn: turn["session"]):
        said = list(grouped)
        messages = [{"role": "user", "name": t["speaker"], "content": t["text"], "at": t["at"]} for t in said]
        message_ids = user.say(*messages, session=str(session))["message_ids"]
        turn_ids.update(zip(message_ids, (turn["id"] for turn in said), strict=True))
    return turn_ids


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row) + " |")
    print(flush=True)
