"""Promises 1 and 2, against real processes: acknowledged is kept, and each blob counts once."""

import re
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2
import psutil
import pytest

from tests.harness import Server, eventually, scratch_folder
from tests.model_server import ModelServer, echo, error


@pytest.fixture(scope="module")
def own_model():
    with ModelServer() as scripted:
        yield scripted


@pytest.fixture(scope="module")
def fragile(own_model):
    """A server of two workers, with short timers, that these tests may kill."""
    settings = {"llm_base_url": own_model.url, "lease_seconds": 3, "buffer_flush_interval": 2}
    with scratch_folder() as path, Server(path, "--workers", "2", **settings) as server:
        yield server


def is_drained(user):
    buffer = user.status()["buffer"]
    return buffer["idle"] == buffer["processing"] == 0


def test_sixteen_writers_lose_nothing_through_an_outage_and_a_kill(fragile, own_model):
    acknowledged, answered, stop, outage = {}, [], threading.Event(), threading.Event()

    def model(call):
        if outage.is_set():
            return error(503)
        answered.extend(re.findall(r"note-\d+-\d+", call.section("MESSAGES")))
        return echo(call)

    def write(thread):
        with fragile.user("busy") as user:
            for number in range(10_000):
                if stop.wait(0.1):
                    return
                note = f"note-{thread}-{number}"
                with suppress(httpx2.TransportError):
                    response = user.post("messages", json={"messages": [{"role": "user", "content": f"Keep {note}."}]})
                    if response.is_success:
                        acknowledged[response.json()["id"]] = note
                    if number % 3 == 0:
                        user.post("flush", json={"wait": thread % 2 == 0})

    def more_writes():
        before = len(acknowledged)
        eventually(lambda: len(acknowledged) > before + 60, timeout=90)

    own_model.on("note-", model)
    with ThreadPoolExecutor(16) as threads:
        writers = [threads.submit(write, thread) for thread in range(16)]
        try:
            more_writes()
            outage.set()
            more_writes()
            outage.clear()
            more_writes()
            fragile.kill()
            fragile.start()
            more_writes()
        finally:
            stop.set()
        for writer in writers:
            writer.result()

    user = fragile.user("busy")
    eventually(lambda: is_drained(user), timeout=120)
    events_per_blob = Counter(blob for event in user.all("events") for blob in event["blob_ids"])
    assert {events_per_blob[blob] for blob in acknowledged} == {1}
    assert set(acknowledged.values()) <= set(answered)
    assert user.status()["buffer"]["failed"] == 0
    memories = user.all("memories")
    assert Counter(memory["content"] for memory in memories).most_common(1)[0][1] == 1
    assert len(memories) == len(events_per_blob)


def test_a_model_call_that_outlasts_many_leases_commits_once(fragile, own_model, marker):
    own_model.on(marker, lambda call: time.sleep(7) or echo(call))
    ada = fragile.user()
    ada.say(f"I collect {marker} stamps.")
    ada.flush(wait=False)

    eventually(lambda: is_drained(ada))
    assert len([call for call in own_model.calls_with(marker) if call.is_flush]) == 1
    assert len(ada.all("events")) == 1


def test_the_claim_of_a_dead_worker_is_taken_over(fragile, own_model, marker):
    first_call_may_end = threading.Event()
    own_model.on(marker, lambda call: first_call_may_end.wait(60) and echo(call))
    ada = fragile.user()
    ada.say(f"I collect {marker} coins.")
    ada.flush(wait=False)
    eventually(lambda: own_model.calls_with(marker))

    own_model.on(marker, echo)
    for process in fragile.processes():
        with suppress(psutil.NoSuchProcess):
            if "worker" in process.cmdline() and not process.children():
                process.kill()

    eventually(lambda: is_drained(ada), timeout=60)
    first_call_may_end.set()
    assert ada.contents() == [f"I collect {marker} coins."]


def test_a_user_who_says_three_things_and_leaves_is_distilled_across_a_restart(fragile):
    ada = fragile.user()
    for words in ("I row.", "I live by a river.", "I own a canoe."):
        ada.say(words)
    fragile.stop()
    fragile.start()

    eventually(lambda: ada.status()["buffer"]["done"] == 3)
    assert "I own a canoe." in ada.contents()
