"""Filling each system's database. What is finished is noted, so an interrupted load goes on where it stopped."""

import pickle
import sys
import time
from functools import partial

from memobase.embeddings import LocalEmbedder
from tests.benchmarks import locomo
from tests.benchmarks.large_users import embedded_sentences
from tests.benchmarks.peers.system import EMBEDDER


def sentences_of(conversations, work_dir):
    path = work_dir / "sentences.pickle"
    if not path.exists():
        path.write_bytes(pickle.dumps(embedded_sentences(conversations, LocalEmbedder(EMBEDDER))))
    return pickle.loads(path.read_bytes())


def send(system, turns):
    """Through the system's API, a call a session. Returns the user, and the turn that each id stands for."""
    user = system.new_user()
    turn_ids = locomo.record(partial(system.add, user), turns)
    system.wait_until_embedded()
    return user, turn_ids


def load(system, conversations, sizes, sentences):
    def note(key, value):
        system.note_loaded(key, value)
        print(f"{system.name}: {key} loaded after {time.monotonic() - started:.0f} s", file=sys.stderr)

    started = time.monotonic()
    if missing := [size for size in sizes if str(size) not in system.loaded]:
        with system.serving(loading=True):
            for size in missing:
                system.fill(user := system.new_user(), size, sentences)
                note(str(size), user)
    if missing := [conversation for conversation in conversations if conversation["id"] not in system.loaded]:
        with system.serving():
            for conversation in missing:
                note(conversation["id"], send(system, conversation["turns"]))
    with system.database() as database:
        database.execute("VACUUM ANALYZE")
