"""Evidence recall on LoCoMo with no LLM: by category, without each signal, held out, and in a context."""

from dataclasses import dataclass
from statistics import fmean

import numpy as np

from tests.benchmarks import locomo
from tests.benchmarks.measuring import print_table
from tests.harness import Server, scratch_folder

SMALL = {"conversations": 1}
DEPTHS = (5, 10, 20)
# Ablations and refits reorder this many results of each question.
POOL = 150
FITTED = ("words", "meaning", "nearby_words", "nearby_meaning", "speaker", "time", "substance")


@dataclass
class Question:
    user: object
    text: str
    category: int
    evidence: set
    turn_ids: dict

    def gains(self, items):
        """The share of the evidence that each item adds."""
        turns = [self.turn_ids[item["id"]] for item in items]
        new = [turn in self.evidence and turn not in turns[:place] for place, turn in enumerate(turns)]
        return np.array(new) / len(self.evidence)


def load(server, conversations):
    questions = []
    for conversation in conversations:
        user = server.user()
        turn_ids = locomo.send(user, conversation["turns"])
        user.wait_until_embedded(timeout=600)
        asked = [entry for entry in conversation["questions"] if entry["evidence"]]
        questions += [Question(user, q["question"], q["category"], set(q["evidence"]), turn_ids) for q in asked]
    return questions


def by_category(questions, title, **options):
    recalls = []
    for question in questions:
        results = question.user.search(question.text, limit=max(DEPTHS), **options)
        recalls.append([question.gains(results[:depth]).sum() for depth in DEPTHS])
    recalls, categories = np.array(recalls), np.array([question.category for question in questions])
    groups = {locomo.CATEGORIES.get(number, number): categories == number for number in np.unique(categories)}
    groups["all"] = np.ones(len(questions), bool)
    rows = [[name, chosen.sum(), *recalls[chosen].mean(axis=0)] for name, chosen in groups.items()]
    print_table([title, "Questions", *(f"R@{depth}" for depth in DEPTHS)], rows)


def explained(questions):
    """The names of the signals, each result's share of each, and its gain. Short lists are padded with losers."""
    pools = [question.user.search(question.text, limit=POOL, explain=True) for question in questions]
    names = list(dict.fromkeys([*FITTED, *(name for pool in pools for item in pool for name in item["explain"])]))
    shares, gains = np.full((len(pools), POOL, len(names)), -10.0), np.zeros((len(pools), POOL))
    for number, (question, pool) in enumerate(zip(questions, pools, strict=True)):
        for place, item in enumerate(pool):
            shares[number, place] = [item["explain"].get(name, 0) for name in names]
        gains[number, : len(pool)] = question.gains(pool)
    return names, shares, gains


def recall_at(depth, scores, gains):
    return np.take_along_axis(gains, np.argsort(-scores, axis=1)[:, :depth], axis=1).sum(axis=1)


def ablation(names, shares, gains):
    scores = shares.sum(axis=2)
    without = {"nothing": scores} | {name: scores - shares[:, :, number] for number, name in enumerate(names)}
    rows = [[name, *(recall_at(depth, left, gains).mean() for depth in (1, *DEPTHS))] for name, left in without.items()]
    print_table(["Left out", "R@1", *(f"R@{depth}" for depth in DEPTHS)], rows)


def fit(shares, gains):
    """Factors for the fitted signals that maximise a softmax over each question's results, by Newton's method."""
    free, fixed = shares[:, :, : len(FITTED)], shares[:, :, len(FITTED) :].sum(axis=2)
    factors, mass = np.ones(len(FITTED)), gains.sum(axis=1, keepdims=True)
    for _ in range(8):
        scores = free @ factors + fixed
        chances = np.exp(scores - scores.max(axis=1, keepdims=True))
        chances /= chances.sum(axis=1, keepdims=True)
        centred = free - np.einsum("qr,qrs->qs", chances, free)[:, None]
        curvature = np.einsum("qr,qrs,qrt->st", chances * mass, centred, centred, optimize=True)
        factors += np.linalg.solve(curvature + np.eye(len(FITTED)), np.einsum("qr,qrs->s", gains, centred))
    return np.concatenate([factors, np.ones(shares.shape[2] - len(FITTED))])


def held_out(questions, shares, gains):
    """Each conversation is scored with weights that were fitted on the others alone."""
    users, recalls, rows = np.array([question.user.id for question in questions]), np.zeros(len(questions)), []
    for number, user in enumerate(dict.fromkeys(users), 1):
        own = users == user
        factors = fit(shares[~own], gains[~own])
        recalls[own] = recall_at(10, shares[own] @ factors, gains[own])
        rows.append([number, recalls[own].mean(), " ".join(f"{factor:.2f}" for factor in factors[: len(FITTED)])])
    print_table(["Held out", "R@10", "Refitted over shipped weights"], [*rows, ["all", recalls.mean(), ""]])


def in_context(questions, max_tokens=1000):
    answers = [q.user.call("POST", "context", {"query": q.text, "max_tokens": max_tokens}) for q in questions]
    share = fmean(q.gains(answer["items"]).sum() for q, answer in zip(questions, answers, strict=True))
    row = [max_tokens, share, round(fmean(answer["tokens"] for answer in answers))]
    print_table(["Context budget", "Evidence inside", "Mean tokens used"], [row])


def add_arguments(parser):
    locomo.add_data_argument(parser)
    parser.add_argument("--conversations", type=int, help="only the first so many")
    parser.add_argument("--rerank", action="store_true", help="also measure the reranker, which takes over a minute")
    parser.add_argument("--embedding-model", default="", help="another local model")


def run(options):
    with scratch_folder() as folder, Server(folder, embedding_model=options.embedding_model) as server:
        questions = load(server, conversations := options.data[: options.conversations])
        by_category(questions, "Defaults")
        names, shares, gains = explained(questions)
        ablation(names, shares, gains)
        if len(conversations) > 1:
            held_out(questions, shares, gains)
        in_context(questions)
        if options.rerank:
            by_category(questions, "Reranked", rerank=True)
