"""LoCoMo's questions, answered from Memobase's context and judged. Needs a model.

    python -m tests.benchmarks answers --base-url URL --model NAME --distil --prices 0.15 0.60

The key is read from LLM_API_KEY. Scores depend on the judge, so compare only runs that share one.
"""

import argparse
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from statistics import fmean

from openai import OpenAI
from tqdm import tqdm

from tests.benchmarks import locomo, real_model
from tests.benchmarks.measuring import print_table
from tests.harness import Server, eventually, scratch_folder

ANSWER = """Below are notes from past conversations, then a question about the people in them.
Answer in a few words. Work out words such as "yesterday" from the date on which they were said, and give the date.

{context}

Question: {question}"""
JUDGE = """Grade an attempt at a question against the reference answer.
It is right if it gives the same facts, in any wording or date format. Extra detail that agrees with them does no harm.

Question: {question}
Reference: {reference}
Attempt: {attempt}

Reply with one word: RIGHT or WRONG."""
DISTILLING_SECONDS = 7200
SMALL = {"conversations": 1, "questions": 3}


@dataclass
class Outcome:
    category: int
    context_tokens: int
    verdict: str
    usage: dict


def read_verdict(reply):
    """A reply that gives both words or neither is not guessed at."""
    words = {word.strip("*.,:!\"'`") for word in reply.upper().split()} & {"RIGHT", "WRONG"}
    return words.pop() if len(words) == 1 else "UNREAD"


def complete(client, model, prompt):
    reply = client.chat.completions.create(model=model, messages=[{"role": "user", "content": prompt}])
    usage = Counter(calls=1, read=reply.usage.prompt_tokens, written=reply.usage.completion_tokens)
    return reply.choices[0].message.content or "", usage


def examine(client, options, user, entry):
    question = entry["question"]
    found = user.call("POST", "context", {"query": question, "max_tokens": options.context_tokens})
    attempt, answering = complete(client, options.model, ANSWER.format(context=found["context"], question=question))
    grading = JUDGE.format(question=question, reference=entry["answer"], attempt=attempt)
    reply, judging = complete(client, options.judge_model or options.model, grading)
    if options.show:
        tqdm.write(f"{question}\n  reference: {entry['answer']}\n  answer: {attempt}\n  judge: {reply}")
    usage = {"Answering": answering, "Judging": judging}
    return Outcome(entry["category"], found["tokens"], read_verdict(reply), usage)


def remember(server, conversation, distil):
    user = server.user()
    locomo.send(user, conversation["turns"])
    if distil:
        user.flush(wait=False)
        eventually(server.is_idle, timeout=DISTILLING_SECONDS, interval=1)
        if error := user.status()["layers"]["memory"]["last_error"]:
            raise SystemExit(f"{conversation['id']} was not distilled: {error}")
    user.wait_until_embedded(timeout=600)
    return user


def print_scores(outcomes):
    groups = {
        locomo.CATEGORIES.get(category, category): [outcome for outcome in outcomes if outcome.category == category]
        for category in sorted({outcome.category for outcome in outcomes})
    }
    rows = [
        [
            name,
            len(group),
            fmean(outcome.verdict == "RIGHT" for outcome in group),
            sum(outcome.verdict == "UNREAD" for outcome in group),
            round(fmean(outcome.context_tokens for outcome in group)),
        ]
        for name, group in (groups | {"all": outcomes}).items()
    ]
    print_table(["Category", "Questions", "Score", "No verdict (scored wrong)", "Mean context tokens"], rows)


def print_costs(outcomes, distilling, options):
    steps = {"Distilling": distilling}
    steps |= {step: sum((outcome.usage[step] for outcome in outcomes), Counter()) for step in outcomes[0].usage}
    rows = []
    for step, usage in steps.items():
        prices = (options.judge_prices if step == "Judging" and options.judge_model else options.prices) or ()
        cost = f"{(usage['read'] * prices[0] + usage['written'] * prices[1]) / 1e6:.4f}" if prices else "-"
        rows.append([step, usage["calls"], usage["read"], usage["written"], cost])
    print_table(["Step", "Calls", "Input tokens", "Output tokens", "Cost"], rows)


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def add_arguments(parser):
    real_model.add_arguments(parser)
    locomo.add_data_argument(parser)
    prices = {"type": float, "nargs": 2, "metavar": ("INPUT", "OUTPUT")}
    parser.add_argument("--prices", **prices, help="of a million tokens")
    parser.add_argument("--judge-model", help="another model at the same endpoint")
    parser.add_argument("--judge-prices", **prices, help="of a million tokens of --judge-model")
    parser.add_argument("--distil", action="store_true", help="have the model distil each conversation first")
    parser.add_argument("--conversations", type=positive, help="only the first so many")
    parser.add_argument("--questions", type=positive, help="only so many, drawn with a fixed seed")
    parser.add_argument("--context-tokens", type=positive, default=1000)
    parser.add_argument("--parallel", type=positive, default=1, help="questions in flight at once")
    parser.add_argument("--show", action="store_true", help="print each answer and verdict")


def run(options):
    conversations = options.data[: options.conversations]
    asked = [(number, entry) for number, each in enumerate(conversations) for entry in each["questions"]]
    asked = random.Random(0).sample(asked, len(asked))[: options.questions]
    with (
        real_model.model_settings(options) as settings,
        scratch_folder() as folder,
        Server(folder, **(settings if options.distil else {})) as server,
        OpenAI(base_url=settings["llm_base_url"], api_key=settings["llm_api_key"], max_retries=5) as client,
        ThreadPoolExecutor(options.parallel) as pool,
    ):
        users = {number: remember(server, conversations[number], options.distil) for number in sorted(dict(asked))}
        pending = pool.map(lambda pair: examine(client, options, users[pair[0]], pair[1]), asked)
        outcomes = list(tqdm(pending, total=len(asked), disable=None))
        (used,) = server.sql("SELECT sum(calls), sum(input_tokens), sum(output_tokens) FROM memobase_usage")
    print_scores(outcomes)
    print_costs(outcomes, dict(zip(("calls", "read", "written"), map(int, used), strict=True)), options)
